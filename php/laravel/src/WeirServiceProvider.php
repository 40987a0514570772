<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Http\Kernel as HttpKernel;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Queue\Events\JobExceptionOccurred;
use Illuminate\Queue\Events\JobProcessed;
use Illuminate\Queue\Events\JobProcessing;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Routing\Router;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\ServiceProvider;
use WeakReference;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Fallback\FallbackServiceProvider;
use Weir\Laravel\Http\Gate;
use Weir\Laravel\Http\ReplacedRedisThrottle;
use Weir\Laravel\Http\ReplacedThrottle;
use Weir\Laravel\Limits\Admissions;
use Weir\Laravel\Limits\CheckFactory;
use Weir\Laravel\Limits\Resolver;
use Weir\Laravel\Limits\Scope;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Middleware\RateLimitEarly;
use Weir\Laravel\Store\CurrentStore;
use Weir\Laravel\Support\Settings;
use Weir\Laravel\Testing\TestControls;

final class WeirServiceProvider extends ServiceProvider
{
    private const CONFIG = __DIR__ . '/../config/weir.php';

    public function register(): void
    {
        $this->mergeConfigFrom(self::CONFIG, 'weir');
        $this->app->bind(Settings::class, static fn(): Settings => Settings::current());
        $this->app->register(StoreServiceProvider::class);
        if (!extension_loaded('weir')) {
            $this->app->register(FallbackServiceProvider::class);
        }
        // Spelled out, as under FPM each request makes them, and autowiring takes longer than a decision's PHP.
        $this->app->singleton(TestControls::class, static fn(Application $app): TestControls => new TestControls($app));
        $this->app->singleton(
            Resolver::class,
            static fn(Container $app): Resolver => new Resolver(
                new CheckFactory($app->make(CurrentStore::class), $app->make(TestControls::class), Settings::current()),
            ),
        );
        $this->app->bind(
            Gate::class,
            static fn(Container $app): Gate => new Gate($app->make(Resolver::class), Settings::current()),
        );
        $this->app->singleton(RateLimit::class);
        $this->app->singleton(RateLimitEarly::class);
    }

    public function boot(): void
    {
        [$router, $settings] = [$this->app->make(Router::class), Settings::current()];
        $router->aliasMiddleware('weir', RateLimit::class);
        $router->aliasMiddleware('weir.early', RateLimitEarly::class);
        $this->callAfterResolving(HttpKernel::class, static fn(Kernel $kernel): mixed => self::sortEarlyFirst(
            $kernel,
            $router,
        ));
        if ($settings->flag('replace_throttle')) {
            $this->app->singletonIf(ThrottleRequests::class, ReplacedThrottle::class);
            $this->app->singletonIf(ThrottleRequestsWithRedis::class, ReplacedRedisThrottle::class);
        }
        if ($settings->flag('replace_rate_limiter') && !FallbackServiceProvider::applies()) {
            $this->app->extend(RateLimiter::class, static fn(
                RateLimiter $laravel,
                Container $app,
            ): RateLimiter => $app->make(ReplacedRateLimiter::class, ['laravel' => $laravel]));
            Facade::clearResolvedInstance(RateLimiter::class);
        }
        $this->followScopes();

        if ($this->app->runningInConsole()) {
            $this->publishes([self::CONFIG => $this->app->configPath('weir.php')], 'weir-config');
        }
    }

    /** In closures, so that a request that has no use for Scope does not load it. */
    private function followScopes(): void
    {
        $events = $this->app->make(Dispatcher::class);
        $events->listen(JobProcessing::class, static fn(JobProcessing $event): mixed => Scope::startJob($event->job));
        $events->listen(
            [JobProcessed::class, JobExceptionOccurred::class],
            static fn(JobProcessed|JobExceptionOccurred $event): mixed => Scope::endJob($event->job),
        );
        // For slots that were taken without the middleware, which frees its own.
        $this->app->terminating(static function (Request $request): void {
            $admissions = Admissions::of($request);
            $admissions?->release();
            if ($admissions !== null && $admissions->outer !== null) {
                Scope::endOuter($admissions->outer);
            }
        });

        /** @var Application $app */
        $app = $this->app;
        // The router binds each request again, which must cost no more than this comparison.
        $main = WeakReference::create($app->bound('request') ? $app->make('request') : $this);
        $app->rebinding('request', static function (Container $_, object $request) use (&$main): void {
            $known = $main->get();
            if (
                $request !== $known
                && $request instanceof Request
                && !Scope::nest($request, $known instanceof Request ? $known : null)
            ) {
                $main = WeakReference::create($request);
            }
        });
    }

    /** Without a place in the priority list, `auth` would be sorted ahead of `weir.early`. */
    private static function sortEarlyFirst(Kernel $kernel, Router $router): void
    {
        /** @var array<string, array<mixed>> $groups */
        $groups = $router->getMiddlewareGroups();
        /** @var array<string, string> $aliases */
        $aliases = $router->getMiddleware();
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
