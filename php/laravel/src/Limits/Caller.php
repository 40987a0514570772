<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

/**
 * Who runs a limiter. That decides whose counts apply where Laravel's RateLimiter is on Weir too.
 *
 * @internal
 */
enum Caller
{
    /** Weir's middleware, for routes or jobs: Weir's counts. */
    case Middleware;
    /** `throttle`: for Laravel's own Limits, the RateLimiter's counts. */
    case Throttle;
    case RedisThrottle;
    /** The facade or a command, which cannot know where the limiter is used: both. */
    case Code;

    public function isThrottle(): bool
    {
        return $this === self::Throttle || $this === self::RedisThrottle;
    }
}
