<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiting\Limit;
use Weir\CalendarLimiter;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Laravel\Algorithm;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
use Weir\ManagedLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TallyLimiter;
use Weir\TokenBucketLimiter;

/**
 * What one of Laravel's limits asks for. Laravel accepts any number, so each is brought into the extension's range.
 *
 * @internal
 * @mago-expect lint:too-many-properties
 */
final readonly class Rule
{
    public const LARGEST_LIMIT = 1_000_000_000_000;
    public const SHORTEST_WINDOW = 0.001;
    private const LARGEST_LOG = 1_000_000;
    private const MOST_SLOTS = 100_000;
    private const FASTEST_REFILL = 1e9;
    private const TEN_YEARS = 315_576_000.0;

    public ?WeirLimit $own;
    public int $size;
    public float $window;
    /** False for a window of no length. */
    public bool $hasWindow;
    /** Equal for limits whose states the extension tells apart only by name and algorithm. */
    public int|string $span;
    public int $cost;
    public OnFailure $onFailure;
    public bool $isShadow;
    /** Null for a calendar or concurrent limit. */
    public ?Algorithm $algorithm;
    private bool $choseAlgorithm;
    private float $lockout;
    private float $lease;

    public function __construct(
        public Limit $limit,
        Arguments $arguments,
        Algorithm $algorithm,
        OnFailure $onFailure,
    ) {
        $own = $this->own = $limit instanceof WeirLimit ? $limit : null;
        $this->size = self::size((int) $limit->maxAttempts);
        // Laravel 10 counts in minutes.
        // @mago-expect analysis:non-existent-property(2)
        // @mago-expect analysis:redundant-null-coalesce
        $this->window = self::window((float) ($limit->decaySeconds ?? (60 * (float) $limit->decayMinutes)));
        $kind = isset($own->holdSeconds) ? 'concurrent' : $own?->period?->value;
        $this->hasWindow = $this->window > 0 || $kind !== null;
        $this->span = $kind ?? (int) ($this->window * 1e6);
        // A route's cost is of the quota. The request still takes one slot.
        $this->cost = $own->cost ?? ($kind === 'concurrent' ? null : $arguments->cost) ?? 1;
        $this->onFailure = $own->onFailure ?? $onFailure;
        $this->isShadow = $arguments->isShadow || ($own->isShadow ?? false);
        $this->algorithm = $kind === null ? $own->algorithm ?? $arguments->algorithm ?? $algorithm : null;
        $this->choseAlgorithm = isset($own->algorithm) || $arguments->algorithm !== null;
        $this->lockout = $own === null ? 0.0 : min(max($own->lockoutSeconds, 0.0), self::TEN_YEARS);
        $this->lease = $own->leaseSeconds ?? 0.0;

        if ($kind !== null && (isset($own->algorithm) || $this->lease !== 0.0)) {
            throw new ConfigurationException(
                "A calendar or concurrent limit of [{$arguments->label}] takes neither an algorithm nor a lease.",
            );
        }
    }

    public static function size(int $attempts): int
    {
        return min(max($attempts, 0), self::LARGEST_LIMIT);
    }

    public static function window(float $seconds): float
    {
        return $seconds > 0
            ? floor((min(max($seconds, self::SHORTEST_WINDOW), self::TEN_YEARS) * 1e6) + 0.5) / 1e6
            : 0.0;
    }

    /** A shadow limit has one state, to be charged whole or not at all, and a leased one, to do without Redis. */
    public function takesCompanions(): bool
    {
        return $this->algorithm !== null && !$this->isShadow && $this->lease === 0.0;
    }

    public function limiter(Store $store, string $name): ManagedLimiter
    {
        $own = $this->own;
        // The extension tells windows apart by itself, but a bucket has none.
        $name .= $this->algorithm === Algorithm::TokenBucket ? '~' . (int) round($this->window * 1000) : '';
        // In the constructors' order, as spreading names takes longer than making the limiter.
        $options = [StateNames::fit($name), $this->onFailure, $this->lockout];
        if (isset($own->holdSeconds)) {
            return new ConcurrencyLimiter(
                $store,
                min($this->size, self::MOST_SLOTS),
                min($own->holdSeconds, self::TEN_YEARS),
                ...$options,
                shadow: $this->isShadow,
            );
        }
        if (isset($own->period)) {
            $zone = $own->timezone ?? (string) (config('app.timezone') ?? 'UTC');

            return new CalendarLimiter(
                $store,
                $this->size,
                $own->period,
                $zone,
                $own->anchor,
                ...$options,
                shadow: $this->isShadow,
            );
        }

        $last = [$this->isShadow, $this->lease];
        if ($this->algorithm === Algorithm::TokenBucket) {
            $capacity = $this->size === 0 ? 0 : self::size($own->burst ?? $this->size);
            $rate = min(max($this->size / $this->window, max($capacity, 1) / self::TEN_YEARS), self::FASTEST_REFILL);

            return new TokenBucketLimiter($store, $capacity, $rate, ...$options, ...$last);
        }
        if ($this->algorithm === Algorithm::FixedWindow) {
            $aligned = [$own->aligned ?? true];

            return new FixedWindowLimiter($store, $this->size, $this->window, ...$options, ...$aligned, ...$last);
        }

        return $this->algorithm === Algorithm::SlidingWindow && $this->size <= self::LARGEST_LOG
            ? new SlidingWindowLimiter($store, $this->size, $this->window, ...$options, ...$last)
            : new SlidingWindowCounterLimiter($store, $this->size, $this->window, ...$options, ...$last);
    }

    /** An algorithm that was chosen for this limit is left as it is, unless a pin cannot change what it admits. */
    public function takesPin(): bool
    {
        return $this->algorithm === Algorithm::SlidingWindow || !$this->choseAlgorithm;
    }

    /**
     * Holds a key to its first window until that ends, as Laravel does, for a window may differ from call to call.
     * While it does not, the pin denies nothing that the log admits. The other algorithms may admit up to twice the
     * limit in such a window, so they are held to that.
     */
    public function pin(Store $store, string $name): TallyLimiter
    {
        $size = $this->algorithm === Algorithm::SlidingWindow ? $this->size : self::size(2 * $this->size);

        return new TallyLimiter(
            $store,
            $size,
            max($this->window, self::SHORTEST_WINDOW),
            StateNames::fit($name),
            $this->onFailure,
            $this->lockout,
        );
    }
}
