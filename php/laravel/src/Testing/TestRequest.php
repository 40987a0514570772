<?php

declare(strict_types=1);

namespace Weir\Laravel\Testing;

use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Contracts\Auth\Factory as Auth;
use Illuminate\Contracts\Session\Session;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Illuminate\Routing\Router;

/**
 * Gives a request that a test has made what a limiter would find on a real one.
 *
 * @internal
 */
final class TestRequest
{
    public static function routed(Request $request): Request
    {
        $routes = app(Router::class)->getRoutes();
        /** @var Route|null $route */
        $route = $request->route();
        $route ??= rescue(static fn(): Route => $routes->match($request), report: false);

        return $request->setRouteResolver(static fn(): mixed => $route);
    }

    /** The test's user and session, unless the request has its own. */
    public static function signedIn(Request $request, ?Authenticatable $user): Request
    {
        $own = $request->getUserResolver();
        $request->setUserResolver(
            static fn(?string $guard = null): mixed => $own($guard) ?? $user ?? app(Auth::class)->guard($guard)->user(),
        );
        if (!$request->hasSession() && app()->bound('session.store')) {
            $request->setLaravelSession(app(Session::class));
        }

        return $request;
    }
}
