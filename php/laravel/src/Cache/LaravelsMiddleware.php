<?php

declare(strict_types=1);

namespace Weir\Laravel\Cache;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Queue\Middleware\RateLimited;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Jobs\RateLimited as WeirRateLimited;
use Weir\Laravel\Limit;
use Weir\Laravel\Limits\Definition;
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
        $has = static fn(string $option): bool => (bool) ($limit->options[$option] ?? false);

        return match (true) {
            ($limit->options['cost'] ?? 1) !== 1 => 'the cost()',
            $has('isShadow') => 'the shadow()',
            $has('period') => 'the calendar period',
            isset($limit->options['holdSeconds']) => 'the concurrent() slots',
            $has('algorithm') => 'the algorithm',
            $has('leaseSeconds') => 'the lease()',
            $has('onFailure') => 'the onFailure()',
            $limit->name !== null => 'the named()',
            $limit->key instanceof LoginKey => 'the byLogin()',
            // Laravel's caches count whole seconds, so half of one would limit nothing.
            fmod(round(Definition::secondsOf($limit), 6), 1) > 0
                && !app(RateLimiter::class) instanceof ReplacedRateLimiter
                => 'the fraction of a second',
            // The rest mean nothing for a job.
            $isForJobs => null,
            $has('lockoutSeconds') => 'the lockout()',
            $limit->afterCallback !== null && !method_exists(LaravelLimit::class, 'after') => 'the after()',
            $has('hidesHeaders') => 'the withoutHeaders()',
            default => null,
        };
    }
}
