<?php

declare(strict_types=1);

namespace Weir\Laravel\Jobs;

use Closure;
use DateInterval;
use DateTimeInterface;
use Illuminate\Container\Container;
use Illuminate\Support\Carbon;
use Illuminate\Support\Sleep;
use ReflectionProperty;
use UnitEnum;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Fallback\FallbackServiceProvider;
use Weir\Laravel\Fallback\JobThrottle;
use Weir\Laravel\Limits\Admissions;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Limits\Caller;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Resolver;
use Weir\Laravel\Limits\Scope;

/** Holds queued jobs to a named limiter, across workers. A release spends an attempt: give the job `retryUntil()`. */
final class RateLimited
{
    public bool $shouldRelease = true;
    public DateTimeInterface|DateInterval|int|null $releaseAfter = null;

    private readonly string $limiter;

    /** @param float $waitSeconds How long the worker may wait for room before it releases the job. */
    public function __construct(
        string|UnitEnum $limiter,
        private readonly float $waitSeconds = 2.0,
    ) {
        $this->limiter = Arguments::nameOf($limiter);
    }

    /** Releases a denied job for this long, in place of the time until there is room. */
    public function releaseAfter(DateTimeInterface|DateInterval|int $releaseAfter): static
    {
        $this->releaseAfter = $releaseAfter;

        return $this;
    }

    /** Drops a denied job. One that is denied only because the store is away is still released. */
    public function dontRelease(): static
    {
        $this->shouldRelease = false;

        return $this;
    }

    public function handle(object $job, Closure $next): mixed
    {
        if (FallbackServiceProvider::applies()) {
            return (new JobThrottle(app(Resolver::class)->argumentsOf($this->limiter), $this))->pass($job, $next);
        }

        return Scope::duringJob($job, function (Admissions $admissions) use ($job, $next): mixed {
            $resolver = Container::getInstance()->make(Resolver::class);
            $arguments = $resolver->argumentsOf($this->limiter, Caller::Middleware);
            $checks = $resolver->forSubject($arguments, $job);
            if ($checks === []) {
                return $next($job);
            }
            $outcome = Outcome::wait($checks, self::isTimeFaked() ? 0 : $this->waitSeconds);
            $admissions->add($arguments, $outcome);
            $outcome->announce($this->limiter, null);

            return $outcome->decision->allowed ? $next($job) : $this->turnAway($job, $outcome);
        });
    }

    /** Then a sleep would be real, and yet bring no room. */
    private static function isTimeFaked(): bool
    {
        return (
            Carbon::hasTestNow()
            || class_exists(Sleep::class)
            && (new ReflectionProperty(Sleep::class, 'fake'))->getValue() === true
        );
    }

    private function turnAway(object $job, Outcome $outcome): mixed
    {
        if (!$this->shouldRelease && !$outcome->decision->isOutage()) {
            return false;
        }
        if (!method_exists($job, 'release')) {
            throw new ConfigurationException(
                'Weir cannot release ' . $job::class . ': it must use InteractsWithQueue.',
            );
        }

        // Laravel takes 0 for not set.
        return $job->release(
            $this->releaseAfter === 0 ? $outcome->secondsToWait() : $this->releaseAfter ?? $outcome->secondsToWait(),
        );
    }
}
