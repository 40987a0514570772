<?php

declare(strict_types=1);

namespace Weir\Laravel;

use DateTimeInterface;
use DateTimeZone;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use SensitiveParameter;
use Weir\Laravel\Limits\ClientAddress;
use Weir\Laravel\Login\LoginKey;
use Weir\Laravel\Migrate\FormerLimit;
use Weir\OnFailure;
use Weir\Period;

/** Laravel's Limit, with what Weir can do besides. */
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

    /**
     * @internal
     * @var array<string, scalar|null> As `Weir\Internal\Parts::of` reads them.
     */
    public array $options = [];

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

        return $limit->with(['hasConstantWindow' => func_num_args() === 1]);
    }

    /**
     * @param int $maxAttempts
     * @param int $decayMinutes
     */
    public static function perMinute(mixed $maxAttempts, mixed $decayMinutes = 1): static
    {
        return parent::perMinute($maxAttempts, $decayMinutes)->with(['hasConstantWindow' => func_num_args() === 1]);
    }

    /**
     * @param int $maxAttempts
     * @param int $decayHours
     */
    public static function perHour(mixed $maxAttempts, mixed $decayHours = 1): static
    {
        return parent::perHour($maxAttempts, $decayHours)->with(['hasConstantWindow' => func_num_args() === 1]);
    }

    /**
     * @param int $maxAttempts
     * @param int $decayDays
     */
    public static function perDay(mixed $maxAttempts, mixed $decayDays = 1): static
    {
        return parent::perDay($maxAttempts, $decayDays)->with(['hasConstantWindow' => func_num_args() === 1]);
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

        return self::perSecond($maxAttempts, 3600 * $hours[$period->value])
            ->with([
                'period' => $period->value,
                'timezone' => $timezone instanceof DateTimeZone ? $timezone->getName() : $timezone,
                'anchor' => $anchor?->getTimestamp(),
            ]);
    }

    /**
     * At most this many requests or jobs at once.
     *
     * @param float $holdSeconds When a slot is free again if its holder was killed. Make it longer than the work.
     */
    public static function concurrent(int $maxAttempts, float $holdSeconds = 300): static
    {
        return self::perSecond($maxAttempts, $holdSeconds)->with(['holdSeconds' => $holdSeconds]);
    }

    /** Counts each IPv4 address, and each IPv6 /64, by itself. */
    public function byIp(): static
    {
        return $this->by(new ClientAddress());
    }

    /** Counts the wrong passwords for a name, such as an email address, at each IPv4 address or IPv6 /64. */
    public function byLogin(#[SensitiveParameter] mixed $name): static
    {
        return $this->by(new LoginKey($name));
    }

    /** Gives this limit a count of its own, and a name for `Weir::settle()`, `only:` and events. */
    public function named(string $name): static
    {
        return $this->with(['name' => $this->name = $name]);
    }

    /** What this request uses up. A cost below 1 counts as 1. */
    public function cost(int $cost): static
    {
        return $this->with(['cost' => max(1, $cost)]);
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
        return $this->with(['algorithm' => Algorithm::SlidingWindow->value]);
    }

    public function slidingWindowCounter(): static
    {
        return $this->with(['algorithm' => Algorithm::SlidingWindowCounter->value]);
    }

    /** @param bool $aligned False opens each window at its first request, as Laravel does. */
    public function fixedWindow(bool $aligned = true): static
    {
        return $this->with(['algorithm' => Algorithm::FixedWindow->value, 'isUnaligned' => !$aligned]);
    }

    /** @param int|null $burst The bucket's capacity; by default the whole limit. */
    public function tokenBucket(?int $burst = null): static
    {
        return $this->with(['algorithm' => Algorithm::TokenBucket->value, 'burst' => $burst]);
    }

    public function onFailure(OnFailure $policy): static
    {
        return $this->with(['onFailure' => $policy->value]);
    }

    /** Denies every request for this long, once one has found no room. */
    public function lockout(float $seconds): static
    {
        return $this->with(['lockoutSeconds' => $seconds]);
    }

    /** Denies nobody, and fires RateLimitWouldExceed for whom it would. */
    public function shadow(bool $shadow = true): static
    {
        return $this->with(['isShadow' => $shadow]);
    }

    /** Lets each host admit a busy key from a slice of the limit for this long, without asking Redis. */
    public function lease(float $seconds): static
    {
        return $this->with(['leaseSeconds' => $seconds]);
    }

    /** Keeps this limit out of the X-RateLimit headers, as for a form that must not tell how many guesses are left. */
    public function withoutHeaders(): static
    {
        return $this->with(['hidesHeaders' => true]);
    }

    /** @param array<string, mixed> $stored */
    public function __unserialize(array $stored): void
    {
        foreach (isset($stored['options']) ? $stored : FormerLimit::properties($stored) as $name => $value) {
            // @mago-expect analysis:string-member-selector
            $this->{$name} = $value;
        }
    }

    /** @param array<string, scalar|null> $options */
    private function with(array $options): static
    {
        $this->options = $options + $this->options;

        return $this;
    }
}
