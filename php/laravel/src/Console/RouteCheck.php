<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Routing\Router;
use InvalidArgumentException;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Http\UnreplacedThrottle;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Settings;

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

    /**
     * @param Closure(): bool $areWeirLimits Those run on Weir even where `throttle` is not replaced.
     * @return bool False for a limiter that no route names, which jobs or application code may use.
     */
    public function confirm(Definition $asked, Closure $areWeirLimits): bool
    {
        $problem = null;
        foreach ($this->throttles() as [$class, $parameters]) {
            $isAlias = is_a($class, RateLimit::class, allow_string: true);
            // Options are read only for this limiter's routes: another's may be wrong.
            $isPositional = static fn(string $parameter): bool => !str_contains($parameter, '=');
            $positional = $isAlias ? array_map(trim(...), array_filter($parameters, $isPositional)) : $parameters;
            if ((new Definition(array_slice(array_values($positional), 0, 3)))->label !== $asked->label) {
                continue;
            }
            $used = $isAlias ? Definition::parse($parameters) : new Definition($parameters);
            $middleware = $this->app->make($class);
            if (!$middleware instanceof RateLimit && !($middleware instanceof UnreplacedThrottle && $areWeirLimits())) {
                $problem ??=
                    "The routes run [{$asked->label}] on {$class}, whose counts this command cannot find. "
                    . $this->remedyFor($class);
            } elseif (($used->options['algorithm'] ?? null) !== ($asked->options['algorithm'] ?? null)) {
                $problem =
                    'The routes use this limiter with another algorithm. Name it as they do: '
                    . implode(',', $parameters);
            } else {
                return true;
            }
        }

        return $problem === null ? false : throw new InvalidArgumentException($problem);
    }

    /** @return list<string> Why some routes fail each request. */
    public function faults(): array
    {
        $faults = [];
        foreach ($this->throttles() as [$class, $parameters]) {
            try {
                if (is_a($class, RateLimit::class, allow_string: true)) {
                    Definition::parse($parameters);
                }
            } catch (ConfigurationException $fault) {
                $faults[] = 'Routes with weir:' . implode(',', $parameters) . " fail. {$fault->getMessage()}";
            }
        }

        return array_values(array_unique($faults));
    }

    /** Makes the middleware that the routes use, which throws for a setting that would fail them all. */
    public function makeMiddleware(): void
    {
        foreach ($this->throttles() as [$class]) {
            if ($this->app->make($class) instanceof RateLimit && $class === ThrottleRequestsWithRedis::class) {
                app(Stores::class)->store(isForThrottle: true, isRedisVariant: true);
            }
        }
    }

    private function remedyFor(string $middleware): string
    {
        return match (true) {
            !Settings::current()->flag('replace_throttle')
                && in_array($middleware, [ThrottleRequests::class, ThrottleRequestsWithRedis::class], strict: true)
                => 'Switch replace_throttle on in config/weir.php.',
            is_a($middleware, ThrottleRequestsWithRedis::class, allow_string: true)
                => 'It calls Redis itself. Use the weir middleware.',
            Settings::current()->flag('replace_rate_limiter') => 'Use weir:denied and --label.',
            default => 'Switch replace_rate_limiter on in config/weir.php, and use weir:denied and --label.',
        };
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
