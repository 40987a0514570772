<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Weir\Laravel\Limits\ClientAddress;
use Weir\OnFailure;

/** Laravel's Limit, with what Weir can do besides. The properties are Weir's to read: use the methods. */
final class Limit extends LaravelLimit
{
    /**
     * Untyped, as Laravel declares it from 12.32 on.
     *
     * @var callable|null
     */
    public $afterCallback = null;

    /** @internal */
    public ?string $name = null;

    /** @internal */
    public ?int $cost = null;

    /** @internal */
    public ?Algorithm $algorithm = null;

    /** @internal */
    public ?int $burst = null;

    /** @internal */
    public bool $aligned = true;

    /** @internal */
    public ?OnFailure $onFailure = null;

    /** @internal */
    public float $lockoutSeconds = 0.0;

    /**
     * @param int $maxAttempts
     * @param int|float $decaySeconds
     */
    public static function perSecond(mixed $maxAttempts, mixed $decaySeconds = 1): static
    {
        $limit = new self('', (int) $maxAttempts);
        // Laravel 10 counts in minutes.
        [$property, $unit] = property_exists($limit, 'decaySeconds') ? ['decaySeconds', 1] : ['decayMinutes', 60];
        // @mago-expect analysis:non-existent-property(2)
        // @mago-expect analysis:invalid-property-assignment-value(2)
        $limit->{$property} = $decaySeconds / $unit;

        return $limit;
    }

    /** Counts each IPv4 address, and each IPv6 /64, by itself. */
    public function byIp(): static
    {
        $this->key = new ClientAddress();

        return $this;
    }

    /** Keeps this limit's counts when the limits around it change. */
    public function named(string $name): static
    {
        $this->name = $name;

        return $this;
    }

    /** What this request uses up. A cost below 1 counts as 1. */
    public function cost(int $cost): static
    {
        $this->cost = max(1, $cost);

        return $this;
    }

    /**
     * Charges every request, and gives the charge back unless the callback says that its response counts.
     *
     * @param callable $callback Takes the response.
     */
    public function after(mixed $callback): static
    {
        $this->afterCallback = $callback;

        return $this;
    }

    public function slidingWindow(): static
    {
        $this->algorithm = Algorithm::SlidingWindow;

        return $this;
    }

    public function slidingWindowCounter(): static
    {
        $this->algorithm = Algorithm::SlidingWindowCounter;

        return $this;
    }

    /** @param bool $aligned False opens each window at its first request, as Laravel does. */
    public function fixedWindow(bool $aligned = true): static
    {
        $this->algorithm = Algorithm::FixedWindow;
        $this->aligned = $aligned;

        return $this;
    }

    /** @param int|null $burst The bucket's capacity; by default the whole limit. */
    public function tokenBucket(?int $burst = null): static
    {
        $this->algorithm = Algorithm::TokenBucket;
        $this->burst = $burst;

        return $this;
    }

    public function onFailure(OnFailure $policy): static
    {
        $this->onFailure = $policy;

        return $this;
    }

    /** Denies every request for this long, once one has found no room. */
    public function lockout(float $seconds): static
    {
        $this->lockoutSeconds = $seconds;

        return $this;
    }
}
