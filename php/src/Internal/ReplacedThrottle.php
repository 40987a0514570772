<?php

declare(strict_types=1);

namespace Weir\Laravel\Internal;

use Weir\Laravel\Middleware\RateLimit;

/**
 * Stands in for Laravel's `throttle`, where an argument such as `a=b` is a prefix, not an option.
 *
 * @internal
 */
final class ReplacedThrottle extends RateLimit
{
    protected function read(array $arguments): Arguments
    {
        return new Arguments(array_map(strval(...), $arguments));
    }
}
