<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Finding a client that is denied, and freeing it by its label. */
final class DeniedTest extends TestCase
{
    private const USES = 'use Illuminate\Support\Facades\RateLimiter; use Weir\Laravel\Limit; use Weir\Laravel\Facades\Weir;';

    /** A host that shares no memory with any other. */
    private static function host(string $routes, array $environment): LaravelApp
    {
        $settings = Scratch::folder();
        file_put_contents("{$settings}/zz.ini", "weir.local_size=2M\nweir.local_directory=" . Scratch::folder());
        $app = new LaravelApp(
            $environment
            + ['PHP_INI_SCAN_DIR' => getenv('PHP_INI_SCAN_DIR') . ":{$settings}", 'WEIR_TIMEOUT_SECONDS' => '10'],
        );
        $app->write('more.php', '<?php use Illuminate\Support\Facades\Route; ' . self::USES . $routes);
        $app->boot('require base_path("more.php");');

        return $app;
    }

    private static function listed(LaravelApp $app): array
    {
        $rows = json_decode($app->mustRun('weir:denied', '--json'), associative: true)['denied'];
        $state = static fn($row) => match (true) {
            $row['lockedOut'] => 'locked out',
            $row['retryAfter'] > 0 => 'denied',
            default => 'free',
        };
        $lines = array_map(static fn($row) => "{$row['label']}: {$row['name']}, {$state($row)}", $rows);
        sort($lines);

        return $lines;
    }

    private static function admits(LaravelApp $app, string $path): bool
    {
        return Http::send($app->url("/api/{$path}", 1), ['Authorization: Bearer pro-token'])->status === 200;
    }

    #[TestWith(['redis'])]
    #[TestWith(['cluster'])]
    #[TestWith(['local'])]
    public function testALockOutThroughOneHostIsListedOnAnotherAndLiftedForAll(string $store): void
    {
        $cluster = $store === 'cluster' ? new Cluster() : null;
        $environment = [
            'WEIR_URL' => match ($store) {
                'local' => 'local://',
                'redis' => Redis::shared()->url(),
                'cluster' => "redis+cluster://127.0.0.1:{$cluster->nodes[0]->port}",
            },
            'WEIR_PREFIX' => Scratch::name() . ':',
        ];
        $routes = 'RateLimiter::for("api", fn ($request) => Limit::perMinutes(9, 3)->by($request->user()->api_token)->lockout(900));
            Route::get("limited", fn () => "")->middleware(["auth", "weir:api"]);';
        $hosts = array_map(static fn() => self::host($routes, $environment), range(1, $store === 'local' ? 1 : 3));
        $hosts = array_pad($hosts, 3, $hosts[0]);
        $admits = static fn(LaravelApp $host) => self::admits($host, 'limited');
        self::assertSame([true, true, true, false], array_map($admits, array_fill(0, 4, $hosts[0])));
        self::assertSame([false, false, false], array_map($admits, $hosts));

        self::assertSame(['user 2: api#1, locked out'], self::listed($hosts[1]));
        $hosts[1]->mustRun('weir:reset', '--label=user 2', '--force');
        $store === 'local' || sleep(1);
        self::assertSame([true, true, true], array_map($admits, $hosts));
    }

