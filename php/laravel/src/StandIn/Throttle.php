<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

use Closure;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Store\Stores;

/**
 * Runs a route's limiter on Laravel's own middleware.
 *
 * @internal
 */
final class Throttle extends ThrottleRequests
{
    private ?Definition $definition = null;

    public function pass(Request $request, Closure $next, Definition $definition): mixed
    {
        MissingExtension::warnOnce();
        $this->definition = $definition;

        return ($definition->options['isShadow'] ?? false) || app(Stores::class)->limitsAreOff
            ? $next($request)
            : $this->handle($request, $next, ...$definition->positional);
    }

    /** @param Request $request */
    protected function resolveRequestSignature(mixed $request): string
    {
        $client = $this->definition?->knowsUser === true ? parent::resolveRequestSignature($request) : $request->ip();

        // Unlike `throttle`'s, the numeric forms of `weir` count apart.
        return ($this->definition?->isThrottle === true ? '' : (string) $this->definition?->label) . (string) $client;
    }
}
