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
use Weir\Internal\Part;
use Weir\Internal\Parts;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Migrate\FormerPlaces;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\StoreException;

/**
 * Laravel's RateLimiter, counting in Weir's store. Its other methods call these. Not final, as tests mock the facade.
 *
 * @internal
 */
class ReplacedRateLimiter extends GuardedRateLimiter
{
    /** Applications compare a count with their own limit, so under a policy that denies it has to pass them all. */
    private const LARGEST_COUNT = 1_000_000_000_000;

    public function __construct(RateLimiter $laravel)
    {
        $class = $laravel::class;
        if ($class !== RateLimiter::class) {
            throw new ConfigurationException(
                "Weir cannot replace {$class}, whose behaviour would be lost. Unset WEIR_REPLACE_RATE_LIMITER.",
            );
        }
        parent::__construct($laravel);
    }

    /** The key under which Laravel's `throttle` counts a named limiter's limit here. */
    public function keyOfThrottle(string $limiter, #[SensitiveParameter] string $key): string
    {
        return RateLimit::hashesKeys() ? md5($limiter . $key) : $this->cleanRateLimiterKey("{$limiter}:{$key}");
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
        if ($seconds <= 0 || self::isOff()) {
            $limit = (int) min(ceil((float) $maxAttempts), self::LARGEST_COUNT);

            return parent::attempt((string) $key, $limit, $callback, 0);
        }
        // Laravel admits the call that opens a window, whatever the limit.
        $count = $this->count($key, max(1, (float) $maxAttempts), $seconds);
        $decision = self::noted($count, Parts::attempt([$count], false));
        if (!$decision->allowed) {
            Announcer::rateLimiterDenial($count, $decision, $count->window);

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
        if (self::isOff()) {
            return false;
        }
        $count = $this->count($key, (float) $maxAttempts);
        $decision = self::noted($count, Parts::peek([$count]));

        // Laravel's `dontRelease()` deletes a denied job, and cannot be told that the denial is only an outage's.
        $caller = $decision->isOutage() ? Internals::caller() : null;
        if ($caller instanceof RateLimited && !$caller->shouldRelease) {
            throw new StoreException('The rate limit cannot be checked just now, so the job is not dropped.');
        }
        // Laravel denies only while a window is open.
        $isDenied = !$decision->allowed && ($decision->resetAfter > 0 || $decision->isOutage());
        if ($isDenied) {
            // Its window is not given, so the event has what is left of it.
            Announcer::rateLimiterDenial($count, $decision, $decision->resetAfter);
        }

        return $isDenied;
    }

    public function hit(#[SensitiveParameter] mixed $key, mixed $decaySeconds = 60): int
    {
        return $this->increment($key, $decaySeconds);
    }

    public function increment(#[SensitiveParameter] mixed $key, mixed $decaySeconds = 60, mixed $amount = 1): int
    {
        if (self::isOff()) {
            return 0;
        }
        $count = $this->count($key, seconds: $this->seconds($decaySeconds));
        $decision = self::noted($count, $count->hit((int) $amount));

        // The host counts a hit under every policy, but only one of them goes by that count.
        return $decision->degraded && Settings::current()->onFailure() === 'allow'
            ? (int) $amount
            : self::used($decision);
    }

    public function attempts(#[SensitiveParameter] mixed $key): int
    {
        return self::isOff() ? 0 : self::used($this->read($key));
    }

    /** @param int $maxAttempts */
    public function remaining(#[SensitiveParameter] mixed $key, mixed $maxAttempts): mixed
    {
        $left = parent::remaining((string) $key, $maxAttempts);

        // Laravel 10 would go below 0 for an outage's count, and that passes for true.
        return $left <= ($maxAttempts - self::LARGEST_COUNT) ? 0 : $left;
    }

    public function availableIn(#[SensitiveParameter] mixed $key): int
    {
        $decision = $this->read($key);

        return (int) ceil(max($decision->resetAfter, $decision->retryAfter ?? 0));
    }

    public function resetAttempts(#[SensitiveParameter] mixed $key): bool
    {
        $clear = static fn(Part $count): mixed => $count->clear(Settings::current()->flag('replace_throttle'));

        return FailureLog::unlessAway([$this->count($key)], $clear);
    }

    public function clear(#[SensitiveParameter] mixed $key): void
    {
        $this->resetAttempts($key);
    }

    private static function isOff(): bool
    {
        return Internals::service(Stores::class)->limitsAreOff;
    }

    private static function used(Decision $decision): int
    {
        return $decision->isOutage() ? self::LARGEST_COUNT : $decision->used();
    }

    private static function noted(Part $count, Decision $decision): Decision
    {
        if ($decision->degraded) {
            Announcer::degradation($count->name, null, $decision);
        }

        return $decision;
    }

    private function seconds(mixed $decay): float
    {
        $decay = $decay instanceof Closure ? $decay() : $decay;

        return match (true) {
            // To Laravel's cache, that is for ever.
            $decay === null => INF,
            is_numeric($decay) => (float) $decay,
            $decay instanceof DateTimeInterface, $decay instanceof DateInterval => $this->secondsUntil($decay),
            default => throw Settings::refusal(
                "the RateLimiter's decay",
                'seconds, a date, an interval or null',
                $decay,
            ),
        };
    }

    private function read(#[SensitiveParameter] mixed $key): Decision
    {
        $count = $this->count($key);

        return self::noted($count, Parts::peek([$count], 0));
    }

    /** A question needs no window, and a hit no limit. */
    private function count(#[SensitiveParameter] mixed $key, float $limit = INF, float $seconds = 60): Part
    {
        Stores::requireExtension();
        $stores = Internals::service(Stores::class);
        $store = $stores->store();
        $former = $stores->place['isNew'] ?? false ? null : static fn(): mixed => FormerPlaces::of($store);
        $key = $this->cleanRateLimiterKey((string) $key);

        return Parts::ofRateLimiter($store, $stores->setup['limits'], $former, $key, $limit, $seconds);
    }
}
