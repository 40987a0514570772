<?php

declare(strict_types=1);

namespace Weir\Laravel\Log;

use Illuminate\Auth\AuthManager;
use Illuminate\Container\Container;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Weir\Decision;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Limits\ClientAddress;

/**
 * Who was denied. A limit's key may be a secret, so it is never that.
 *
 * @internal
 */
final class Denied
{
    /** For `weir:top`. */
    public static function report(RateLimitExceeded|RateLimitWouldExceed $event): void
    {
        $label = self::client($event->request);
        // Every limiter on the RateLimiter's counts has that one name.
        $label .= $event->decision->name === ReplacedRateLimiter::NAME ? " on {$event->limiter}" : '';
        $event->decision->report($event instanceof RateLimitWouldExceed ? "{$label} (shadow)" : $label);
    }

    /** For a denial that has no event, and so no request of its own. */
    public static function reportCurrent(Decision $decision): void
    {
        $request = Container::getInstance()->make(Request::class);
        /** @var Route|null $route */
        $route = $request->route();
        $decision->report(self::client($route === null ? null : $request));
    }

    /** Only of one whom the request has authenticated already: a denied flood must not reach the database. */
    public static function userId(): mixed
    {
        $auth = Container::getInstance()->make(AuthManager::class);

        return $auth->hasResolvedGuards() && $auth->guard()->hasUser() ? $auth->guard()->id() : null;
    }

    private static function client(?Request $request): string
    {
        $user = $request === null ? null : self::userId();

        return match (true) {
            $request === null => 'no request',
            $user !== null => 'user ' . (string) $user,
            default => 'address ' . ClientAddress::key($request->ip()),
        };
    }
}
