<?php

declare(strict_types=1);

namespace Weir\Laravel\Cache;

use Closure;
use DateInterval;
use DateTimeInterface;
use Illuminate\Cache\RateLimiter;
use Illuminate\Queue\Middleware\RateLimited;
use SensitiveParameter;
use Throwable;
use Weir\Decision;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Migrate\FormerCounts;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\OnFailure;
use Weir\Store;
use Weir\StoreException;
use Weir\TallyLimiter;

/**
 * Laravel's RateLimiter, counting in Weir's store. Its other methods call these. Not final, as tests mock the facade.
 *
 * @internal
 */
class ReplacedRateLimiter extends GuardedRateLimiter
{
    /** In events and the store's counters, and part of the stored format. */
    public const NAME = 'RateLimiter';
    /** How long a route can still learn that its client was cleared. */
    private const CLEAR_MARK_SECONDS = 86_400;

    public function __construct(RateLimiter $laravel)
    {
        if ($laravel::class !== RateLimiter::class) {
            throw new ConfigurationException(
                'Weir cannot replace '
                . $laravel::class
                . ', whose behaviour would be lost. Unset WEIR_REPLACE_RATE_LIMITER.',
            );
        }
        parent::__construct($laravel);
    }

    public static function tally(Store $store, int $limit, float $seconds, OnFailure $onFailure): TallyLimiter
    {
        return new TallyLimiter(
            $store,
            Part::size($limit),
            max($seconds, Part::SHORTEST_WINDOW),
            self::NAME,
            $onFailure,
        );
    }

    /** Its keys are locked out from a `clear` until the route has reset its sliding window. It counts nothing. */
    public static function clearMarks(Store $store, OnFailure $onFailure): TallyLimiter
    {
        return new TallyLimiter(
            $store,
            Part::LARGEST_LIMIT,
            Part::SHORTEST_WINDOW,
            self::NAME . '#cleared',
            $onFailure,
        );
    }

