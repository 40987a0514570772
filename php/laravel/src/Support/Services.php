<?php

declare(strict_types=1);

namespace Weir\Laravel\Support;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Container\Container;
use Illuminate\Contracts\Config\Repository as Config;

/**
 * Laravel's services that each decision needs. They are looked up every time, as Octane and packages for tenants make
 * them anew. Reading what the container holds takes a tenth of the time of asking it.
 *
 * @internal
 */
final class Services
{
    private static ?Closure $read = null;

    public static function rateLimiter(): RateLimiter
    {
        /** @var RateLimiter */
        return self::get(RateLimiter::class);
    }

    public static function config(): Config
    {
        /** @var Config */
        return self::get('config');
    }

    private static function get(string $name): mixed
    {
        /** @var Closure(Container, string): mixed $read */
        $read =
            self::$read ??= Closure::bind(
                static fn(Container $app, string $name): mixed => $app->instances[$name] ?? $app->make($name),
                null,
                Container::class,
            );

        return $read(Container::getInstance(), $name);
    }
}
