<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Container\Container;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Routing\Middleware\ThrottleRequests;
use SensitiveParameter;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\States;
use Weir\Laravel\Support\Internals;
use Weir\Store;

/**
 * Laravel's `throttle` counts in its RateLimiter, and applications rebuild the keys to clear or raise those counts.
 * Where both are replaced, `throttle` therefore counts there too. The facade and the commands cannot know where a
 * limiter is used, so they act on that count beside Weir's own.
 *
 * @internal
 */
final class LaravelCounts
{
    /**
     * @param list<mixed> $limits
     * @param bool $wasArray Laravel tells equal keys apart, from 11 on, but not in a collection.
     * @return array<int, string> For each of Laravel's own Limits.
     */
    public static function namedKeys(string $limiter, array $limits, bool $wasArray): array
    {
        $given = [];
        foreach ($limits as $index => $limit) {
            $counts = $limit instanceof Limit && !($limit instanceof WeirLimit && $limit->isShadow);
            $given[$index] = $counts ? States::text($limit->key) : null;
        }
        $given = array_filter($given, is_string(...));
        $uses = array_count_values($given);
        $keys = [];
        foreach ($given as $index => $key) {
            /** @var Limit $limit */
            $limit = $limits[$index];
            if (!$limit instanceof WeirLimit) {
                if ($wasArray && $uses[$key] > 1 && method_exists($limit, 'fallbackKey')) {
                    $key = $limit->fallbackKey();
                }
                $keys[$index] = self::digest(self::areHashed() ? md5($limiter . $key) : "{$limiter}:{$key}");
            }
        }

        return $keys;
    }

    public static function numericKey(string $prefix, ?Authenticatable $user, string $domain, ?string $address): string
    {
        $client = $user === null ? "{$domain}|{$address}" : (string) $user->getAuthIdentifier();

        return self::digest($prefix . (self::areHashed() ? sha1($client) : $client));
    }

    /**
     * @param array<int, Part> $parts
     * @param array<int, string> $keys
     * @return array<int, Part>
     */
    public static function share(array $parts, Store $store, array $keys, Definition $definition): array
    {
        $sharers = [];
        $windowless = [];
        foreach (array_intersect_key($parts, $keys) as $index => $part) {
            $part->states = $definition->isThrottle ? [] : $part->states;
            $part->hasWindow ? ($sharers[$keys[$index]][$index] = $part) : ($windowless[$index] = $part);
        }
        foreach ($windowless as $index => $part) {
            if (!isset($sharers[$keys[$index]])) {
                self::join($part, $store, $keys[$index]);
            }
        }
        foreach ($sharers as $group) {
            $index = (int) array_key_first($group);
            if ($definition->isThrottle) {
                $parts = array_diff_key($parts, $group) + [$index => self::asOne($group, $store, $keys[$index])];
            } elseif ($definition->algorithm === null && $group[$index]->takesMoreStates()) {
                self::join($group[$index], $store, $keys[$index]);
            }
        }
        ksort($parts);

        return $parts;
    }

    private static function join(Part $part, Store $store, string $key): void
    {
        $part->addState(ReplacedRateLimiter::tally($store, $part->size, $part->window, $part->onFailure), $key);
    }

    /**
     * Laravel hits a key once for each limit that has it, in the first one's window. That is one charge here, against
     * a limit that it fits whenever Laravel would find room in them all.
     *
     * @param non-empty-array<int, Part> $group
     */
    private static function asOne(array $group, Store $store, string $key): Part
    {
        $first = $tightest = reset($group);
        $hits = count($group);
        // Laravel 10 checks each after it has hit those before.
        $isInTurn = !method_exists(Limit::class, 'fallbackKey');
        $limit = PHP_INT_MAX;
        foreach (array_values($group) as $before => $part) {
            $tightest = $part->size < $tightest->size ? $part : $tightest;
            $limit = min($limit, $part->size + $hits - 1 - ($isInTurn ? $before : 0));
        }
        $tightest->name = $first->name;
        $tightest->key = $key;
        $tightest->cost = $hits;
        $tightest->headroom = Part::size($limit) - $tightest->size;
        $tightest->addState(ReplacedRateLimiter::tally($store, $limit, $first->window, $first->onFailure), $key);

        return $tightest;
    }

    private static function digest(#[SensitiveParameter] string $key): string
    {
        /** @var ReplacedRateLimiter $limiter */
        $limiter = Container::getInstance()->make(RateLimiter::class);

        return $limiter->digest($key);
    }

    /** Early releases of Laravel 10 always hash them. */
    private static function areHashed(): bool
    {
        return (
            !method_exists(ThrottleRequests::class, 'shouldHashKeys')
            || Internals::read(ThrottleRequests::class, 'shouldHashKeys') === true
        );
    }
}
