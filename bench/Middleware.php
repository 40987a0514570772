<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Console\Kernel;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Bootstrap\LoadConfiguration;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;

/** What each middleware adds to an admitted request in a booted application, with all three on one Redis. */
final class Middleware
{
    private const LARAVEL = 'throttle';
    private const LARAVEL_REDIS = "throttle's Redis variant";

    public static function run(Report $report): void
    {
        $server = new Redis();
        $app = self::application($server);
        $app->make(RateLimiter::class)->for('one', static fn(Request $request): Limit => Limit::perMinute(Workload::LIMIT)->by($request->attributes->get(
            'client',
        )))->for('three', static fn(Request $request): array => [
            Limit::perMinute(Workload::LIMIT)->by('minute:' . $request->attributes->get('client')),
            Limit::perHour(1000)->by('hour:' . $request->attributes->get('client')),
            Limit::perDay(10_000)->by('day:' . $request->attributes->get('client')),
        ]);

        $classes = [
            'Weir' => RateLimit::class,
            self::LARAVEL_REDIS => ThrottleRequestsWithRedis::class,
            self::LARAVEL => ThrottleRequests::class,
        ];
        $speedUp = static fn(array $samples, string $peer): float => $samples[$peer]->against($samples['Weir']);
        $race = static fn(string $limiter): array => Workload::race(array_map(
            static fn(string $class): Closure => self::call($app->make($class), $limiter),
            $classes,
        ), clients: 3);

        $one = $race('one');
        $report->table('Laravel middleware, one limit', 'µs a request', $one, self::LARAVEL, chart: true);
        $report->atLeast('Middleware, one limit: times faster than throttle', $speedUp($one, self::LARAVEL), 4);
        $report->atLeast(
            'Middleware, one limit: times faster than its Redis variant',
            $speedUp($one, self::LARAVEL_REDIS),
            2,
        );
        $three = $race('three');
        $report->table('Laravel middleware, three limits', 'µs a request', $three, self::LARAVEL, chart: true);
        $report->atLeast('Middleware, three limits: times faster than throttle', $speedUp($three, self::LARAVEL), 8);
    }

    private static function call(object $middleware, string $limiter): Closure
    {
        [$request, $response] = [Request::create('/'), new Response()];
        $next = static function () use ($response): Response {
            $response->headers->remove('X-RateLimit-Remaining');

            return $response;
        };

        return static function (string $key) use ($middleware, $limiter, $request, $next): bool {
            $request->attributes->set('client', $key);

            return $middleware->handle($request, $next, $limiter)->headers->has('X-RateLimit-Remaining');
        };
    }

    private static function application(Redis $server): Application
    {
        $skeleton = new LaravelApp();
        require_once "{$skeleton->folder}/vendor/autoload.php";
        $app = require "{$skeleton->folder}/bootstrap/app.php";
        $app->afterBootstrapping(LoadConfiguration::class, static fn(Application $app) => $app['config']->set([
            'cache.default' => 'redis',
            'cache.stores.redis' => ['driver' => 'redis', 'connection' => 'default'],
            'database.redis' => [
                'client' => 'phpredis',
                'default' => ['host' => '127.0.0.1', 'port' => $server->port, 'persistent' => true],
            ],
            'weir.on_failure' => 'throw',
        ]));
        $app->make(Kernel::class)->bootstrap();
        restore_exception_handler();

        return $app;
    }
}
