<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Middleware\RateLimit;

/**
 * Stands in for Laravel's `throttle`, where an argument such as `a=b` is a prefix, not an option, and whose
 * exception always has a Retry-After for handlers to read.
 *
 * @internal
 */
final class ReplacedThrottle extends RateLimit
{
    protected function read(array $arguments): Definition
    {
        return new Definition($arguments, Definition::THROTTLE);
    }
}
