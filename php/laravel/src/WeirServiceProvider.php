<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Console\Kernel as ConsoleKernel;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Http\Kernel as HttpKernel;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Console\AboutCommand;
use Illuminate\Foundation\Exceptions\Handler;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Queue\Events\JobExceptionOccurred;
use Illuminate\Queue\Events\JobProcessed;
use Illuminate\Queue\Events\JobProcessing;
use Illuminate\Queue\Events\JobTimedOut;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Routing\Router;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\ServiceProvider;
use Illuminate\Support\Testing\Fakes\EventFake;
use Weir\Laravel\Cache\GuardedRateLimiter;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Http\ReplacedRedisThrottle;
use Weir\Laravel\Http\ReplacedThrottle;
use Weir\Laravel\Http\UnreplacedThrottle;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Middleware\RateLimitEarly;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Settings;
use Weir\StoreException;

final class WeirServiceProvider extends ServiceProvider
{
    private const CONFIG = __DIR__ . '/../config/weir.php';
    private const OCTANE = 'Laravel\Octane\Events\\';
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
        $this->mergeConfigFrom(self::CONFIG, 'weir');
        // Made now, before any provider boots and picks a tenant.
        (new Stores(Settings::config()))->bindIn(app());
        $this->app->singleton(RateLimit::class);
        $this->app->singleton(RateLimitEarly::class);
        $this->app->singleton(Log\Announcer::class);
        $this->app->singleton(Log\DenialLog::class);
        $this->app->singleton(Testing\TestControls::class);
        $this->followUnitsOfWork();
        if (!extension_loaded('weir')) {
            $this->app->register(StandInServiceProvider::class);
        }
    }

    public function boot(): void
    {
        $router = $this->app->make(Router::class);
        $router->aliasMiddleware('weir', RateLimit::class);
        $router->aliasMiddleware('weir.early', RateLimitEarly::class);
        $this->callAfterResolving(HttpKernel::class, static fn(Kernel $kernel): mixed => self::join($kernel, $router));
        $this->app->extend(ExceptionHandler::class, self::explainStoreFailures(...));
        $this->replaceLaravels(Settings::current());

        if ($this->app->runningInConsole()) {
            $this->publishes([self::CONFIG => $this->app->configPath('weir.php')], 'weir-config');
            $this->addCommands();
        } else {
            // For `Artisan::call()`. A request that makes none loads nothing of the console.
            $this->app->extend(ConsoleKernel::class, fn(object $kernel): object => tap(
                $kernel,
                $this->addCommands(...),
            ));
        }
    }

    private function addCommands(): void
    {
        $this->commands(self::COMMANDS);
        AboutCommand::add('Weir', Console\About::class);
    }

    private static function explainStoreFailures(object $handler): object
    {
        if ($handler instanceof Handler) {
            $handler->reportable(static fn(StoreException $_): mixed => FailureLog::write());
        }

        return $handler;
    }

    private function replaceLaravels(Settings $settings): void
    {
        $hasStandIn = !extension_loaded('weir') && StandInServiceProvider::applies();
        if ($settings->flag('replace_throttle')) {
            $this->app->singletonIf(ThrottleRequests::class, static fn(): object => new ReplacedThrottle());
            $this->app->singletonIf(
                ThrottleRequestsWithRedis::class,
                static fn(): object => new ReplacedRedisThrottle(),
            );
        } elseif (!$hasStandIn) {
            foreach ([ThrottleRequests::class, ThrottleRequestsWithRedis::class] as $class) {
                $this->app->bindIf(
                    $class,
                    static fn(Application $app): object => new UnreplacedThrottle($app->build($class)),
                );
            }
        }
        if (!$hasStandIn) {
            $isReplaced = $settings->flag('replace_rate_limiter');
            $this->app->extend(RateLimiter::class, static fn(RateLimiter $laravel): RateLimiter => match (true) {
                $isReplaced => new ReplacedRateLimiter($laravel),
                $laravel::class === RateLimiter::class => new GuardedRateLimiter($laravel),
                default => $laravel,
            });
            Facade::clearResolvedInstance(RateLimiter::class);
        }
    }

    /** Before any provider boots, so that these listeners come first. */
    private function followUnitsOfWork(): void
    {
        $this->app->singleton(
            UnitOfWork::class,
            static fn(Container $app): UnitOfWork => new UnitOfWork(
                $app->bound('request') ? $app->make(Request::class) : null,
            ),
        );
        // For slots that are taken after the middleware has been terminated, or where it is switched off.
        $this->app->terminating(static fn(): mixed => UnitOfWork::current()->releaseIfIdle());

        $events = $this->app->make(Dispatcher::class);
        $events->listen(JobProcessing::class, static function (JobProcessing $event): void {
            // A fake may swallow the event that ends it.
            if (!app(Dispatcher::class) instanceof EventFake) {
                UnitOfWork::beginJob($event->job);
            }
        });
        $events->listen(
            [JobProcessed::class, JobExceptionOccurred::class, JobTimedOut::class],
            static fn(JobProcessed|JobExceptionOccurred|JobTimedOut $event): mixed => UnitOfWork::endJob($event->job),
        );
        $events->listen([
            self::OCTANE . 'RequestReceived',
            self::OCTANE . 'TaskReceived',
            self::OCTANE . 'TickReceived',
        ], static function (object $event): void {
            /** @var object{request?: Request} $event */
            (new UnitOfWork($event->request ?? null))->run();
        });
        $events->listen([
            self::OCTANE . 'RequestTerminated',
            self::OCTANE . 'TaskTerminated',
            self::OCTANE . 'TickTerminated',
            self::OCTANE . 'WorkerErrorOccurred',
        ], static function (): void {
            UnitOfWork::current()->end();
        });
    }

    private static function join(Kernel $kernel, Router $router): void
    {
        $kernel->prependMiddleware(UnitOfWork::class);
        /** @var array<string, array<mixed>> $groups */
        $groups = $router->getMiddlewareGroups();
        /** @var array<string, string> $aliases */
        $aliases = $router->getMiddleware();
        // Without a place in the priority list, `auth` would be sorted ahead of `weir.early`.
        $kernel->prependToMiddlewarePriority(RateLimitEarly::class);
        // The kernel has just overwritten what other packages told the router.
        foreach ($groups as $name => $middleware) {
            $router->middlewareGroup($name, $middleware);
        }
        foreach ($aliases as $name => $class) {
            $router->aliasMiddleware($name, $class);
        }
    }
}
