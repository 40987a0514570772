<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Store;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** The artisan commands and the denial log, from processes other than the web workers. */
final class OperationsTest extends TestCase
{
    private static function json(LaravelApp $app, string $command, int $status = 0): array
    {
        [$actual, $output] = $app->artisan(...explode(' ', $command), ...['--json']);
        self::assertSame($status, $actual, $output);

        return json_decode(strstr($output, '{'), associative: true, flags: JSON_THROW_ON_ERROR);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testSupportFindsOutWhyThenUnblocksAndBlocks(string $store): void
    {
        $url = $store === 'redis' ? Redis::shared()->url() : Scratch::segment();
        $app = new LaravelApp(['WEIR_URL' => $url, 'WEIR_DENIAL_CACHE_SECONDS' => '600']);
        $get = static fn(string $token = 'free-token') => Http::send($app->url('/api/export?rows=1000'), [
            "Authorization: Bearer {$token}",
        ])->status;
        self::assertSame([200, 429, 429], [$get(), $get(), $get()]);

        $why = self::json($app, 'weir:inspect plan --user=1');
        self::assertSame([(new Store($url))->describe()['url'], false], [$why['store'], $why['allowed']]);
        self::assertSame(['plan/rate' => true, 'plan/rows' => false], array_column($why['limits'], 'allowed', 'name'));
        self::assertSame([1000, 0.0], [$why['limits'][1]['used'], (float) $why['limits'][1]['locked_out_for']]);
        self::assertEqualsWithDelta(86_400, $why['limits'][1]['retry_after'], 100);

        self::json($app, 'weir:reset plan --user=1');
        self::assertTrue(self::json($app, 'weir:inspect plan --user=1 --input=rows=1000')['allowed']);
        self::assertSame(200, $get(), 'inspecting charged nothing');

        self::json($app, 'weir:block plan --user=2 --seconds=500');
        self::assertSame([429, 200], [$get('pro-token'), $get('enterprise-token')]);
        $text = $app->mustRun('weir:inspect', 'plan', '--user=2');
        self::assertMatchesRegularExpression('~plan/rows \(86400 s\): 0 of 10000 used; locked out for \d min~', $text);
        self::assertStringContainsString('Unix user ' . posix_getpwuid(posix_geteuid())['name'], $text);
    }

    public function testEveryWayToNameAClientReachesItsCount(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Scratch::segment(), 'WEIR_REPLACE_THROTTLE' => 'true']);
        $app->boot(
            '
            Illuminate\Support\Facades\RateLimiter::for("mixed", fn () => [
                \Weir\Laravel\Limit::perMinute(9)->by(request()->header("X-Key")),
                \Weir\Laravel\Limit::perMinute(9)->byIp(),
                \Weir\Laravel\Limit::perMinute(9)->by("all")->named("everyone"),
            ]);
            Route::get("all", fn () => abort(401))->middleware(["throttle:60,1", "weir:mixed", "weir:login"]);',
        );
        Http::send($app->url('/api/all?email=a@example.com', 1), ['X-Key: k1']);
        Http::send($app->url('/api/all'), ['Authorization: Bearer pro-token']);

        $used = static fn(string $options) => array_column(
            self::json($app, "weir:inspect {$options}")['limits'],
            'used',
        );
        self::assertSame([[1], [0]], [$used('60,1 --ip=127.0.0.1'), $used('60,1 --ip=203.0.113.9')]);
        self::assertSame([[1], [0]], [$used('60,1 --user=2'), $used('60,1 --user=3')]);
        self::assertSame([1], $used('login --ip=127.0.0.1 --input=email=A@example.com'));
        self::assertSame([1, 2], $used('mixed --header=X-Key:k1'));

        $skipped = array_column(self::json($app, 'weir:block mixed --header=X-Key:k1')['limits'], 'skipped');
        self::assertSame([false, true, true], array_map(is_string(...), $skipped), 'one client is blocked, not all');
        self::assertSame([429, 401], array_map(static fn($key) => Http::send($app->url('/api/all'), [
            "X-Key: {$key}",
        ])->status, ['k1', 'k2']));
        self::assertArrayHasKey('error', self::json($app, 'weir:reset ip --user=1', status: 1));

