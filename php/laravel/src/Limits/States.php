<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\RateLimiting\Unlimited;
use SensitiveParameter;
use Stringable;
use UnitEnum;
use ValueError;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Compat\ComputedWindows;
use Weir\Laravel\Compat\EqualKeys;
use Weir\Laravel\Compat\FirstRelease;
use Weir\Laravel\Compat\LaravelCounts;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;

use function Weir\ip_key;

/**
 * Which states a limit stores, under which names and keys. These are stored format: changing one loses users' counts.
 *
 * ```text
 * api#1       a limit of the limiter `api`; the extension adds its algorithm, window and key
 * api/daily   one that is named()
 * api#1.2     the second with the same key and window
 * ```
 *
 * @internal
 */
final class States
{
    private const LONGEST_NAME = 128;

    /**
     * Every limit has one state of its own. Each class of Compat says why it adds or takes one.
     *
     * @param list<mixed> $limits
     * @param string $scope The limiter's part of each name: printable ASCII.
     * @param array<int, string> $laravelKeys The RateLimiter's key, for each limit that shares its count.
     * @param string|null $holdSuffix What ends the names of the counts that hold windows; null if none is ever needed.
     * @param string|null $address The request's, as the trusted proxies give it.
     * @param string|null $byIp The address that `byIp()` stands for.
     * @return list<Part>
     */
    public static function of(
        Definition $definition,
        array $limits,
        string $scope,
        array $laravelKeys,
        ?string $holdSuffix,
        ?string $address = null,
        ?string $byIp = null,
    ): array {
        if (Settings::limitsAreOff()) {
            return [];
        }
        $settings = Settings::current();
        $store = $definition->isThrottle
            ? Stores::forThrottle($definition->caller === Definition::REDIS_THROTTLE)
            : Stores::current();
        $parts = [];
        $isAnyComputed = false;
        foreach ($limits as $index => $limit) {
            if (!$limit instanceof Limit) {
                throw Settings::refusal("each limit of [{$definition->label}]", 'a Limit', get_debug_type($limit));
            }
            if (!$limit instanceof Unlimited) {
                $part = new Part($limit, self::key($limit->key, $address, $byIp), $scope, $definition, $settings);
                $isAnyComputed = $isAnyComputed || $part->mayVary || !$part->hasWindow;
                $parts[$index] = $part;
            }
        }

        $inNamingOrder = $isAnyComputed && count($parts) > 1 ? EqualKeys::largestFirst($parts) : $parts;
        $seen = [];
        foreach ($inNamingOrder as $part) {
            $equals = "{$part->key} {$part->span} {$part->stem}";
            $place = $seen[$equals] = ($seen[$equals] ?? 0) + 1;
            $part->name = $place === 1 ? $part->name : "{$part->stem}#1.{$place}";
            if ($part->hasWindow) {
                $part->addState($part->limiter($store, $part->name), $part->key);
            }
        }
        if ($isAnyComputed && $holdSuffix !== null) {
            ComputedWindows::hold($parts, $store, $holdSuffix);
        }
        if ($settings->flag('legacy_counts', true)) {
            FirstRelease::join($inNamingOrder, $store, $address, $byIp);
        }
        if ($laravelKeys !== []) {
            $parts = LaravelCounts::share($parts, $store, $laravelKeys, $definition);
        }

        return array_values($isAnyComputed ? ComputedWindows::withoutClosed($parts) : $parts);
    }

    /**
     * @param mixed $given What the limiter's callback returned.
     * @return list<Part>
     */
    public static function ofNamed(Definition $definition, mixed $given, ?string $address, ?string $byIp): array
    {
        $limits = match (true) {
            is_iterable($given) => iterator_to_array($given, false),
            $given === null => [],
            default => [$given],
        };
        $laravelKeys = self::sharesCounts($definition)
            ? LaravelCounts::namedKeys($definition->label, $limits, is_array($given))
            : [];

        return self::of($definition, $limits, rawurlencode($definition->label), $laravelKeys, '', $address, $byIp);
    }

    public static function sharesCounts(Definition $definition): bool
    {
        return (
            $definition->caller !== Definition::WEIR
            && Settings::current()->flag('share_counts', true)
            && Internals::service(RateLimiter::class) instanceof ReplacedRateLimiter
        );
    }

    public static function fit(string $name): string
    {
        return strlen($name) > self::LONGEST_NAME ? substr($name, 0, 60) . '...' . hash('sha256', $name) : $name;
    }

    /** What `named()` was given, if it was, and if the name fitted. */
    public static function givenIn(string $name): ?string
    {
        $found = [];
        $isCut = preg_match('/^.{60}\.{3}[0-9a-f]{64}$/', $name) === 1;

        return !$isCut && preg_match('~^[^/]*/(.*?)(?:#.*|\~\d+)?$~', $name, $found) === 1
            ? rawurldecode($found[1])
            : null;
    }

    /** Each kind of key is marked, so that text which spells someone's address is not their address. */
    public static function keyAsGiven(#[SensitiveParameter] mixed $key, ?string $address, ?string $byIp): string
    {
        $text = self::text($key);

        return self::digest(match (true) {
            $key instanceof ClientAddress => 'address:' . self::network($byIp),
            $text !== null && $text === $address && !is_int($key) => 'address:' . self::network($address),
            $key instanceof UnitEnum => 'key:' . Definition::nameOf($key),
            $text !== null => "key:{$text}",
            // Input such as `email[]=...` has endless spellings, so all of them share one count.
            default => 'other',
        });
    }

    /** Null for what Laravel could not use as a key, and for `byIp()`. */
    public static function text(#[SensitiveParameter] mixed $key): ?string
    {
        $isText = $key === null || is_scalar($key) || $key instanceof Stringable && !$key instanceof ClientAddress;

        return $isText ? (string) $key : null;
    }

    /** A key may be a secret, so only this leaves the process. */
    public static function digest(#[SensitiveParameter] string $text): string
    {
        return substr(hash('sha256', $text), 0, 32);
    }

    /** An IPv4 address, or an IPv6 address's /64. Requests with no usable address share the empty one. */
    public static function network(?string $address): string
    {
        try {
            return $address === null ? '' : ip_key($address);
        } catch (ValueError) {
            return '';
        }
    }

    /** The request's IPv6 address counts as its network inside a longer key too. */
    private static function key(#[SensitiveParameter] mixed $key, ?string $address, ?string $byIp): string
    {
        $text = $address !== null && str_contains($address, ':') ? self::text($key) : null;
        $network = $text === null || $text === $address ? '' : self::network($address);

        return $network === ''
            ? self::keyAsGiven($key, $address, $byIp)
            : self::digest('key:' . str_ireplace((string) $address, $network, (string) $text));
    }
}
