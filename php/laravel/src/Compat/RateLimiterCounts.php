<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Illuminate\Cache\RateLimiter;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\Store;
use Weir\StoreException;

/**
 * Laravel's `throttle` counts in its RateLimiter, and applications rebuild the keys to clear or raise those counts.
 * So the count that holds the window of such a Limit is the replaced RateLimiter's, under Laravel's key.
 *
 * That key does not lead to the sliding window. `clear` therefore leaves a mark, on which the limit resets itself.
 *
 * @internal
 */
final class RateLimiterCounts
{
    /**
     * For one of Laravel's own Limits that is alone on its key.
     *
     * @return bool Whether its window is now held. Laravel's key holds an IPv6 address, but not its network.
     */
    public static function join(Part $part, Store $store, Definition $definition, ?string $address): bool
    {
        $limiter = Internals::service(RateLimiter::class);
        $key = Keys::text($part->limit->key);
        $isPlain = $key !== null && $definition->algorithm === null && !$part->isShadow;
        if (!$isPlain || !$limiter instanceof ReplacedRateLimiter) {
            return false;
        }
        $isThrottleReplaced = Settings::current()->flag('replace_throttle');
        // Else Laravel's own middleware charges that count. The facade and the commands still act on it.
        if ($isThrottleReplaced || $definition->caller === Definition::CODE) {
            $name = $definition->label;
            $digest = self::areHashed() ? Keys::digest(md5($name . $key)) : $limiter->digest("{$name}:{$key}");
            $part->addState(ReplacedRateLimiter::tally($store, $part->size, $part->window, $part->onFailure), $digest);
            $mark = ReplacedRateLimiter::clearMarks($store, $part->onFailure);
            $part->clearMark = $isThrottleReplaced ? ['limiter' => $mark, 'key' => $digest] : null;
        }

        return $isThrottleReplaced && !Keys::holdsIpv6($key, $address);
    }

    /**
     * Resets the parts whose clients `RateLimiter::clear()` has freed. Hits since then stay in Laravel's count.
     *
     * @param list<Part> $parts
     * @return bool Whether there were any.
     */
    public static function applyClears(array $parts): bool
    {
        $isAnyCleared = false;
        foreach ($parts as $part) {
            $mark = $part->clearMark;
            if ($mark === null || !$mark['limiter']->peek($mark['key'], 0)->lockedOut) {
                continue;
            }
            $isAnyCleared = true;
            $own = clone $part;
            $own->states = array_values(array_filter(
                $part->states,
                /** @param array{key: string, ...} $state */ static fn(array $state): bool => (
                    $state['key'] !== $mark['key']
                ),
            ));
            $own->addState($mark['limiter'], $mark['key']);
            try {
                Parts::combine([$own])->reset();
            } catch (StoreException) {
                // The reset holds on this host, and the decision that follows goes by the limit's policy.
                FailureLog::write();
            }
        }

        return $isAnyCleared;
    }

    /** Early releases of Laravel 10 always hash them. */
    public static function areHashed(): bool
    {
        return (
            !method_exists(ThrottleRequests::class, 'shouldHashKeys')
            || Internals::read(ThrottleRequests::class, 'shouldHashKeys') === true
        );
    }
}
