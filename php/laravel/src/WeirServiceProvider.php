<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Console\Application as Artisan;
use Illuminate\Contracts\Console\Kernel as ConsoleKernel;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Http\Kernel as HttpKernel;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Console\AboutCommand;
use Illuminate\Foundation\Exceptions\Handler;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Routing\Router;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\ServiceProvider;
use Weir\Laravel\Cache\GuardedRateLimiter;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Console\About;
use Weir\Laravel\Console\ClientCommand;
use Weir\Laravel\Console\Install;
use Weir\Laravel\Console\StoreCommand;
use Weir\Laravel\Http\UnreplacedThrottle;
use Weir\Laravel\Limits\Boundaries;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Middleware\RateLimitEarly;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Store\Setup;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\Store;
use Weir\StoreException;

use function extension_loaded;
use function in_array;
use function is_bool;

use const PHP_SAPI;

/**
 * Every request pays for what is done here, with or without a limit, so it only binds. It uses `extend` where it can,
 * as a `resolving` callback slows all that the container makes.
 */
final class WeirServiceProvider extends ServiceProvider
{
    /** @internal The attribute that a request has once it belongs to a unit of work. */
    public const UNIT = 'weir';

    private const CONFIG = __DIR__ . '/../config/weir.php';
    /** A cached configuration has this key, and looking for it is much quicker than asking Laravel. */
    private const HAS_DEFAULTS = 'weir-has-defaults';
    /** These boot the application anew for each request. */
    private const ONE_REQUEST_SAPIS = ['fpm-fcgi', 'cgi-fcgi', 'apache2handler', 'litespeed', 'cli-server'];

    public function register(): void
    {
        /** @var Application $app */
        $app = $this->app;
        $config = Internals::config();
        if (!isset($config[self::HAS_DEFAULTS])) {
            $this->mergeConfigFrom(self::CONFIG, 'weir');
            config([self::HAS_DEFAULTS => true]);
            $config = Internals::config();
        }
        // Made now, before any provider boots and picks a tenant.
        $stores = new Stores($config);
        Internals::keep(Stores::class, $stores);
        $stores->binding = static fn(): Store => $stores->store(mayBeBound: false);
        Internals::bindLightly(Store::class, $stores->binding, isShared: false);

        $request = in_array(PHP_SAPI, self::ONE_REQUEST_SAPIS, strict: true) ? Internals::made('request') : null;
        if ($request instanceof Request) {
            self::followWhenNested($app, $request);
        } else {
            $app->singleton(Testing\TestControls::class);
            Boundaries::follow(null);
        }
        if ($request === null && $app->runningInConsole()) {
            $stores->isInTest = $app->runningUnitTests();
            $app->booted(Setup::prepare(...));
            $this->publishes([self::CONFIG => $app->configPath('weir.php')], 'weir-config');
            self::addCommands();
        } else {
            $app->extend(ConsoleKernel::class, static fn(object $it): object => tap($it, self::addCommands(...)));
        }
        if (!extension_loaded('weir')) {
            $app->register(StandInServiceProvider::class);
        }
        // Laravel would call a `boot` method through reflection.
        $app->isBooted() ? self::joinLaravel($app) : $app->booting(self::joinLaravel(...));
    }

    /** An application that serves one request has one unit of work, until that runs a job or a sub-request. */
    private static function followWhenNested(Application $app, Request $request): void
    {
        $request->attributes->set(self::UNIT, true);
        $app->extend('queue', static function (object $queue) use ($request): object {
            Boundaries::follow($request);

            return $queue;
        });
        Internals::whenRebound('request', static function (Application $_, mixed $latest) use ($request): void {
            if ($latest !== $request) {
                Boundaries::follow($request);
            }
        });
    }

    private static function addCommands(): void
    {
        Artisan::starting(static function (Artisan $artisan): void {
            $artisan->resolveCommands([new Install(), ...StoreCommand::all(), ...ClientCommand::all()]);
        });
        AboutCommand::add('Weir', About::class);
    }

    /** Most applications give a boolean, which needs no class to read it. */
    private static function isOn(string $setting): bool
    {
        $value = Internals::config()['weir'][$setting] ?? false;

        return is_bool($value) ? $value : Settings::current()->flag($setting);
    }

    /** Once all providers have registered, and so have made their settings and their own bindings. */
    private static function joinLaravel(Application $app): void
    {
        /** @var Router $router */
        $router = Internals::service('router');
        $router->aliasMiddleware('weir', RateLimit::class);
        $router->aliasMiddleware('weir.early', RateLimitEarly::class);
        // Without a place in the priority list, `auth` would be sorted ahead of `weir.early`.
        $sortEarly = static fn(object $kernel): mixed => Internals::sortFirst($kernel, $router, RateLimitEarly::class);
        $kernel = Internals::made(HttpKernel::class);
        $kernel === null ? $app->afterResolving(HttpKernel::class, $sortEarly) : $sortEarly($kernel);

        $app->extend(ExceptionHandler::class, static function (object $handler): object {
            if ($handler instanceof Handler) {
                $handler->reportable(static fn(StoreException $_): mixed => FailureLog::write());
            }

            return $handler;
        });

        $hasStandIn = !extension_loaded('weir') && StandInServiceProvider::applies();
        $replacesThrottle = self::isOn('replace_throttle');
        if ($hasStandIn && !$replacesThrottle) {
            return;
        }
        foreach ([ThrottleRequests::class, ThrottleRequestsWithRedis::class] as $class) {
            $make = static fn(): object => $replacesThrottle
                ? RateLimit::replacing($class)
                : new UnreplacedThrottle($class);
            Internals::bindLightly($class, $make, isShared: true);
        }
        if (!$hasStandIn) {
            $isReplaced = self::isOn('replace_rate_limiter');
            $app->extend(RateLimiter::class, static fn(RateLimiter $laravel): RateLimiter => match (true) {
                $isReplaced => new ReplacedRateLimiter($laravel),
                $laravel::class === RateLimiter::class => new GuardedRateLimiter($laravel),
                default => $laravel,
            });
            Facade::clearResolvedInstance(RateLimiter::class);
        }
    }
}
