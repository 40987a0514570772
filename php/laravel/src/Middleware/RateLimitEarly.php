<?php

declare(strict_types=1);

namespace Weir\Laravel\Middleware;

use Weir\Laravel\Limits\Arguments;

/** The `weir.early` middleware. It runs before sessions and authentication, so its numeric forms go by address. */
final class RateLimitEarly extends RateLimit
{
    protected function read(array $arguments): Arguments
    {
        return parent::read($arguments)->beforeAuthentication();
    }
}
