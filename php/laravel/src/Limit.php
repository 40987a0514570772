<?php

declare(strict_types=1);

namespace Weir\Laravel;

use DateTimeInterface;
use DateTimeZone;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use SensitiveParameter;
use Weir\Laravel\Limits\ClientAddress;
use Weir\Laravel\Login\LoginKey;
use Weir\OnFailure;
use Weir\Period;

/**
 * Laravel's Limit, with what Weir can do besides. Set its properties through the methods.
 *
 * @mago-expect lint:too-many-properties
 */
final class Limit extends LaravelLimit
{
    /**
     * Untyped, as Laravel declares it from 12.32 on.
     *
     * @var callable|null
     */
    public $afterCallback = null;

    /** What `named()` was given. */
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

    /** @internal */
    public ?Period $period = null;

    /** @internal */
    public ?string $timezone = null;

    /** @internal */
    public ?DateTimeInterface $anchor = null;

    /** @internal */
    public ?float $holdSeconds = null;

    /** @internal */
    public float $leaseSeconds = 0.0;

    /** @internal */
    public bool $isShadow = false;

    /** @internal */
    public bool $sendsHeaders = true;

    /** @internal True if it was made with no number of units, which a limiter might compute anew for each call. */
    public bool $hasConstantWindow = false;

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

        return $limit->madeWith(func_num_args());
    }

    /**
     * @param int $maxAttempts
     * @param int $decayMinutes
     */
    public static function perMinute(mixed $maxAttempts, mixed $decayMinutes = 1): static
    {
        return parent::perMinute($maxAttempts, $decayMinutes)->madeWith(func_num_args());
    }

    /**
     * @param int $maxAttempts
     * @param int $decayHours
     */
    public static function perHour(mixed $maxAttempts, mixed $decayHours = 1): static
    {
        return parent::perHour($maxAttempts, $decayHours)->madeWith(func_num_args());
    }

    /**
     * @param int $maxAttempts
     * @param int $decayDays
     */
    public static function perDay(mixed $maxAttempts, mixed $decayDays = 1): static
    {
        return parent::perDay($maxAttempts, $decayDays)->madeWith(func_num_args());
    }

    /** A quota for each calendar month. See `perPeriod`. */
    public static function perMonth(
        int $maxAttempts,
        DateTimeZone|string|null $timezone = null,
        ?DateTimeInterface $anchor = null,
    ): static {
        return self::perPeriod(Period::Month, $maxAttempts, $timezone, $anchor);
    }

    /**
     * A quota for each period of the calendar.
     *
     * @param DateTimeZone|string|null $timezone By default `app.timezone`.
     * @param DateTimeInterface|null $anchor The start of any one period, such as the first billing day.
     */
    public static function perPeriod(
        Period $period,
        int $maxAttempts,
        DateTimeZone|string|null $timezone = null,
        ?DateTimeInterface $anchor = null,
    ): static {
        // The usual length, for code that knows only Laravel's properties.
        $hours = ['hour' => 1, 'day' => 24, 'week' => 7 * 24, 'month' => 30 * 24, 'year' => 365 * 24];
        $limit = self::perSecond($maxAttempts, 3600 * $hours[$period->value]);
        $limit->period = $period;
        $limit->timezone = $timezone instanceof DateTimeZone ? $timezone->getName() : $timezone;
        $limit->anchor = $anchor;

        return $limit;
    }

    /**
     * At most this many requests or jobs at once.
     *
     * @param float $holdSeconds When a slot is free again if its holder was killed. Make it longer than the work.
     */
    public static function concurrent(int $maxAttempts, float $holdSeconds = 300): static
    {
        $limit = self::perSecond($maxAttempts, $holdSeconds);
        $limit->holdSeconds = $holdSeconds;

        return $limit;
    }

    /** Counts each IPv4 address, and each IPv6 /64, by itself. */
    public function byIp(): static
    {
        $this->key = new ClientAddress();

        return $this;
    }

    /** Counts the wrong passwords for a name, such as an email address, at each IPv4 address or IPv6 /64. */
    public function byLogin(#[SensitiveParameter] mixed $name): static
    {
        $this->key = new LoginKey($name);

        return $this;
    }

    /** Gives this limit a count of its own, and a name for `Weir::settle()`, `only:` and events. */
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

    /** Denies nobody, and fires RateLimitWouldExceed for whom it would. */
    public function shadow(bool $shadow = true): static
    {
        $this->isShadow = $shadow;

        return $this;
    }

    /** Lets each host admit a busy key from a slice of the limit for this long, without asking Redis. */
    public function lease(float $seconds): static
    {
        $this->leaseSeconds = $seconds;

        return $this;
    }

    /** Keeps this limit out of the X-RateLimit headers, as for a form that must not tell how many guesses are left. */
    public function withoutHeaders(): static
    {
        $this->sendsHeaders = false;

        return $this;
    }

    private function madeWith(int $arguments): static
    {
        $this->hasConstantWindow = $arguments === 1;

        return $this;
    }
}