        $wrong = [
            'inspect plna --user=1',
            'inspect plan --user=99',
            'block plan --user=1 --guard=admn',
            'block throttle:60,1 --ip=127.0.0.1',
            'inspect ip --ip=here',
            'reset ip',
            'block plan --user=1 --seconds=soon',
            'reset plan --user=1 --only=x',
        ];
        foreach ($wrong as $command) {
            self::assertArrayHasKey('error', self::json($app, "weir:{$command}", status: 2));
        }
    }

    public function testCommandsRefuseCountsThatTheRoutesDoNotUse(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url()]);
        $app->boot('Route::get("old", fn () => "")->middleware(["throttle:9,1", "weir:7,1,algorithm=token-bucket"]);');
        self::assertStringContainsString(
            'replace_throttle',
            self::json($app, 'weir:reset 9,1 --ip=::1', status: 2)['error'],
        );
        self::assertStringContainsString(
            '7,1,algorithm=token-bucket',
            self::json($app, 'weir:block 7,1 --ip=::1', status: 2)['error'],
        );
        self::assertSame(
            'reset, but nothing was in use',
            self::json($app, 'weir:reset 7,1,algorithm=token-bucket --ip=::1')['limits'][0]['result'],
        );
        $app->boot('Route::get("own", fn () => "")->middleware("throttle:ai");');
        self::assertTrue(self::json($app, 'weir:inspect ai --user=1')['allowed'], "Weir's limits run on Weir");
        self::assertArrayNotHasKey('allowed', self::json($app, 'weir:inspect ip --user=1', status: 1));
    }

    public function testCommandsDoNotActOnANewEmptySegment(): void
    {
        $app = new LaravelApp(['WEIR_URL' => $url = Scratch::segment()]);
        foreach (['inspect plan --user=1', 'reset plan --user=1', 'block plan --user=1'] as $command) {
            self::assertStringContainsString('sudo -u', self::json($app, "weir:{$command}", status: 1)['error']);
        }
        $app->mustRun('about');
        self::assertSame([], self::json($app, 'weir:status')['warnings']);
        self::assertFalse((new Store($url))->describe()['segmentExists']);
        (new Store($url))->ping();
        self::json($app, 'weir:reset plan --user=1', status: 1);
    }

    public function testStatusWarnsOfWhatWillHurt(): void
    {
        $redis = new Redis([Redis::SAVES]);
        $app = new LaravelApp(['WEIR_URL' => $redis->url()]);
        Http::send($app->url('/api/reports', 1));
        $status = self::json($app, 'weir:status');
        self::assertSame([1, [], false], [$status['stats']['admitted'], $status['warnings'], $status['host_only']]);
        $redis->call('CONFIG', 'SET', 'maxmemory', '100mb');
        $redis->call('CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru');
        self::assertStringContainsString('volatile-lru', $app->mustRun('weir:status'));
        $redis->kill();
        self::assertTrue(self::json($app, 'weir:status', status: 1)['stats']['breakerOpen']);
        $error = self::json($app, 'weir:inspect plan --user=1', status: 1)['error'];
        self::assertStringContainsString('Connection refused', $error);
        self::json($app, 'weir:reset plan --user=1', status: 1);

        $app->environment = ['WEIR_URL' => $url = Scratch::segment(), 'WEIR_PREFIX' => 'shop:'] + $app->environment;
        ini_set('weir.local_size', '64K');
        $limiter = new \Weir\FixedWindowLimiter($store = new Store($url, 'shop:'), 1, 600, aligned: false);
        for ($key = 0; $key < 1000 && $store->stats()['bytesUsed'] < (0.85 * $store->stats()['bytesTotal']); $key++) {
            $limiter->allow($key);
        }
        ini_restore('weir.local_size');
        file_put_contents(($settings = Scratch::folder()) . '/zz.ini', 'weir.local_size=64K');
        $app->environment['PHP_INI_SCAN_DIR'] = getenv('PHP_INI_SCAN_DIR') . ":{$settings}";
        self::assertMatchesRegularExpression('/nearly full/', implode(
            ' ',
            self::json($app, 'weir:status')['warnings'],
        ));
    }

    public function testUnblockingKeepsWhatWasUsed(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url(), 'WEIR_DENIAL_CACHE_SECONDS' => '600']);
        $get = static fn() => Http::send(
            $app->url('/api/export?rows=400', 1),
            ['Authorization: Bearer free-token'],
        )->status;
        $get();
        self::json($app, 'weir:block plan --user=1');
        self::assertSame(429, $get());
        self::assertSame(
            ['unblocked', 'unblocked'],
            array_column(self::json($app, 'weir:unblock plan --user=1')['limits'], 'result'),
        );
        self::assertSame([200, 429], [$get(), $get()]);
        self::assertMatchesRegularExpression('~tokens \(60 s\): unblocked.*quota \(month\): unblocked.*streams \(concurrent\): unblocked~s', $app->mustRun(
            'weir:unblock',
            'ai',
            '--user=1',
        ));
    }

    public function testTopStatusAndTheLogShowWhoIsDeniedAndWhoWouldBe(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Scratch::segment(), 'WEIR_LOG_CHANNEL' => 'denials']);
        $app->boot('Illuminate\Support\Facades\RateLimiter::for("keyed", fn ($request) => [
                \Weir\Laravel\Limit::perMinute(4)->by($request->header("X-Key"))->named("real"),
                \Weir\Laravel\Limit::perMinute(1)->by($request->header("X-Key"))->named("trial")->shadow(),
            ]);
            Route::get("keyed", fn () => "")->middleware("weir:keyed");');
        $send = static fn(int $times, string $path, string $header) => Http::tally(array_map(
            static fn() => Http::send($app->url($path, 2), [$header]),
            range(1, $times),
        ));
        $send(7, '/api/export?rows=2000', 'Authorization: Bearer free-token');
        self::assertSame([200 => 4], $send(4, '/api/keyed', 'X-Key: secret-1'));

        self::assertSame(
            [
                ['name' => 'plan/rows', 'label' => 'user 1', 'denied' => 7],
                ['name' => 'keyed/trial', 'label' => 'address 127.0.0.1 (shadow)', 'denied' => 3],
            ],
            self::json($app, 'weir:top')['top'],
        );
        self::assertCount(1, self::json($app, 'weir:top --count=1')['top']);
        self::json($app, 'weir:top --count=all', status: 2);
        self::assertMatchesRegularExpression('~^7 +plan/rows +user 1$~m', $app->mustRun('weir:top'));
        self::assertStringContainsString(
            'Limit keyed/trial: 1 admitted, 0 denied, 3 would be denied',
            $app->mustRun('weir:status'),
        );

        $log = file_get_contents("{$app->folder}/storage/logs/denials.log");
        self::assertSame(3, preg_match_all('~would be exceeded.*"keyed/trial".*"shadow":true~', $log));
        self::assertStringNotContainsString('secret-1', $log);

        $metrics = (new Store($app->environment['WEIR_URL'], self::json($app, 'weir:status')['prefix']))->metrics();
        self::assertStringContainsString("\nweir_denied_total 7\n", $metrics);
        self::assertStringContainsString(
            'weir_limit_calls_total{limit="keyed/trial",outcome="would_deny"} 3',
            $metrics,
        );
    }

    public function testAJobsLimiterIsReachedThroughAJobOrRefused(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url()]);
        $app->write('app/Sync.php', '<?php namespace App; class Sync {
            use \Illuminate\Queue\InteractsWithQueue;
            public $shop;
            public function __construct(public User $user, $shop) { $this->shop = $shop; }
        }');
        $app->boot('use Illuminate\Support\Facades\RateLimiter;
            RateLimiter::for("typed", fn (App\Sync $sync) => \Weir\Laravel\Limit::perHour(9)->by($sync->user->id));
            RateLimiter::for("loose", fn ($job) => \Weir\Laravel\Limit::perHour(9)->by($job->shop));
            Route::get("work", function () {
                foreach (["typed", "loose", "loose"] as $limiter) {
                    (new \Weir\Laravel\Jobs\RateLimited($limiter))->handle(new App\Sync(User::find(2), 7), fn () => null);
                }
            });');
        self::assertSame(200, Http::send($app->url('/api/work', 1))->status);

        $used = static fn(string $options) => self::json($app, "weir:inspect {$options}")['limits'][0]['used'];
        self::assertSame([1, 0], [
            $used('typed --job=App\Sync --input=user=2'),
            $used('typed --job=App\Sync --input=user=1'),
        ]);
        self::assertSame(2, $used('loose --job=App\Sync --input=shop=7'));
        self::json($app, 'weir:reset loose --job=App\Sync --input=shop=7');
        self::assertSame(0, $used('loose --job=App\Sync --input=shop=7'));
        foreach (['typed --user=2', 'loose --user=2'] as $options) {
            self::assertStringContainsString('--job', self::json($app, "weir:inspect {$options}", status: 2)['error']);
        }
        self::assertStringContainsString(
            '$shop',
            self::json($app, 'weir:inspect loose --job=App\Sync', status: 1)['error'],
        );
    }

    public function testALimiterThatTakesAModelIsReachedThroughIt(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url()]);
        $app->boot(
            'Illuminate\Support\Facades\RateLimiter::for("renders", fn (User $user) => \Weir\Laravel\Limit::perMonth(9)->by($user->id));
            Route::get("work", fn () => \Weir\Laravel\Facades\Weir::charge("renders", 4, User::find(2)));',
        );
        self::assertSame(200, Http::send($app->url('/api/work', 1))->status);

        $used = static fn(string $options) => self::json($app, "weir:inspect renders {$options}")['limits'][0]['used'];
        self::assertSame([4, 4, 0], array_map($used, ['--user=2', '--job=App\User --input=id=2', '--user=1']));
        self::json($app, 'weir:reset renders --user=2 --force');
        self::assertSame(0, $used('--user=2'));
    }

    public function testARoutesWrongOptionFailsOnlyItsOwnLimitersCommands(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url()]);
        $app->boot('Route::get("typo", fn () => "")->middleware("weir:9,1,cots=2");');
        self::assertTrue(self::json($app, 'weir:inspect plan --user=1')['allowed']);
        self::assertStringContainsString('[cots]', self::json($app, 'weir:inspect 9,1 --ip=::1', status: 2)['error']);
        self::assertStringContainsString('weir:9,1,cots=2', self::json($app, 'weir:status')['warnings'][0]);
    }

    #[TestWith([16, 1, true])]
    #[TestWith([16, 0, false])]
    #[TestWith([1, 0, true])]
    public function testStatusWarnsOfADatabaseThatCacheClearEmpties(int $databases, int $weirs, bool $warns): void
    {
        $redis = new Redis(["databases {$databases}"]);
        $app = new LaravelApp(['WEIR_URL' => "unix://{$redis->socket}?db={$weirs}"]);
        $app->boot("config([
            'cache.default' => 'redis',
            'cache.stores.redis' => ['driver' => 'redis', 'connection' => 'cache'],
            'database.redis' => ['cache' => ['host' => '127.0.0.1', 'port' => {$redis->port}, 'database' => 1]],
        ]);");
        self::assertSame($warns, str_contains($app->mustRun('weir:status'), 'cache:clear'));
    }

    #[TestWith(['local', 200])]
    #[TestWith(['throw', 500])]
    public function testAWrongSettingReachesTheApplicationsLogAndFailsStatus(string $policy, int $status): void
    {
        $redis = new Redis(password: 'right');
        $app = new LaravelApp([
            'WEIR_URL' => $redis->url(),
            'WEIR_PASSWORD' => 'mistaken',
            'WEIR_ON_FAILURE' => $policy,
        ]);
        $responses = array_map(
            static fn() => Http::send($app->url('/api/reports', 2), ['Authorization: Bearer pro-token']),
            range(1, 4),
        );
        self::assertSame([$status => 4], Http::tally($responses));

        $log = file_get_contents("{$app->folder}/storage/logs/app.log");
        self::assertSame(1, preg_match_all('/ERROR: Weir: .*password/i', $log), $log);
        self::assertStringNotContainsString('mistaken', $log);
        self::json($app, 'weir:status', status: 1);
    }

    public function testAnOutageReachesTheApplicationsLogOnce(): void
    {
        $redis = new Redis();
        $redis->kill();
        $app = new LaravelApp(['WEIR_URL' => $redis->url(), 'WEIR_PASSWORD' => 'hunter2']);
        $get = static fn() => Http::send($app->url('/api/reports', 2), ['Authorization: Bearer pro-token']);
        self::assertSame([200 => 4], Http::tally(array_map($get, range(1, 4))));

        $log = file_get_contents("{$app->folder}/storage/logs/app.log");
        self::assertSame(1, preg_match_all("/ERROR: Weir: .*:{$redis->port}.* could not answer/", $log), $log);
        self::assertStringNotContainsString('hunter2', $log);
    }

    #[TestWith(['algorithm'])]
    #[TestWith(['log_channel'])]
    #[TestWith(['log_lines_per_minute'])]
    public function testStatusFailsForAWrongSetting(string $key): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url(), 'WEIR_' . strtoupper($key) => 'leaky']);
        self::assertStringContainsString("weir.{$key}", self::json($app, 'weir:status', status: 2)['error']);
    }

    public function testStatusShowsSharedMemoryThatCannotBeUsed(): void
    {
        $settings = Scratch::folder();
        file_put_contents("{$settings}/zz.ini", "weir.local_directory={$settings}/zz.ini/none");
        $app = new LaravelApp([
            'WEIR_URL' => Redis::shared()->url(),
            'PHP_INI_SCAN_DIR' => getenv('PHP_INI_SCAN_DIR') . ":{$settings}",
        ]);
        self::assertStringContainsString('zz.ini/none', self::json($app, 'weir:status')['warnings'][0]);
        $app->environment['WEIR_URL'] = 'local://';
        self::assertStringContainsString('zz.ini/none', self::json($app, 'weir:status', status: 1)['error']);
    }

    public function testTheDenialLogTellsClientsApartAndCannotFillTheDisk(): void
    {
        $app = new LaravelApp([
            'WEIR_URL' => Scratch::segment(),
            'WEIR_LOG_CHANNEL' => 'denials',
            'WEIR_LOG_LINES_PER_MINUTE' => '12',
        ]);
        $app->boot('Request::setTrustedProxies(["127.0.0.1"], Request::HEADER_X_FORWARDED_FOR);
            Route::get("closed/{token}", fn () => "")->middleware("weir:0,1");');
        $send = static fn(string $path, string $address) => Http::send($app->url($path, 2), [
            'Authorization: Bearer free-token',
            "X-Forwarded-For: {$address}",
        ]);
        $lines = static fn() => array_map(static fn($line) => json_decode(
            strstr($line, '{'),
            associative: true,
        ), file("{$app->folder}/storage/logs/denials.log"));

        array_map(static fn() => $send('/api/export?rows=2000', '203.0.113.5'), range(1, 20));
        self::assertCount(5, $lines());
        self::assertSame(
            [
                'limiter' => 'plan',
                'limit' => 'plan/rows',
                'retry_after' => null,
                'route' => 'api/export',
                'user_id' => 1,
                'address' => '203.0.113.5',
                'proxy' => '127.0.0.1',
            ],
            array_slice($lines()[0], 0, 7),
        );
        array_map(static fn($host) => Http::send($app->url('/api/closed/free-token'), [
            "X-Forwarded-For: 198.51.100.{$host}",
        ]), range(1, 20));
        self::assertCount(12, $lines());
        self::assertStringNotContainsString('free-token', json_encode($lines()));
    }
}
