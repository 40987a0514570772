<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Cache\RateLimiter;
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
use Weir\Laravel\Http\UnreplacedThrottle;
use Weir\Laravel\Limits\Boundaries;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Middleware\RateLimitEarly;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\StoreException;

use function extension_loaded;
use function in_array;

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
    private const COMMANDS = [
        Console\Install::class,
        Console\Status::class,
        Console\Denied::class,
        Console\Top::class,
        Console\Inspect::class,
        Console\Reset::class,
        Console\Block::class,
        Console\Unblock::class,
    ];

    public function register(): void
    {
        /** @var Application $app */
        $app = $this->app;
        $config = Settings::config();
        if (!isset($config[self::HAS_DEFAULTS])) {
            $this->mergeConfigFrom(self::CONFIG, 'weir');
            config([self::HAS_DEFAULTS => true]);
            $config = Settings::config();
        }
        // Made now, before any provider boots and picks a tenant.
        (new Stores($config))->bindIn($app);

        $request = in_array(PHP_SAPI, self::ONE_REQUEST_SAPIS, strict: true) ? Internals::made('request') : null;
        if ($request instanceof Request) {
            self::followWhenNested($app, $request);
        } else {
            $app->singleton(Testing\TestControls::class);
            Boundaries::follow(null);
        }
        if ($request === null && $app->runningInConsole()) {
            $this->publishes([self::CONFIG => $app->configPath('weir.php')], 'weir-config');
            $this->addCommands();
        } else {
            $app->extend(ConsoleKernel::class, fn(object $kernel): object => tap($kernel, $this->addCommands(...)));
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

    private function addCommands(): void
    {
        $this->commands(self::COMMANDS);
        AboutCommand::add('Weir', Console\About::class);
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

        $settings = Settings::current();
        $hasStandIn = !extension_loaded('weir') && StandInServiceProvider::applies();
        if ($settings->flag('replace_throttle')) {
            Internals::shareIf(ThrottleRequests::class, static fn(): object => RateLimit::replacing(Definition::THROTTLE));
            Internals::shareIf(ThrottleRequestsWithRedis::class, static fn(): object => RateLimit::replacing(Definition::REDIS_THROTTLE));
        } elseif (!$hasStandIn) {
            foreach ([ThrottleRequests::class, ThrottleRequestsWithRedis::class] as $class) {
                Internals::shareIf($class, static fn(): object => new UnreplacedThrottle($class));
            }
        }
        if (!$hasStandIn) {
            $isReplaced = $settings->flag('replace_rate_limiter');
            $app->extend(RateLimiter::class, static fn(RateLimiter $laravel): RateLimiter => match (true) {
                $isReplaced => new ReplacedRateLimiter($laravel),
                $laravel::class === RateLimiter::class => new GuardedRateLimiter($laravel),
                default => $laravel,
            });
            Facade::clearResolvedInstance(RateLimiter::class);
        }
    }
}
