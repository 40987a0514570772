<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiting\Limit;
use Weir\CalendarLimiter;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Laravel\Algorithm;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Support\Settings;
use Weir\ManagedLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

/**
 * One Limit for one client, as one part of a CombinedLimit. Laravel accepts any number, so each is brought into the
 * extension's range. `States` gives it its final name and its states.
 *
 * @internal
 * @mago-expect lint:too-many-properties
 */
final class Part
{
    public const LARGEST_LIMIT = 1_000_000_000_000;
    public const SHORTEST_WINDOW = 0.001;
    /** From here on, a new plan may well move a limit between the sliding window and the sliding counter. */
    public const LARGE = 100_000;
    private const LARGEST_LOG = 1_000_000;
    private const MOST_SLOTS = 100_000;
    private const FASTEST_REFILL = 1e9;
    private const TEN_YEARS = 315_576_000.0;

    public readonly ?WeirLimit $own;
    public readonly int $size;
    public readonly float $window;
    /** False for a window of no length. */
    public readonly bool $hasWindow;
    /** Whether a later call may give the same limit another window or algorithm, and so another state. */
    public readonly bool $mayVary;
    /** Equal for limits whose states the extension tells apart only by name and algorithm. */
    public readonly int|string $span;
    /** Null for a calendar or concurrent limit. */
    public readonly ?Algorithm $algorithm;
    public readonly bool $choseAlgorithm;
    public readonly OnFailure $onFailure;
    public readonly bool $holdsSlots;
    public readonly bool $isShadow;
    public readonly bool $sendsHeaders;
    public readonly float $lockout;
    /** What its states' names begin with. */
    public readonly string $stem;

    public string $name;
    public int $cost;
    /** How far its state's limit is above the one that clients are told. */
    public int $headroom = 0;
    /** @var list<array{limiter: ManagedLimiter, key: string}> They count the same calls, and all must have room. */
    public array $states = [];

    /** @param string $key A digest. */
    public function __construct(
        public readonly Limit $limit,
        public string $key,
        string $scope,
        Definition $definition,
        Settings $settings,
    ) {
        $own = $this->own = $limit instanceof WeirLimit ? $limit : null;
        $this->size = self::size((int) $limit->maxAttempts);
        // Laravel 10 counts in minutes.
        // @mago-expect analysis:non-existent-property(2)
        // @mago-expect analysis:redundant-null-coalesce
        $this->window = self::window((float) ($limit->decaySeconds ?? (60 * (float) $limit->decayMinutes)));
        $this->holdsSlots = isset($own->holdSeconds);
        $kind = $this->holdsSlots ? 'concurrent' : $own?->period?->value;
        $this->hasWindow = $this->window > 0 || $kind !== null;
        $this->mayVary = $kind === null && ($own === null || !$own->hasConstantWindow || $this->size >= self::LARGE);
        $this->span = $kind ?? (int) ($this->window * 1e6);
        $chosen = $own->algorithm ?? $definition->algorithm;
        $this->algorithm = $kind === null ? $chosen ?? $settings->algorithm() : null;
        $this->choseAlgorithm = $chosen !== null;
        $this->onFailure = $own->onFailure ?? $settings->onFailure();
        $this->isShadow = $definition->isShadow || ($own->isShadow ?? false);
        $this->sendsHeaders = ($own->sendsHeaders ?? true) && $settings->flag('headers', true);
        $this->lockout = $own !== null && $own->lockoutSeconds > 0 ? min($own->lockoutSeconds, self::TEN_YEARS) : 0.0;
        $this->stem = isset($own->name) ? $scope . '/' . rawurlencode($own->name) : $scope;
        $this->name = $this->firstName();
        // A route's cost is of the quota. The request still takes one slot.
        $this->cost = $own->cost ?? ($this->holdsSlots ? null : $definition->cost) ?? 1;

        if ($own !== null && $kind !== null && ($own->algorithm !== null || $own->leaseSeconds !== 0.0)) {
            throw new ConfigurationException(
                "A calendar or concurrent limit of [{$definition->label}] takes neither an algorithm nor a lease.",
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

    /**
     * @param array<self> $parts
     * @param int|null $cost In place of each one's own.
     */
    public static function combine(array $parts, ?int $cost = null): CombinedLimit
    {
        $all = new CombinedLimit();
        foreach ($parts as $part) {
            foreach ($part->states as $index => ['limiter' => $limiter, 'key' => $key]) {
                $index === 0
                    ? $all->add($limiter, $key, $cost ?? $part->cost)
                    : $all->also($limiter, $key, $cost ?? $part->cost);
            }
        }

        return $all;
    }

    /**
     * Those with this `named()` or this full name; all of them if it is null.
     *
     * @param list<self> $parts
     * @return list<self>
     */
    public static function named(array $parts, ?string $name): array
    {
        if ($name === null || $parts === []) {
            return $parts;
        }
        $named = array_values(array_filter($parts, static fn(self $part): bool => $part->isNamed($name)));

        if ($named === []) {
            $names = implode(', ', array_column($parts, 'name'));

            throw new ConfigurationException("The limiter has no limit named [{$name}]. It has {$names}.");
        }

        return $named;
    }

    public function isNamed(string $name): bool
    {
        return $this->name === $name || $this->own?->name === $name;
    }

    /** Its name, unless an earlier limit has taken that. */
    public function firstName(): string
    {
        return isset($this->own->name) ? $this->stem : "{$this->stem}#1";
    }

    public function addState(ManagedLimiter $limiter, string $key): void
    {
        $this->states[] = ['limiter' => $limiter, 'key' => $key];
    }

    /** A shadow limit has one state, to be charged whole or not at all, and a leased one, to do without Redis. */
    public function takesMoreStates(): bool
    {
        return $this->algorithm !== null && !$this->isShadow && ($this->own->leaseSeconds ?? 0.0) === 0.0;
    }

    public function limiter(Store $store, string $name): ManagedLimiter
    {
        $own = $this->own;
        // The extension tells windows apart by itself, but a bucket has none.
        $name .= $this->algorithm === Algorithm::TokenBucket ? '~' . (int) round($this->window * 1000) : '';
        // In the constructors' order, as spreading names takes longer than making the limiter.
        $options = [States::fit($name), $this->onFailure, $this->lockout];
        if (isset($own->holdSeconds)) {
            $slots = min($this->size, self::MOST_SLOTS);
            $hold = min($own->holdSeconds, self::TEN_YEARS);

            return new ConcurrencyLimiter($store, $slots, $hold, ...$options, shadow: $this->isShadow);
        }
        if (isset($own->period)) {
            $calendar = [$own->period, $own->timezone ?? (string) (config('app.timezone') ?? 'UTC'), $own->anchor];

            return new CalendarLimiter($store, $this->size, ...$calendar, ...$options, shadow: $this->isShadow);
        }

        $last = [$this->isShadow, $own->leaseSeconds ?? 0.0];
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

    /** Its limit, fit for listeners and logs: the original's key may be an API key. */
    public function withoutSecrets(): Limit
    {
        $limit = clone $this->limit;
        $limit->key = $this->key;

        return $limit;
    }
}
