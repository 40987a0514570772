<?php

declare(strict_types=1);

namespace Weir\Laravel\Migrate;

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use SensitiveParameter;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Login\LoginKey;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Support\Settings;

/**
 * Those former keys of a limiter's limits that only Laravel can spell. The extension knows their former names.
 *
 * @internal
 */
final readonly class FormerKeys
{
    /**
     * @param string|null $byIp The address that `byIp()` stands for.
     * @param bool $wasArray Whether the limiter returned an array, and not a collection.
     */
    public function __construct(
        private Definition $definition,
        private ?string $byIp,
        private bool $wasArray,
    ) {}

    /**
     * @param list<array{limit: Limit, ...}> $described
     * @return array{keys: list<array{inRateLimiter: ?string, logins: list<string>}>}
     */
    public function of(#[SensitiveParameter] array $described): array
    {
        [$limits, $keys] = [array_column($described, 'limit'), []];
        foreach ($limits as $limit) {
            $logins = $limit->key instanceof LoginKey ? $limit->key->formerDigests($this->byIp) : [];
            $keys[] = ['inRateLimiter' => $this->inRateLimiter($limit, $limits), 'logins' => $logins];
        }

        return ['keys' => $keys];
    }

    /**
     * 0.2 and 0.3 kept some limits in the replaced RateLimiter, under Laravel's keys. Where `throttle` was replaced too,
     * those were by default numeric routes and Laravel's own Limits. Where it was not, Weir's Limits were among them.
     *
     * @param list<Limit> $all
     */
    private function inRateLimiter(Limit $limit, array $all): ?string
    {
        [$limiter, $text, $definition] = [app(RateLimiter::class), Keys::text($limit->key), $this->definition];
        $isNumeric = count($definition->positional) !== 1 || Definition::callbackOf($definition->label) === null;
        if (
            $text === null
            || !$limiter instanceof ReplacedRateLimiter
            || !$definition->isThrottle && $definition->caller !== Definition::CODE
            || Settings::current()->flag('replace_throttle') !== ($isNumeric || !$limit instanceof WeirLimit)
        ) {
            return null;
        }
        if ($isNumeric) {
            // Its key is `prefix|user|id` or `prefix|guest|domain|network`.
            [$prefix, $kind, $rest] = explode('|', $text, 3);
            $client = $kind === 'user' ? $rest : explode('|', $rest)[0] . "|{$this->byIp}";
            $client = RateLimit::hashesKeys() ? sha1($client) : $client;

            return $limiter->cleanRateLimiterKey(rawurldecode($prefix) . $client);
        }
        $isEqual = static fn(Limit $other): bool => (
            Keys::text($other->key) === $text
            && !($other instanceof WeirLimit && ($other->options['isShadow'] ?? false) === true)
        );
        // Laravel tells equal keys apart from 11 on, but not in a collection.
        if ($this->wasArray && count(array_filter($all, $isEqual)) > 1 && method_exists($limit, 'fallbackKey')) {
            $text = $limit->fallbackKey();
        }

        return $limiter->keyOfThrottle($definition->label, $text);
    }
}
