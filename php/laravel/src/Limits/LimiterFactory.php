<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Weir\CalendarLimiter;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Laravel\Algorithm;
use Weir\ManagedLimiter;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

/**
 * Makes the extension's limiter for a part.
 *
 * @internal
 */
final class LimiterFactory
{
    private const LARGEST_LOG = 1_000_000;
    private const MOST_SLOTS = 100_000;
    private const FASTEST_REFILL = 1e9;

    public static function make(Part $part, Store $store, string $name, ?float $lockout = null): ManagedLimiter
    {
        $own = $part->own;
        // The extension tells windows apart by itself, but a bucket has none.
        $name .= $part->algorithm === Algorithm::TokenBucket ? '~' . (int) round($part->window * 1000) : '';
        // In the constructors' order, as spreading names takes longer than making the limiter.
        $options = [States::fit($name), $part->onFailure, $lockout ?? $part->lockout];
        if (isset($own->holdSeconds)) {
            $slots = min($part->size, self::MOST_SLOTS);
            $hold = min($own->holdSeconds, Part::LONGEST_WINDOW);

            return new ConcurrencyLimiter($store, $slots, $hold, ...$options, shadow: $part->isShadow);
        }
        if (isset($own->period)) {
            $calendar = [$own->period, $own->timezone ?? (string) (config('app.timezone') ?? 'UTC'), $own->anchor];

            return new CalendarLimiter($store, $part->size, ...$calendar, ...$options, shadow: $part->isShadow);
        }

        $last = [$part->isShadow, $part->lockoutForFailures > 0 ? 0.0 : $own->leaseSeconds ?? 0.0];
        if ($part->algorithm === Algorithm::TokenBucket) {
            $capacity = $part->size === 0 ? 0 : Part::size($own->burst ?? $part->size);
            $slowest = max($capacity, 1) / Part::LONGEST_WINDOW;
            $rate = min(max($part->size / $part->window, $slowest), self::FASTEST_REFILL);

            return new TokenBucketLimiter($store, $capacity, $rate, ...$options, ...$last);
        }
        if ($part->algorithm === Algorithm::FixedWindow) {
            $aligned = [$own->aligned ?? true];

            return new FixedWindowLimiter($store, $part->size, $part->window, ...$options, ...$aligned, ...$last);
        }

        return $part->algorithm === Algorithm::SlidingWindow && $part->size <= self::LARGEST_LOG
            ? new SlidingWindowLimiter($store, $part->size, $part->window, ...$options, ...$last)
            : new SlidingWindowCounterLimiter($store, $part->size, $part->window, ...$options, ...$last);
    }
}
