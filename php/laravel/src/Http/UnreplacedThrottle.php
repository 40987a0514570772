<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Throwable;
use Weir\Internal\Part;
use Weir\Laravel\Limit;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\Middleware\RateLimit;

/**
 * `throttle` where it is not replaced. A limiter's Weir Limits run on Weir, and everything else on Laravel's own.
 *
 * @internal
 */
final class UnreplacedThrottle extends ThrottleRequests
{
    /** @param class-string<ThrottleRequests> $laravel Which of Laravel's two it stands for. */
    public function __construct(
        private readonly string $laravel,
    ) {}

    /**
     * @param Request $request
     * @param string|int|float ...$arguments
     * @return mixed
     * @mago-expect analysis:incompatible-parameter-count
     */
    public function handle(mixed $request, Closure $next, mixed ...$arguments): mixed
    {
        $name = count($arguments) === 1 ? reset($arguments) : null;
        $callback = is_string($name) ? Definition::callbackOf($name) : null;
        if ($callback === null || !is_string($name)) {
            return app()->build($this->laravel)->handle($request, $next, ...$arguments);
        }
        $given = $callback($request);
        $limits = is_iterable($given) ? iterator_to_array($given, false) : [$given];
        $own = array_filter($limits, static fn(mixed $limit): bool => $limit instanceof Limit);
        if ($own === []) {
            return $this->onLaravel($request, $next, $name, $callback, $given);
        }

        $rest = array_values(array_diff_key($limits, $own));
        $definition = new Definition([$name], $this->laravel);
        $onLaravel = function (Request $request) use ($next, $definition, $callback, $rest): mixed {
            try {
                return $this->onLaravel($request, $next, $definition->label, $callback, $rest);
            } catch (Throwable $denial) {
                // What the route itself throws has been made into a response by now.
                $latest = UnitOfWork::current()->outcomes()[0] ?? null;
                if ($latest !== null && $latest->definition === $definition) {
                    $latest->decision->refund();
                }

                throw $denial;
            }
        };
        // All of them are named together, so that each has the name under which the facade finds it.
        $parts = $definition->parts($limits, $request->ip(), $request->ip());
        $parts = array_filter($parts, static fn(Part $part): bool => $part->limit() instanceof Limit);

        return RateLimit::run($request, $rest === [] ? $next : $onLaravel, $definition, array_values($parts));
    }

    /** Laravel's middleware asks its RateLimiter for the limits, and the callback must not run a second time. */
    private function onLaravel(Request $request, Closure $next, string $name, Closure $callback, mixed $limits): mixed
    {
        $limiter = app(RateLimiter::class);
        $limiter->for($name, static function () use ($limiter, $name, $callback, $limits): mixed {
            $limiter->for($name, $callback);

            return $limits;
        });
        try {
            return app()->build($this->laravel)->handle($request, $next, $name);
        } finally {
            $limiter->for($name, $callback);
        }
    }
}
