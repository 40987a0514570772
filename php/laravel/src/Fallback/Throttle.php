<?php

declare(strict_types=1);

namespace Weir\Laravel\Fallback;

use Closure;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Testing\TestControls;

/**
 * Runs a route's limiter on Laravel's own middleware.
 *
 * @internal
 */
final class Throttle extends ThrottleRequests
{
    private ?Arguments $arguments = null;

    public function pass(Request $request, Closure $next, Arguments $arguments): mixed
    {
        MissingExtension::warnOnce();
        $this->arguments = $arguments;

        return $arguments->isShadow || app(TestControls::class)->limitsAreOff
            ? $next($request)
            : $this->handle($request, $next, ...$arguments->positional);
    }

    /** @param Request $request */
    protected function resolveRequestSignature(mixed $request): string
    {
        $client = $this->arguments?->knowsUser === true ? parent::resolveRequestSignature($request) : $request->ip();

        // Unlike `throttle`'s, the numeric forms of `weir` count apart.
        return (
            ($this->arguments?->caller->isThrottle() === true ? '' : (string) $this->arguments?->label)
            . (string) $client
        );
    }
}
