<?php

declare(strict_types=1);

namespace Weir\Bench;

use Illuminate\Foundation\Application;
use RuntimeException;
use Weir\Laravel\Store\Prefix;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Site;

/** What a limit adds to a whole Laravel request, which boots the application first. All contenders use one Redis. */
final class LaravelRequests
{
    private const NONE = 'no limit, without the package';
    private const REDIS_VARIANT = "throttle's Redis variant";
    private const TIMED_REQUESTS = 20;

    private const PROVIDER = '<?php namespace App;
        use Illuminate\{Cache\RateLimiting\Limit, Support\Facades\RateLimiter, Support\Facades\Route};
        class AppServiceProvider extends \Illuminate\Foundation\Support\Providers\RouteServiceProvider {
            function boot() {
                RateLimiter::for("own", fn ($request) => \Weir\Laravel\Limit::perMinute($request->integer("size"))->byIp());
                RateLimiter::for("one", fn ($request) => Limit::perMinute($request->integer("size"))->by($request->ip()));
                RateLimiter::for("three", fn ($request) => [
                    Limit::perMinute($request->integer("size"))->by("minute:{$request->ip()}"),
                    Limit::perHour(1000)->by("hour:{$request->ip()}"),
                    Limit::perDay(10000)->by("day:{$request->ip()}"),
                ]);
                $this->routes(fn () => Route::middleware("api")->group(base_path("routes/api.php")));
            }
        }';

    private const ROUTES = '<?php use Illuminate\{Routing\Middleware\ThrottleRequestsWithRedis, Support\Facades\Route};
        Route::get("open", App\Hello::class);
        Route::get("attempt", App\Attempt::class);
        foreach (["own", "one", "three"] as $name) {
            Route::get("throttle/$name", App\Hello::class)->middleware("throttle:$name");
            Route::get("redis/$name", App\Hello::class)->middleware(ThrottleRequestsWithRedis::class . ":$name");
        }';

    private const ATTEMPT = '<?php namespace App; use Illuminate\Support\Facades\RateLimiter;
        class Attempt {
            function __invoke() { return RateLimiter::attempt(request()->ip(), 60, (new Hello())->__invoke(...)) ?: abort(429); }
        }';

    public readonly LaravelApp $plain;
    public readonly LaravelApp $withWeir;
    private readonly Redis $redis;

    public function __construct()
    {
        $this->redis = new Redis();
        $file = static fn(array $settings): string => '<?php return ' . var_export($settings, return: true) . ';';
        $connection = ['host' => '127.0.0.1', 'port' => $this->redis->port, 'persistent' => true];
        $files = [
            'app/AppServiceProvider.php' => self::PROVIDER,
            'app/Attempt.php' => self::ATTEMPT,
            'routes/api.php' => self::ROUTES,
            'config/cache.php' => $file([
                'default' => 'redis',
                // The Redis variant has the same keys as `throttle`.
                'prefix' => 'cache',
                'stores' => ['redis' => ['driver' => 'redis', 'connection' => 'default']],
            ]),
            'config/database.php' => $file(['redis' => ['client' => 'phpredis', 'default' => $connection]]),
        ];
        // As `weir:install --fresh` leaves it, but patient, so that Callgrind's pace causes no outage.
        $weir = $file([
            'replace_throttle' => true,
            'replace_rate_limiter' => true,
            'prefix' => Prefix::INSTALLED . 'bench:',
            'timeout_seconds' => 30,
            'connect_timeout_seconds' => 30,
        ]);
        $this->plain = ProductionApp::make($files, hasPackage: false);
        $this->withWeir = ProductionApp::make($files + ['config/weir.php' => $weir], hasPackage: true);
    }

