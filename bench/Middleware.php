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
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Store\Prefix;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;

/** What each middleware adds to an admitted request in a booted application, with all three on one Redis. */
final class Middleware
{
    private const LARAVEL = 'throttle';
    private const LARAVEL_REDIS = "throttle's Redis variant";
    private const OWN = "one of Weir's limits";
    private const BARE = 'a bare SlidingWindowLimiter';

    public static function run(Report $report): void
    {
        $server = new Redis();
        $app = self::application($server);
        $client = static fn(Request $request): string => $request->attributes->get('client');
        $busy = static fn(Request $request): WeirLimit => WeirLimit::perMinute(Workload::BUSY_LIMIT)->by($client(
            $request,
        ));
        $limiters = [
            'one limit' => static fn(Request $request): Limit => Limit::perMinute(Workload::LIMIT)->by($client(
                $request,
            )),
            self::OWN => static fn(Request $request): Limit => WeirLimit::perMinute(Workload::LIMIT)->by($client(
                $request,
            )),
            'three limits' => static fn(Request $request): array => [
                Limit::perMinute(Workload::LIMIT)->by('minute:' . $client($request)),
                Limit::perHour(1000)->by('hour:' . $client($request)),
                Limit::perDay(10_000)->by('day:' . $client($request)),
            ],
            'busy' => $busy,
            'leased' => static fn(Request $request): WeirLimit => $busy($request)->lease(Workload::LEASE),
        ];
        // The peers get a RateLimiter that the package has not touched, and Laravel's own Limit in place of Weir's.
        $plain = new RateLimiter($app->make('cache.store'));
        $forPeers = [
            self::OWN => $limiters['one limit'],
            'busy' => static fn(Request $request): Limit => Limit::perMinute(Workload::BUSY_LIMIT)->by($client(
                $request,
            )),
        ];
        foreach ($limiters as $name => $limiter) {
            $app->make(RateLimiter::class)->for(self::nameOf($name), $limiter);
            $plain->for(self::nameOf($name), $forPeers[$name] ?? $limiter);
        }

        $calls = static fn(string $limiter): array => array_map(
            static fn(object $middleware): Closure => self::call($middleware, self::nameOf($limiter)),
            [
                'Weir' => new RateLimit(),
                self::LARAVEL_REDIS => new ThrottleRequestsWithRedis($plain, $app->make('redis')),
                self::LARAVEL => new ThrottleRequests($plain),
            ],
        );
        $title = sprintf("Laravel %d's middleware", Application::VERSION);
        $own = $calls(self::OWN);
        $report->table("{$title}, " . self::OWN, 'µs a request', Workload::race($own, clients: 2), self::LARAVEL_REDIS);
        self::timeInRedis($report, $server, $app->make(Store::class), $own['Weir']);
        foreach (['one limit', 'three limits'] as $limiter) {
            $report->table(
                "{$title}, {$limiter}",
                'µs a request',
                Workload::race($calls($limiter), clients: 2),
                self::LARAVEL,
            );
        }

        $timed = static fn(Closure $call, int $requests = 100): Closure => static fn(): float => Workload::timeBusy(
            $call,
            $requests,
        );
        $samples = Sample::race([
            'Weir, leased' => $timed($calls('leased')['Weir'], 5000),
            ...array_map($timed, $calls('busy')),
        ]);
        $report->table("{$title}, a busy key", 'µs a request', $samples, self::LARAVEL);
    }

    /** As short as an application's, since it is part of each key. */
    private static function nameOf(string $limiter): string
    {
        return hash('crc32', $limiter);
    }

    /** By Redis's own account. The bare limiter's keys are as long as the middleware's. */
    private static function timeInRedis(Report $report, Redis $server, Store $store, Closure $middleware): void
    {
        $bare = new SlidingWindowLimiter(
            $store,
            Workload::LIMIT,
            Workload::WINDOW,
            self::nameOf(self::BARE) . '#1',
            OnFailure::Throw,
        );
        $timed = static fn(Closure $call): Closure => static function () use ($server, $call): float {
            $server->call('CONFIG', 'RESETSTAT');
            Workload::time($call, Workload::keys(2));
            [$calls, $micros] = sscanf($server->info('cmdstat_evalsha', 'commandstats'), 'calls=%d,usec=%d');

            return $micros / $calls;
        };
        $samples = Sample::race([
            'Weir' => $timed($middleware),
            self::BARE => $timed(static fn(string $key): bool => $bare->attempt(md5($key))->allowed),
        ]);
        $report->table("Redis's time for " . self::OWN, 'µs a request', $samples, self::BARE);
    }

    private static function call(object $middleware, string $limiter): Closure
    {
        [$request, $response] = [Request::create('/'), new Response()];
        $next = static function () use ($response): Response {
            $response->headers->remove('X-RateLimit-Remaining');

            return $response;
        };

        $handle = static fn(Request $request): Response => $middleware->handle($request, $next, $limiter);
        // Weir's also needs its global middleware, which is terminated.
        $unit = $middleware instanceof RateLimit ? new UnitOfWork() : null;

        return static function (string $key) use ($unit, $request, $handle): bool {
            // As a new request, it has nothing that a middleware left on it.
            $request->attributes->replace(['client' => $key]);
            if ($unit !== null) {
                // As Octane's event does, or all of the requests would be one unit of work.
                (new UnitOfWork($request))->run();
            }
            $response = $unit === null ? $handle($request) : $unit->handle($request, $handle);
            $unit?->terminate($request);

            return $response->headers->has('X-RateLimit-Remaining');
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
            'weir.prefix' => Prefix::INSTALLED . 'bench:',
            'weir.on_failure' => 'throw',
            'weir.timeout_seconds' => 30,
        ]));
        $app->make(Kernel::class)->bootstrap();
        restore_exception_handler();

        return $app;
    }
}
