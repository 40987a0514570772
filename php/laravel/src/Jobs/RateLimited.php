<?php

declare(strict_types=1);

namespace Weir\Laravel\Jobs;

use Closure;
use DateInterval;
use DateTimeInterface;
use Illuminate\Support\Carbon;
use Illuminate\Support\Sleep;
use UnitEnum;
use Weir\Internal\Parts;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\StandIn\JobThrottle;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\Support\Internals;

/** Holds queued jobs to a named limiter, across workers. A release spends an attempt: give the job `retryUntil()`. */
final class RateLimited
{
    private const USUAL_WAIT_SECONDS = 2.0;

    public bool $shouldRelease = true;
    public DateTimeInterface|DateInterval|int|null $releaseAfter = null;

    private readonly string $limiter;

    /**
     * @param float|null $waitSeconds How long the worker may wait for room before it releases the job. By default it
     *                                is 2, or 0 with a concurrent limit, which cannot tell when it will have room.
     */
    public function __construct(
        string|UnitEnum $limiter,
        private readonly ?float $waitSeconds = null,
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
        $definition = Definition::of($this->limiter, Definition::JOB);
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
            $hasSlots = in_array(true, array_column($parts, 'holdsSlots'), strict: true);
            $seconds = $this->waitSeconds ?? ($hasSlots ? 0 : self::USUAL_WAIT_SECONDS);
            $decision = Parts::wait($parts, self::isTimeFaked() ? 0 : $seconds);
            $outcome = new Outcome($definition, $parts, $decision);
            $unit->add($outcome);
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
