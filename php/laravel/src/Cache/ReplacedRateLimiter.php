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
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Rule;
use Weir\Laravel\Log\Denied;
use Weir\Laravel\Store\CurrentStore;
use Weir\Laravel\Support\Settings;
use Weir\Laravel\Testing\TestControls;
use Weir\OnFailure;
use Weir\Store;
use Weir\StoreException;
use Weir\TallyLimiter;

/**
 * Laravel's RateLimiter, counting in Weir's store. Its other methods call these. Not final, as tests mock the facade.
 *
 * @internal
 */
class ReplacedRateLimiter extends RateLimiter
{
    /** In events and the store's counters, and part of the stored format. */
    public const NAME = 'RateLimiter';

    private ?OnFailure $onFailure = null;

    public function __construct(
        RateLimiter $laravel,
        private readonly CurrentStore $stores,
        private readonly TestControls $tests,
        private readonly Settings $settings,
    ) {
        if ($laravel::class !== RateLimiter::class) {
            throw new ConfigurationException(
                'Weir cannot replace '
                . $laravel::class
                . ', whose behaviour would be lost. Unset WEIR_REPLACE_RATE_LIMITER.',
            );
        }
        parent::__construct($laravel->cache);
        // A provider that booted earlier may still hold Laravel's.
        $this->limiters = &$laravel->limiters;
    }

    public static function tally(Store $store, int $limit, float $seconds, OnFailure $onFailure): TallyLimiter
    {
        return new TallyLimiter(
            $store,
            Rule::size($limit),
            max($seconds, Rule::SHORTEST_WINDOW),
            self::NAME,
            $onFailure,
        );
    }

    public function digest(#[SensitiveParameter] mixed $key): string
    {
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
        if ($seconds <= 0 || $this->tests->limitsAreOff) {
            return parent::attempt((string) $key, self::limit($maxAttempts), $callback, 0);
        }
        // Laravel admits the call that opens a window, whatever the limit.
        $decision = $this->noted($this->counter(max(1, self::limit($maxAttempts)), $seconds)->attempt($this->digest(
            $key,
        )));
        if (!$decision->allowed) {
            Denied::reportCurrent($decision);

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
        if ($this->tests->limitsAreOff) {
            return false;
        }
        $decision = $this->noted($this->counter(self::limit($maxAttempts))->peek($this->digest($key)));

        if ($decision->isOutage() && self::wouldDropAJob()) {
            throw new StoreException('The rate limit cannot be checked just now, so the job is not dropped.');
        }
        // Laravel denies only while a window is open.
        $isDenied = !$decision->allowed && ($decision->resetAfter > 0 || $decision->isOutage());
        if ($isDenied) {
            Denied::reportCurrent($decision);
        }

        return $isDenied;
    }

    public function hit(#[SensitiveParameter] mixed $key, mixed $decaySeconds = 60): int
    {
        return $this->increment($key, $decaySeconds);
    }

    public function increment(#[SensitiveParameter] mixed $key, mixed $decaySeconds = 60, mixed $amount = 1): int
    {
        if ($this->tests->limitsAreOff) {
            return 0;
        }
        $seconds = $this->seconds($decaySeconds);
        $decision = $this->noted($this->counter(seconds: $seconds)->add($this->digest($key), (int) $amount));
        // A hit of no length counts in a window that is open, but opens none.
        if ($seconds <= 0 && $decision->resetAfter <= Rule::SHORTEST_WINDOW) {
            $this->clear($key);
        }

        // The host counts a hit under every policy, but only one of them goes by that count.
        return $decision->degraded && $this->onFailure === OnFailure::Allow ? (int) $amount : self::count($decision);
    }

    public function attempts(#[SensitiveParameter] mixed $key): int
    {
        return $this->tests->limitsAreOff ? 0 : self::count($this->read($key));
    }

    /** @param int $maxAttempts */
    public function remaining(#[SensitiveParameter] mixed $key, mixed $maxAttempts): mixed
    {
        $left = parent::remaining((string) $key, $maxAttempts);

        // Laravel 10 would go below 0 for an outage's count, and that passes for true.
        return $left <= ($maxAttempts - Rule::LARGEST_LIMIT) ? 0 : $left;
    }

    public function availableIn(#[SensitiveParameter] mixed $key): int
    {
        $decision = $this->read($key);

        return (int) ceil(max($decision->resetAfter, $decision->retryAfter ?? 0));
    }

    public function resetAttempts(#[SensitiveParameter] mixed $key): bool
    {
        try {
            $this->counter()->reset($this->digest($key));
        } catch (StoreException $failure) {
            $this->stores->logWarnings();

            return $this->onFailure === OnFailure::Throw ? throw $failure : false;
        }

        return true;
    }

    public function clear(#[SensitiveParameter] mixed $key): void
    {
        $this->resetAttempts($key);
    }

    /** Laravel's `dontRelease()` deletes a denied job, and cannot be told that the denial is only an outage's. */
    private static function wouldDropAJob(): bool
    {
        $caller = debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT | DEBUG_BACKTRACE_IGNORE_ARGS, 3)[2]['object'] ?? null;

        return $caller instanceof RateLimited && !$caller->shouldRelease;
    }

    private static function limit(mixed $maxAttempts): int
    {
        return (int) min(max(ceil((float) $maxAttempts), 0), Rule::LARGEST_LIMIT);
    }

    /** Applications compare it with their own limit, so a policy that denies has to pass them all. */
    private static function count(Decision $decision): int
    {
        return $decision->isOutage() ? Rule::LARGEST_LIMIT : $decision->used();
    }

    private function seconds(mixed $decay): float
    {
        $decay = $decay instanceof Closure ? $decay() : $decay;

        return Rule::window(match (true) {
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
        return $this->noted($this->counter()->peek($this->digest($key), 0));
    }

    /** A question needs no window, and a hit no limit. */
    private function counter(int $limit = Rule::LARGEST_LIMIT, float $seconds = 60): TallyLimiter
    {
        return self::tally($this->stores->get(), $limit, $seconds, $this->onFailure ??= $this->settings->onFailure());
    }

    private function noted(Decision $decision): Decision
    {
        if ($decision->degraded) {
            Outcome::dispatch(new RateLimitDegraded(self::NAME, null, $decision));
        }

        return $decision;
    }
}
