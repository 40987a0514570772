<?php

declare(strict_types=1);

namespace Weir\Laravel\Jobs;

use Closure;
use DateInterval;
use DateTimeInterface;
use Illuminate\Support\Carbon;
use Illuminate\Support\Sleep;
use UnitEnum;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\StandIn\JobThrottle;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\Support\Internals;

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
        $this->limiter = Definition::nameOf($limiter);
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
        $definition = Definition::of($this->limiter, Definition::WEIR);
        if (!extension_loaded('weir') && StandInServiceProvider::applies()) {
            return (new JobThrottle($definition, $this))->pass($job, $next);
        }
        // Several of these on one job share its unit.
        $begins = !UnitOfWork::current()->isFor($job);
        $unit = $begins ? UnitOfWork::beginJob($job) : UnitOfWork::current();
        try {
            $parts = $definition->forSubject($job);
            if ($parts === []) {
                return $next($job);
            }
            $decision = Part::combine($parts)->wait(self::isTimeFaked() ? 0 : $this->waitSeconds);
            $outcome = new Outcome($definition, $parts, $decision);
            $unit->add($outcome, isOwn: false);
            $outcome->announce($job);

            return $decision->allowed ? $next($job) : $this->turnAway($job, $outcome);
        } finally {
            if ($begins) {
                UnitOfWork::endJob($job);
            }
        }
    }

    /** Then a sleep would be real, and yet bring no room. */
    private static function isTimeFaked(): bool
    {
        return Carbon::hasTestNow() || class_exists(Sleep::class) && Internals::read(Sleep::class, 'fake') === true;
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
