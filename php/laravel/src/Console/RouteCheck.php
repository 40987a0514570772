<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Router;
use InvalidArgumentException;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Middleware\RateLimit;

/**
 * Keeps a command from reporting success on counts that the routes don't use.
 *
 * @internal
 */
final readonly class RouteCheck
{
    public function __construct(
        private Container $app,
        private Router $router,
    ) {}

    /** A limiter that no route names passes, as application code may use it. */
    public function confirm(Arguments $asked): void
    {
        $problem = null;
        foreach ($this->throttles() as [$class, $parameters]) {
            $isAlias = is_a($class, RateLimit::class, allow_string: true);
            $used = $isAlias ? Arguments::withOptions($parameters) : new Arguments($parameters);
            if ($used->label !== $asked->label) {
                continue;
            }
            if (!$isAlias && !$this->app->make($class) instanceof RateLimit) {
                $problem ??= "The routes run [{$asked->label}] on Laravel's own throttle, whose counts Weir cannot see. Set WEIR_REPLACE_THROTTLE=true.";
            } elseif ($used->algorithm !== $asked->algorithm) {
                $problem =
                    'The routes use this limiter with another algorithm. Name it as they do: '
                    . implode(',', $parameters);
            } else {
                return;
            }
        }
        if ($problem !== null) {
            throw new InvalidArgumentException($problem);
        }
    }

    /** @return iterable<array{string, list<string>}> */
    private function throttles(): iterable
    {
        // The kernel tells the router its groups and aliases.
        $this->app->make(Kernel::class);
        foreach ($this->router->getRoutes()->getRoutes() as $route) {
            foreach (array_filter($this->router->gatherRouteMiddleware($route), is_string(...)) as $middleware) {
                [$class, $parameters] = explode(':', $middleware, 2) + ['', null];
                if (is_a($class, ThrottleRequests::class, allow_string: true)) {
                    yield [$class, $parameters === null ? [] : explode(',', $parameters)];
                }
            }
        }
    }
}
