<?php

declare(strict_types=1);

namespace Weir\Laravel\Middleware;

use Weir\Laravel\Limits\Definition;

/** The `weir.early` middleware. It runs before sessions and authentication, so its numeric forms go by address. */
final class RateLimitEarly extends RateLimit
{
    protected function read(array $arguments): Definition
    {
        return Definition::parse($arguments, knowsUser: false);
    }
}
