<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

use Closure;
use Illuminate\Queue\Middleware\RateLimited as LaravelRateLimited;
use Illuminate\Support\InteractsWithTime;
use Weir\Laravel\Jobs\RateLimited;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Store\Stores;

/**
 * Runs a job's limiter on Laravel's own job middleware.
 *
 * @internal
 */
final class JobThrottle extends LaravelRateLimited
{
    use InteractsWithTime;

    public function __construct(
        private readonly Definition $definition,
        private readonly RateLimited $asked,
    ) {
        parent::__construct($definition->label);
        $this->shouldRelease = $asked->shouldRelease;
    }

    public function pass(object $job, Closure $next): mixed
    {
        MissingExtension::warnOnce();

        return ($this->definition->options['isShadow'] ?? false) || app(Stores::class)->limitsAreOff
            ? $next($job)
            : $this->handle($job, $next);
    }

    /**
     * Laravel 10 has no `releaseAfter`.
     *
     * @param string $key
     */
    protected function getTimeUntilNextRetry(mixed $key): int
    {
        $given = $this->asked->releaseAfter;

        return $given === null || $given === 0 ? parent::getTimeUntilNextRetry($key) : $this->secondsUntil($given);
    }
}