    public function testLimitersThatNoMadeUpRequestReachesAreFreedByLabel(): void
    {
        $app = self::host(
            <<<'PHP'
                class OwnThrottle extends Illuminate\Routing\Middleware\ThrottleRequests {}
                Weir::labelUsing(fn ($request) => $request->filled('email') ? strtolower($request->input('email')) : null);
                RateLimiter::for('routed', fn ($request) => $request->routeIs('search')
                    ? Limit::perHour(1)->by($request->route('team'))
                    : Limit::none());
                Route::get('search/{team}', fn () => '')->name('search')->middleware('weir:routed');
                Route::get('subclass', fn () => '')->middleware(OwnThrottle::class . ':1,60');
                Route::get('sign-in', function () {
                    abort_if(RateLimiter::tooManyAttempts('sk-secret', 1), 429);
                    RateLimiter::hit('sk-secret', 3600);
                });
                PHP,
            [
                'WEIR_URL' => Redis::shared()->url(),
                'WEIR_REPLACE_RATE_LIMITER' => 'true',
                'WEIR_LOG_CHANNEL' => 'denials',
            ],
        );
        $paths = ['search/7', 'subclass', 'sign-in?email=Ada%1B[31m'];
        $admitted = static fn() => array_map(static fn($path) => self::admits($app, $path), $paths);
        self::assertSame([[true, true, true], [false, false, false]], [$admitted(), $admitted()]);
        self::assertSame(429, Http::send($app->url('/api/search/7?email[]=1'))->status);

        $login = "address 127.0.0.1 as ada\e[31m";
        self::assertSame(
            ["{$login}: RateLimiter, denied", 'address 127.0.0.1: routed#1, denied', 'user 2: RateLimiter, denied'],
            self::listed($app),
        );
        self::assertStringContainsString('as ada\x1b[31m', $app->mustRun('weir:denied', 'ADA'));
        self::assertStringContainsString('Nobody like that', $app->mustRun('weir:denied', 'bob'));
        self::assertStringContainsString('--label', $app->artisan('weir:reset', 'user 2')[1]);
        $log = file_get_contents("{$app->folder}/storage/logs/denials.log");
        self::assertSame([1, 0], [
            preg_match('~"limiter":"RateLimiter".*sign-in~', $log),
            substr_count($log, 'sk-secret'),
        ]);
        self::assertStringContainsString('would be denied', $app->mustRun(
            'weir:inspect',
            'routed',
            '--route=search',
            '--input=team=7',
        ));

        self::assertStringEndsWith(
            "find. Use weir:denied and --label.\n",
            $app->artisan('weir:reset', '1,60', '--user=2')[1],
        );
        foreach ([
            ['--label=user', '--force'],
            ['--label=user 2', '--only=x', '--force'],
        ] as $options) {
            self::assertSame(1, $app->artisan('weir:reset', ...$options)[0]);
        }
        self::assertSame([2, 2, 2], [
            $app->artisan('weir:reset', '--label=user 2')[0],
            $app->artisan('weir:reset')[0],
            $app->artisan('weir:reset', 'ip', '--label=x')[0],
        ]);
        self::assertSame([false, false, false], $admitted());
        foreach (['address 127.0.0.1', 'user 2', $login] as $label) {
            $app->mustRun('weir:reset', "--label={$label}", '--force');
        }
        self::assertSame([true, true, true], $admitted());
    }

    public function testAnyLabelIsFreedAsItIsShown(): void
    {
        $app = self::host('Weir::labelUsing(fn ($request) => $request->query("as"));
            RateLimiter::for("form", fn ($request) => Limit::perHour(1)->by($request->query("as")));
            Route::get("form", fn () => "")->middleware("weir:form");', [
            'WEIR_URL' => Redis::shared()->url(),
        ]);
        $names = ["a\nb", "é\xff", '\x41', 'ada ', "\u{202e}ada", str_repeat('é', 99)];
        $admitted = static fn() => array_map(static fn($name) => self::admits(
            $app,
            'form?as=' . urlencode($name),
        ), $names);
        self::assertSame([array_fill(0, 6, true), array_fill(0, 6, false)], [$admitted(), $admitted()]);
        preg_match_all('/address .*\S/', $app->mustRun('weir:denied'), $shown);
        foreach ($shown[0] as $label) {
            $app->mustRun('weir:reset', "--label={$label}", '--force');
        }
        self::assertSame(array_fill(0, 6, true), $admitted());
    }

    public function testABlockIsListedAtOnceUnlessTheListIsOff(): void
    {
        $app = self::host('', ['WEIR_URL' => Redis::shared()->url()]);
        self::assertStringContainsString('Nobody is listed', $app->mustRun('weir:denied'));
        $app->mustRun('weir:block', 'plan', '--user=1', '--only=rows', '--seconds=86400');
        $app->mustRun('weir:block', 'ip', '--ip=2001:db8::1');
        $app->mustRun('weir:unblock', '--label=address 2001:db8::/64', '--force');
        $app->environment['WEIR_LIST_DENIALS'] = 'false';
        $app->mustRun('weir:block', 'plan', '--user=2');
        $app->environment['WEIR_LIST_DENIALS'] = 'true';
        self::assertSame(['address 2001:db8::/64: ip#1, free', 'user 1: plan/rows, locked out'], self::listed($app));
    }
}
