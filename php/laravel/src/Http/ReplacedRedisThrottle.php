<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Middleware\RateLimit;

/**
 * As ReplacedThrottle, for the Redis variant, whose tenants go by the default Redis connection.
 *
 * @internal
 */
final class ReplacedRedisThrottle extends RateLimit
{
    protected function read(array $arguments): Definition
    {
        return new Definition($arguments, Definition::REDIS_THROTTLE);
    }
}
