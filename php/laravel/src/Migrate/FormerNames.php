<?php

declare(strict_types=1);

namespace Weir\Laravel\Migrate;

use Illuminate\Cache\RateLimiter;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Compat\EqualKeys;
use Weir\Laravel\Compat\RateLimiterCounts;
use Weir\Laravel\Limits\ClientAddress;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Limits\LimiterFactory;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\States;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\ManagedLimiter;
use Weir\Store;
use Weir\TallyLimiter;

/**
 * The names and keys under which earlier releases counted a limiter's parts, where they differ from today's.
 *
 * @internal
 * @psalm-type State = array{limiter: ManagedLimiter, key: string}
 */
final readonly class FormerNames
{
    /**
     * @param string|null $address The request's, as the trusted proxies give it.
     * @param string|null $byIp The address that `byIp()` stands for.
     * @param bool $wasArray Whether the limiter returned an array, and not a collection.
     */
    public function __construct(
        private Definition $definition,
        private ?string $address,
        private ?string $byIp,
        private bool $wasArray,
    ) {}

    /**
     * @param list<Part> $parts All of the limiter's.
     * @return iterable<array{from: State, to: State}>
     */
    public function of(Part $part, array $parts, Store $store): iterable
    {
        $byPlace = $this->byPlace($part, $parts, $store);
        if ($byPlace !== null) {
            yield ['from' => $byPlace, 'to' => $part->states[0]];
        }

        // 0.2 and 0.3 took the loopback address inside a key for its network too.
        $text = $this->address === '::1' ? (string) Keys::text($part->limit->key) : '';
        if ($text !== '::1' && str_contains($text, '::1')) {
            $key = Keys::digest('key:' . str_replace('::1', Keys::network('::1'), $text));
            foreach ($part->states as $state) {
                yield ['from' => ['key' => $key] + $state, 'to' => $state];
            }
        }

        $keys = array_column($part->states, 'key');
        $shared = $this->laravelsKey($part, $parts);
        if ($shared !== null && !in_array($shared, $keys, strict: true)) {
            $tally = ReplacedRateLimiter::tally($store, $part->size, $part->window, $part->onFailure);
            // That count did not tell failures from other calls.
            foreach (array_slice($part->states, 0, count($part->states) - count($part->failures)) as $state) {
                yield ['from' => ['limiter' => $tally, 'key' => $shared], 'to' => $state];
            }
        }

        // In 0.2 and 0.3 a count of the limit's own held its window, where the RateLimiter's now does that alone.
        $afterOwn = array_slice($part->states, $part->hasWindow() ? 1 : 0);
        if ($part->clearMark !== null && count($afterOwn) === 1) {
            $window = max($part->window, Part::SHORTEST_WINDOW);
            $holder = new TallyLimiter($store, $part->size, $window, States::fit($part->firstName()));

            yield ['from' => ['limiter' => $holder, 'key' => $part->key], 'to' => $afterOwn[0]];
        }
    }

    /**
     * 0.1 named a limit by its place among those with the same window, whatever their keys (`api#3`), and left an IPv6
     * address inside a key whole.
     *
     * @param list<Part> $parts
     * @return State|null
     */
    private function byPlace(Part $part, array $parts, Store $store): ?array
    {
        if ($part->algorithm === null || !$part->hasWindow()) {
            return null;
        }
        $place = 1;
        foreach (EqualKeys::largestFirst($parts) as $earlier) {
            if ($earlier === $part) {
                break;
            }
            // A named limit took a place among the unnamed ones too.
            $isRival = !isset($part->own->name) || $earlier->stem === $part->stem;
            $place += $isRival && $earlier->span() === $part->span() ? 1 : 0;
        }
        $name = $place === 1 ? $part->firstName() : "{$part->stem}#{$place}";
        $text = Keys::text($part->limit->key);
        $isWhole = $text !== null && $text !== $this->address && Keys::holdsIpv6($text, $this->address);
        $key = $isWhole ? Keys::digest("key:{$text}") : $part->key;

        return (
            $name === $part->name && $key === $part->key
                ? null
                : ['limiter' => LimiterFactory::make($part, $store, $name), 'key' => $key]
        );
    }

    /**
     * 0.2 and 0.3 kept some limits in the replaced RateLimiter, under Laravel's keys. Where `throttle` was replaced too,
     * those were by default numeric routes and Laravel's own Limits. Where it was not, Weir's Limits were among them.
     *
     * @param list<Part> $parts
     */
    private function laravelsKey(Part $part, array $parts): ?string
    {
        $limiter = Internals::service(RateLimiter::class);
        $text = self::textForLaravel($part);
        // The comma marks a numeric form, whose key is `prefix|user|id` or `prefix|guest|domain|network`.
        $isNumeric = str_ends_with($part->stem, ',');
        if (
            $text === null
            || !$limiter instanceof ReplacedRateLimiter
            || !$this->definition->isThrottle && $this->definition->caller !== Definition::CODE
            || Settings::current()->flag('replace_throttle') !== ($isNumeric || $part->own === null)
        ) {
            return null;
        }
        if ($isNumeric) {
            [$prefix, $kind, $rest] = explode('|', $text, 3);
            $client = $kind === 'user' ? $rest : explode('|', $rest)[0] . "|{$this->byIp}";

            return $limiter->digest(rawurldecode($prefix) . (RateLimiterCounts::areHashed() ? sha1($client) : $client));
        }
        $equals = array_filter(
            $parts,
            static fn(Part $other): bool => !$other->isShadow && self::textForLaravel($other) === $text,
        );
        // Laravel tells equal keys apart from 11 on, but not in a collection.
        if ($this->wasArray && count($equals) > 1 && method_exists($part->limit, 'fallbackKey')) {
            $text = $part->limit->fallbackKey();
        }
        $label = $this->definition->label;

        return $limiter->digest(RateLimiterCounts::areHashed() ? md5($label . $text) : "{$label}:{$text}");
    }

    private static function textForLaravel(Part $part): ?string
    {
        return $part->limit->key instanceof ClientAddress ? (string) $part->limit->key : Keys::text($part->limit->key);
    }
}
