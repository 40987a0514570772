<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiting\Limit;
use Weir\Laravel\Algorithm;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Login\LoginKey;
use Weir\Laravel\Support\Settings;
use Weir\ManagedLimiter;
use Weir\OnFailure;

/**
 * What one Limit asks for one client, once the route's options and the settings have been applied. Laravel accepts any
 * number, so each is brought into the extension's range. `States` gives it its final name and its states.
 *
 * @internal
 * @mago-expect lint:too-many-properties
 */
final class Part
{
    public const LARGEST_LIMIT = 1_000_000_000_000;
    /** From here on, a new plan may well move a limit between the sliding window and the sliding counter. */
    public const LARGE = 100_000;
    public const SHORTEST_WINDOW = 0.001;
    public const LONGEST_WINDOW = 315_576_000.0;

    public readonly ?WeirLimit $own;
    public readonly int $size;
    /** Whether the limiter may work out another window for the next call. */
    public readonly bool $mayBeComputed;
    /** Null for a calendar or concurrent limit. */
    public readonly ?Algorithm $algorithm;
    public readonly OnFailure $onFailure;
    public readonly bool $holdsSlots;
    public readonly bool $isShadow;
    public readonly bool $sendsHeaders;
    /** In seconds, for an attempt that finds no room. */
    public readonly float $lockout;
    /** In its place, where a charge may be given back: for an attempt that comes when the failures leave no room. */
    public readonly float $lockoutForFailures;
    /** What its states' names begin with. */
    public readonly string $stem;

    public string $name;
    /** In seconds. 0 opens no window. */
    public float $window;
    public int $cost;
    /** @var list<array{limiter: ManagedLimiter, key: string}> They count the same calls, and all must have room. */
    public array $states = [];
    /** @var list<ManagedLimiter> Those of its states that count only failures. */
    public array $failures = [];
    /** Whether an attempt leaves those uncharged until it is known to have failed. */
    public bool $defersFailures = false;
    /** @var array{limiter: ManagedLimiter, key: string}|null It is locked out once `RateLimiter::clear()` has freed the client. */
    public ?array $clearMark = null;

    /** @param string $key A digest. */
    public function __construct(
        public readonly Limit $limit,
        public readonly string $key,
        string $scope,
        Definition $definition,
        Settings $settings,
    ) {
        $own = $this->own = $limit instanceof WeirLimit ? $limit : null;
        $this->size = self::size((int) $limit->maxAttempts);
        $this->window = self::windowOf($limit);
        $this->holdsSlots = isset($own->holdSeconds);
        $hasAlgorithm = !$this->holdsSlots && !isset($own->period);
        $this->algorithm = $hasAlgorithm ? $own->algorithm ?? $definition->algorithm ?? $settings->algorithm() : null;
        $this->mayBeComputed = $hasAlgorithm && !($own->hasConstantWindow ?? false);
        $this->onFailure = $own->onFailure ?? $settings->onFailure();
        $this->isShadow = $definition->isShadow || ($own->isShadow ?? false);
        $this->sendsHeaders = ($own->sendsHeaders ?? true) && $settings->flag('headers', true);
        $lockout = $own !== null && $own->lockoutSeconds > 0 ? min($own->lockoutSeconds, self::LONGEST_WINDOW) : 0.0;
        $mayGiveBack = $lockout > 0 && (isset($limit->afterCallback) || $limit->key instanceof LoginKey);
        $countsFailures = $mayGiveBack && !$this->holdsSlots && !$this->isShadow;
        $this->lockout = $countsFailures ? 0.0 : $lockout;
        $this->lockoutForFailures = $countsFailures ? $lockout : 0.0;
        $this->stem = isset($own->name) ? $scope . '/' . rawurlencode($own->name) : $scope;
        $this->name = $this->firstName();
        // A route's cost is of the quota. The request still takes one slot.
        $this->cost = $own->cost ?? ($this->holdsSlots ? null : $definition->cost) ?? 1;

        if ($own !== null && !$hasAlgorithm && ($own->algorithm !== null || $own->leaseSeconds !== 0.0)) {
            throw new ConfigurationException(
                "A calendar or concurrent limit of [{$definition->label}] takes neither an algorithm nor a lease.",
            );
        }
    }

    public static function size(int $attempts): int
    {
        return min(max($attempts, 0), self::LARGEST_LIMIT);
    }

    public static function windowOf(Limit $limit): float
    {
        // Laravel 10 counts in minutes.
        // @mago-expect analysis:non-existent-property
        // @mago-expect analysis:redundant-null-coalesce
        return self::window((float) ($limit->decaySeconds ?? (60 * (float) $limit->decayMinutes)));
    }

    public static function window(float $seconds): float
    {
        return $seconds > 0
            ? floor((min(max($seconds, self::SHORTEST_WINDOW), self::LONGEST_WINDOW) * 1e6) + 0.5) / 1e6
            : 0.0;
    }

    public function hasWindow(): bool
    {
        return $this->window > 0 || $this->algorithm === null;
    }

    /** Whether a later call may give it another window or algorithm, and so another state. */
    public function mayVary(): bool
    {
        return $this->mayBeComputed || $this->algorithm === Algorithm::SlidingWindow && $this->size >= self::LARGE;
    }

    /** Equal for limits whose states the extension tells apart only by name and algorithm. */
    public function span(): int|string
    {
        return $this->holdsSlots ? 'concurrent' : $this->own->period->value ?? (int) ($this->window * 1e6);
    }

    public function login(): ?LoginKey
    {
        return $this->limit->key instanceof LoginKey ? $this->limit->key : null;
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

    /** Its limit, fit for listeners and logs: the original's key may be an API key. */
    public function withoutSecrets(): Limit
    {
        $limit = clone $this->limit;
        $limit->key = $this->key;

        return $limit;
    }
}
