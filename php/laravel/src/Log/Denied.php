<?php

declare(strict_types=1);

namespace Weir\Laravel\Log;

use Illuminate\Auth\AuthManager;
use Illuminate\Container\Container;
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
        $user = $event->request === null ? null : self::userId();
        $label = match (true) {
            $event->request === null => 'no request',
            $user !== null => 'user ' . (string) $user,
            default => 'address ' . ClientAddress::key($event->request->ip()),
        };
        $event->decision->report($event instanceof RateLimitWouldExceed ? "{$label} (shadow)" : $label);
    }

    /** Only of one whom the request has authenticated already: a denied flood must not reach the database. */
    public static function userId(): mixed
    {
        $auth = Container::getInstance()->make(AuthManager::class);

        return $auth->hasResolvedGuards() && $auth->guard()->hasUser() ? $auth->guard()->id() : null;
    }
}
