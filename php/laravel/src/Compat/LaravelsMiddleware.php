<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Queue\Middleware\RateLimited;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Jobs\RateLimited as WeirRateLimited;
use Weir\Laravel\Limit;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Login\LoginKey;

/**
 * Keeps Laravel's job middleware, and subclasses of its `throttle`, from taking a Weir Limit for a plain one.
 *
 * @internal
 */
final class LaravelsMiddleware
{
    public static function includes(?object $caller): bool
    {
        return $caller instanceof RateLimited || $caller instanceof ThrottleRequests;
    }

    /**
     * @param Closure $callback A named limiter's.
     * @param object|null $caller The middleware that has asked the RateLimiter for it.
     */
    public static function guard(Closure $callback, ?object $caller): Closure
    {
        $isForJobs = $caller instanceof RateLimited;

        return static function (mixed ...$subject) use ($callback, $caller, $isForJobs): mixed {
            $given = $callback(...$subject);
            foreach (is_iterable($given) ? $given : [$given] as $limit) {
                $option = $limit instanceof Limit ? self::droppedOption($limit, $isForJobs) : null;
                if ($option !== null) {
                    throw new ConfigurationException(sprintf(
                        '%s would ignore %s of a Weir Limit. Use %s in its place.',
                        get_debug_type($caller),
                        $option,
                        $isForJobs ? WeirRateLimited::class : 'the weir middleware',
                    ));
                }
            }

            return $given;
        };
    }

    private static function droppedOption(Limit $limit, bool $isForJobs): ?string
    {
        return match (true) {
            ($limit->cost ?? 1) !== 1 => 'the cost()',
            $limit->isShadow => 'the shadow()',
            $limit->period !== null => 'the calendar period',
            $limit->holdSeconds !== null => 'the concurrent() slots',
            $limit->algorithm !== null => 'the algorithm',
            $limit->leaseSeconds > 0 => 'the lease()',
            $limit->onFailure !== null => 'the onFailure()',
            $limit->name !== null => 'the named()',
            $limit->key instanceof LoginKey => 'the byLogin()',
            // Laravel's caches count whole seconds, so half of one would limit nothing.
            fmod(Part::windowOf($limit), 1) > 0 && !app(RateLimiter::class) instanceof ReplacedRateLimiter
                => 'the fraction of a second',
            // The rest mean nothing for a job.
            $isForJobs => null,
            $limit->lockoutSeconds > 0 => 'the lockout()',
            $limit->afterCallback !== null && !method_exists(LaravelLimit::class, 'after') => 'the after()',
            !$limit->sendsHeaders => 'the withoutHeaders()',
            default => null,
        };
    }
}