    public function digest(#[SensitiveParameter] mixed $key): string
    {
        Stores::requireExtension();

        return Keys::digest($this->cleanRateLimiterKey((string) $key));
    }

    /** Laravel counts once the callback has returned. This counts first, so that parallel calls cannot overrun. */
    public function attempt(
        #[SensitiveParameter]
        mixed $key,
        mixed $maxAttempts,
        Closure $callback,
        mixed $decaySeconds = 60,
    ): mixed {
        $seconds = $this->seconds($decaySeconds);
        if ($seconds <= 0 || Settings::limitsAreOff()) {
            return parent::attempt((string) $key, self::limit($maxAttempts), $callback, 0);
        }
        $digest = $this->digest($key);
        // Laravel admits the call that opens a window, whatever the limit.
        $decision = $this->noted(self::counter($digest, max(1, self::limit($maxAttempts)), $seconds)->attempt($digest));
        if (!$decision->allowed) {
            $this->announceDenial($key, $decision, $seconds);

            return false;
        }
        try {
            return $callback() ?? true;
        } catch (Throwable $failure) {
            $decision->refund();

            throw $failure;
        }
    }

    public function tooManyAttempts(#[SensitiveParameter] mixed $key, mixed $maxAttempts): bool
    {
        if (Settings::limitsAreOff()) {
            return false;
        }
        $digest = $this->digest($key);
        $decision = $this->noted(self::counter($digest, self::limit($maxAttempts))->peek($digest));

        // Laravel's `dontRelease()` deletes a denied job, and cannot be told that the denial is only an outage's.
        $caller = $decision->isOutage() ? Internals::caller() : null;
        if ($caller instanceof RateLimited && !$caller->shouldRelease) {
            throw new StoreException('The rate limit cannot be checked just now, so the job is not dropped.');
        }
        // Laravel denies only while a window is open.
        $isDenied = !$decision->allowed && ($decision->resetAfter > 0 || $decision->isOutage());
        if ($isDenied) {
            // Its window is not given, so the event has what is left of it.
            $this->announceDenial($key, $decision, $decision->resetAfter);
        }

        return $isDenied;
    }

    public function hit(#[SensitiveParameter] mixed $key, mixed $decaySeconds = 60): int
    {
        return $this->increment($key, $decaySeconds);
    }

    public function increment(#[SensitiveParameter] mixed $key, mixed $decaySeconds = 60, mixed $amount = 1): int
    {
        if (Settings::limitsAreOff()) {
            return 0;
        }
        $seconds = $this->seconds($decaySeconds);
        $digest = $this->digest($key);
        $decision = $this->noted(self::counter($digest, seconds: $seconds)->add($digest, (int) $amount));
        // A hit of no length counts in a window that is open, but opens none.
        if ($seconds <= 0 && $decision->resetAfter <= Part::SHORTEST_WINDOW) {
            self::reset($digest);
        }

        // The host counts a hit under every policy, but only one of them goes by that count.
        return $decision->degraded && Settings::current()->onFailure() === OnFailure::Allow
            ? (int) $amount
            : self::count($decision);
    }

    public function attempts(#[SensitiveParameter] mixed $key): int
    {
        return Settings::limitsAreOff() ? 0 : self::count($this->read($key));
    }

    /** @param int $maxAttempts */
    public function remaining(#[SensitiveParameter] mixed $key, mixed $maxAttempts): mixed
    {
        $left = parent::remaining((string) $key, $maxAttempts);

        // Laravel 10 would go below 0 for an outage's count, and that passes for true.
        return $left <= ($maxAttempts - Part::LARGEST_LIMIT) ? 0 : $left;
    }

    public function availableIn(#[SensitiveParameter] mixed $key): int
    {
        $decision = $this->read($key);

        return (int) ceil(max($decision->resetAfter, $decision->retryAfter ?? 0));
    }

    public function resetAttempts(#[SensitiveParameter] mixed $key): bool
    {
        $digest = $this->digest($key);
        $isReset = self::reset($digest);
        // Also in an outage, as both then hold on this host.
        if (Settings::current()->flag('replace_throttle')) {
            $marks = self::clearMarks(Stores::current(), OnFailure::Local);
            $isReset = self::change(static fn(): mixed => $marks->block($digest, self::CLEAR_MARK_SECONDS)) && $isReset;
        }

        return $isReset;
    }

    public function clear(#[SensitiveParameter] mixed $key): void
    {
        $this->resetAttempts($key);
    }

    private static function reset(string $digest): bool
    {
        return self::change(static fn(): mixed => self::counter($digest)->reset($digest));
    }

    /** @return bool False if the store is away, unless the policy is to throw. */
    private static function change(Closure $change): bool
    {
        try {
            $change();
        } catch (StoreException $failure) {
            FailureLog::write();

            return Settings::current()->onFailure() === OnFailure::Throw ? throw $failure : false;
        }

        return true;
    }

    private static function limit(mixed $maxAttempts): int
    {
        return (int) min(max(ceil((float) $maxAttempts), 0), Part::LARGEST_LIMIT);
    }

    /** Applications compare it with their own limit, so a policy that denies has to pass them all. */
    private static function count(Decision $decision): int
    {
        return $decision->isOutage() ? Part::LARGEST_LIMIT : $decision->used();
    }

    private function seconds(mixed $decay): float
    {
        $decay = $decay instanceof Closure ? $decay() : $decay;

        return Part::window(match (true) {
            // To Laravel's cache, that is for ever.
            $decay === null => INF,
            is_numeric($decay) => (float) $decay,
            $decay instanceof DateTimeInterface, $decay instanceof DateInterval => $this->secondsUntil($decay),
            default => throw Settings::refusal(
                "the RateLimiter's decay",
                'seconds, a date, an interval or null',
                $decay,
            ),
        });
    }

    private function read(#[SensitiveParameter] mixed $key): Decision
    {
        $digest = $this->digest($key);

        return $this->noted(self::counter($digest)->peek($digest, 0));
    }

    /** A question needs no window, and a hit no limit. */
    private static function counter(string $digest, int $limit = Part::LARGEST_LIMIT, float $seconds = 60): TallyLimiter
    {
        $store = Stores::current();
        $counter = self::tally($store, $limit, $seconds, Settings::current()->onFailure());
        if (Stores::looksBack($store, $seconds)) {
            FormerCounts::ofState($counter, $digest, $store);
        }

        return $counter;
    }

    private function noted(Decision $decision): Decision
    {
        if ($decision->degraded) {
            (new Announcer())->degradation(self::NAME, null, $decision);
        }

        return $decision;
    }

    private function announceDenial(#[SensitiveParameter] mixed $key, Decision $decision, float $seconds): void
    {
        $limit = Limit::perSecond($decision->limit, $seconds)->by($this->digest($key));
        (new Announcer())->rateLimiterDenial($limit, $decision);
    }
}
