<?php

declare(strict_types=1);

namespace Weir\Laravel\Jobs;

use Closure;
use Illuminate\Container\Container;
use UnitEnum;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Resolver;

/** Holds queued jobs to a named limiter, across workers. A release spends an attempt: give the job `retryUntil()`. */
final class RateLimited
{
    private readonly string $limiter;

    /** @param float $waitSeconds How long the worker may wait for room before it releases the job. */
    public function __construct(
        string|UnitEnum $limiter,
        private readonly float $waitSeconds = 2.0,
    ) {
        $this->limiter = Arguments::nameOf($limiter);
    }

    public function handle(object $job, Closure $next): mixed
    {
        $checks = Container::getInstance()->make(Resolver::class)->forJob($this->limiter, $job);
        if ($checks === []) {
            return $next($job);
        }
        $outcome = Outcome::wait($checks, $this->waitSeconds);
        $outcome->announce($this->limiter, null);
        if ($outcome->decision->allowed) {
            return $next($job);
        }
        if (!method_exists($job, 'release')) {
            throw new ConfigurationException(
                'Weir cannot release ' . $job::class . ': it must use InteractsWithQueue.',
            );
        }

        return $job->release($outcome->secondsToWait());
    }
}
