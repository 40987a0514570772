<?php

declare(strict_types=1);

namespace Weir\Laravel\Cache;

use Closure;
use Illuminate\Cache\RateLimiter;
use UnitEnum;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Support\Internals;

/**
 * Laravel's RateLimiter, which keeps Laravel's middleware from dropping a Weir Limit's options. Not final, as tests
 * mock the facade.
 *
 * @internal
 */
class GuardedRateLimiter extends RateLimiter
{
    public function __construct(RateLimiter $laravel)
    {
        parent::__construct($laravel->cache);
        // A provider that booted earlier may still hold Laravel's.
        $this->limiters = &$laravel->limiters;
    }

    /** @param string|UnitEnum $name */
    public function limiter(mixed $name): ?Closure
    {
        $caller = Internals::caller();
        /** @var Closure|null $callback */
        $callback = LaravelsMiddleware::includes($caller) ? $this->limiters[Definition::nameOf($name)] ?? null : null;

        // The guard goes inside, as Laravel rewrites equal keys, and with them `byLogin()`.
        return $callback === null
            ? parent::limiter($name)
            : (new RateLimiter($this->cache))->for('', LaravelsMiddleware::guard($callback, $caller))->limiter('');
    }
}