    public static function run(Report $report): void
    {
        $bench = new self();
        $title = sprintf('A whole Laravel %d request', Application::VERSION);
        $instructions = new Instructions();
        $site = $bench->site();
        $count = static fn(array $case): int => $instructions->of(
            "{$case['app']->folder}/public/index.php",
            $case['uri'],
            $case['status'],
            $case['status'] === 429 ? '203.0.113.1' : null,
        );

        $tables = $bench->tables();
        $open = array_shift($tables);
        $counts = array_map($count, $open);
        $report->table("{$title} with no limit", 'instructions', Sample::once($counts), self::NONE);
        foreach ($tables as $name => $cases) {
            $peer = isset($cases[self::REDIS_VARIANT]) ? self::REDIS_VARIANT : array_key_last($cases);
            $added = array_map(static fn(array $case): int => $count($case) - $counts[self::NONE], $cases);
            $report->table("{$title}, {$name}", 'instructions added', Sample::once($added), $peer);

            $timed = array_map(static fn(array $case) => static fn(): float => $bench->time($site, ...$case), [
                ...$cases,
                ...($name === array_key_first($tables) ? $open : []),
            ]);
            $report->table("{$title} through PHP-FPM, {$name}", 'µs a request', Sample::race($timed, rounds: 9), $peer);
        }
    }

    /** @return array<string, array<string, array{app: LaravelApp, uri: string, status: int}>> */
    public function tables(): array
    {
        $case = static fn(LaravelApp $app, string $uri, int $status = 200): array => compact('app', 'uri', 'status');
        $limited = fn(string $limiter, int $size, int $status): array => [
            'throttle on Weir' => $case($this->withWeir, "/throttle/{$limiter}?size={$size}", $status),
            ...(
                $limiter === 'one'
                    ? ["throttle with Weir's Limit" => $case($this->withWeir, "/throttle/own?size={$size}", $status)]
                    : []
            ),
            self::REDIS_VARIANT => $case($this->plain, "/redis/{$limiter}?size={$size}", $status),
            'throttle' => $case($this->plain, "/throttle/{$limiter}?size={$size}", $status),
        ];

        return [
            'no limit' => [
                'no limit, with the package' => $case($this->withWeir, '/open'),
                self::NONE => $case($this->plain, '/open'),
            ],
            'one limit, admitted' => $limited('one', 60, 200),
            'three limits, admitted' => $limited('three', 60, 200),
            'one limit, denied' => $limited('one', 1, 429),
            'three limits, denied' => $limited('three', 1, 429),
            'RateLimiter::attempt()' => [
                'the RateLimiter on Weir' => $case($this->withWeir, '/attempt'),
                "Laravel's RateLimiter" => $case($this->plain, '/attempt'),
            ],
        ];
    }

    /** Headers choose the application and the client's address. */
    private function site(): Site
    {
        $server = 'location / {
            fastcgi_pass fpm;
            fastcgi_param SCRIPT_FILENAME $http_x_app/public/index.php;
            fastcgi_param REQUEST_METHOD GET;
            fastcgi_param REQUEST_URI $request_uri;
            fastcgi_param QUERY_STRING $query_string;
            fastcgi_param REMOTE_ADDR $http_x_client;
        }';

        return Site::onNginx($server, ['PATH' => dirname(PHP_BINARY) . ':' . getenv('PATH') . ':/usr/sbin'], 1, [
            'opcache.file_update_protection' => '0',
            'opcache.validate_timestamps' => '0',
        ]);
    }

    /** One request at a time. Each admitted one is from a new client, and the denied ones from one that is not. */
    private function time(Site $site, LaravelApp $app, string $uri, int $status): float
    {
        static $clients = 0;
        $curl = curl_init($site->url($uri));
        curl_setopt($curl, CURLOPT_RETURNTRANSFER, true);
        $send = static function (int $client) use ($curl, $app): int {
            $address = long2ip(ip2long('10.200.0.0') + $client);
            $headers = ['Accept: application/json', "X-App: {$app->folder}", "X-Client: {$address}"];
            curl_setopt($curl, CURLOPT_HTTPHEADER, $headers);
            curl_exec($curl);

            return curl_getinfo($curl, CURLINFO_RESPONSE_CODE);
        };
        $send(++$clients);
        $start = hrtime(true);
        for ($sent = 0; $sent < self::TIMED_REQUESTS; $sent++) {
            $answer = $send($status === 429 ? $clients : ++$clients);
            $answer === $status || throw new RuntimeException("{$uri} answered {$answer}:\n{$site->log()}");
        }

        return ((hrtime(true) - $start) / 1000) / self::TIMED_REQUESTS;
    }
}
