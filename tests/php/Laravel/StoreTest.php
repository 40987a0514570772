<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Cache\RateLimiter as LaravelRateLimiter;
use Illuminate\Support\Arr;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Limit;
use Weir\Laravel\Store\Setup;
use Weir\Laravel\Store\Stores;
use Weir\OnFailure;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Sentinels;
use Weir\Tests\Support\TlsRedis;

final class StoreTest extends LaravelTestCase
{
    private const REDIS_CACHE = ['cache.stores.redis' => ['driver' => 'redis', 'connection' => 'cache']];
    private const CONNECTIONS = [
        'database.redis' => [
            'default' => [
                'url' => null,
                'host' => ' 127.0.0.1',
                'username' => null,
                'password' => '',
                'port' => '7001 ',
                'database' => '0',
            ],
            'cache' => ['host' => '::1', 'port' => 7002, 'database' => 1],
            'by-url' => ['url' => 'rediss://u:p@127.0.0.1:7003/4', 'host' => 'ignored', 'port' => 1, 'database' => 0],
            'by-host' => ['host' => 'tls://127.0.0.1', 'port' => 7004],
            'versioned' => ['host' => 'tlsv1.2://127.0.0.1', 'port' => 0],
            'clusters' => ['sharded' => [['host' => '127.0.0.1'], 'options' => ['cluster' => 'predis']]],
            'options' => ['parameters' => ['apart' => ['scheme' => 'tls']]],
            'apart' => ['host' => '127.0.0.1', 'port' => 7005],
            'socket' => ['host' => '/run/my redis.sock', 'port' => 0, 'database' => 2],
        ],
    ];

    public static function choices(): iterable
    {
        $database = ['cache.default' => 'db', 'cache.stores.db' => ['driver' => 'database', 'table' => 'cache']];
        yield 'the URL first' => [['weir.url' => ' Local://Shop ', 'weir.connection' => 'default'], 'local://shop'];
        yield 'then a connection' => [
            ['weir.url' => '', 'weir.connection' => 'default', 'cache.default' => 'redis'],
            'redis://127.0.0.1:7001/0',
        ];
        yield 'then the cache' => [['cache.default' => 'redis'], 'redis://[::1]:7002/1'];
        yield 'the limiter cache' => [['cache.limiter' => 'redis'], 'redis://[::1]:7002/1'];
        yield 'else this host' => [['weir.replace_throttle' => true], 'local://default'];
        yield 'for new routes, whatever the cache' => [$database, 'local://default'];
        yield 'a shared cache, once a store is named' => [
            $database + ['weir.replace_throttle' => true, 'weir.url' => 'local://'],
            'local://default',
        ];
        yield "a connection's URL" => [['weir.connection' => 'by-url'], 'rediss://127.0.0.1:7003/4'];
        yield 'a scheme in the host' => [['weir.connection' => 'by-host'], 'rediss://127.0.0.1:7004/0'];
        yield 'a TLS version as the scheme' => [['weir.connection' => 'versioned'], 'rediss://127.0.0.1:6379/0'];
        yield "a connection's own parameters" => [['weir.connection' => 'apart'], 'rediss://127.0.0.1:7005/0'];
        yield "Predis's sharding" => [['weir.connection' => 'sharded'], null, 'set WEIR_URL'];
        yield 'an empty limiter cache' => [['cache.limiter' => '', 'cache.default' => 'redis'], 'redis://[::1]:7002/1'];
        yield 'a socket' => [['weir.connection' => 'socket'], 'unix:///run/my redis.sock?db=2'];
        yield 'a shared cache, replaced' => [$database + ['weir.replace_throttle' => true], null, 'WEIR_URL=local://'];
        yield 'an unknown connection' => [['weir.connection' => 'cahce'], null, '[cahce]'];
        yield 'a wrong timeout' => [['weir.timeout_seconds' => '250ms'], null, 'weir.timeout_seconds'];
    }

    #[DataProvider('choices')]
    public function testTheStoreIsChosenInOrder(array $settings, ?string $url, string $refusal = ''): void
    {
        // Laravel's own limiter cache would be made when a limiter is defined, so these are set after booting.
        $this->deploy([]);
        config($settings + self::CONNECTIONS + self::REDIS_CACHE);
        if ($url === null) {
            $this->expectException(ConfigurationException::class);
            $this->expectExceptionMessage($refusal);
        }
        self::assertSame($url, $this->app->make(Store::class)->describe()['url']);
    }

    public static function connectionsBesideTheCache(): iterable
    {
        $at = static fn(int $database, int $port = 7001) => [
            'host' => '127.0.0.1',
            'port' => $port,
            'database' => $database,
        ];
        $both = ['database.redis' => ['default' => $at(0), 'cache' => $at(1)]];
        yield 'the same server' => [$both, [], '7001/0'];
        yield 'in other words' => [
            ['database.redis' => ['default' => ['url' => 'redis://127.0.0.1:7001/3'], 'cache' => $at(1)]],
            [],
            '7001/3',
        ];
        yield 'another server' => [['database.redis' => ['default' => $at(0, 7002), 'cache' => $at(1)]], [], '7001/1'];
        yield 'no default' => [['database.redis' => ['cache' => $at(1)]], [], '7001/1'];
        yield 'a default that cache:clear empties' => [
            $both
                + ['cache.limiter' => 'redis', 'cache.default' => 'main', 'cache.stores.main' => ['driver' => 'redis']],
            [],
            '7001/1',
        ];
        yield "a tenant's own cache database" => [$both, ['database.redis.cache.database' => 5], '7001/5'];
        yield "a tenant's own default" => [$both, ['database.redis.default.database' => 5], '7001/0'];
        yield 'without tenants' => [
            $both + ['weir.tenants' => false],
            ['database.redis.default.database' => 5],
            '7001/5',
        ];
    }

    #[DataProvider('connectionsBesideTheCache')]
    public function testTheDefaultConnectionStandsInForTheCaches(array $loaded, array $changed, string $place): void
    {
        $this->deploy($loaded + ['cache.default' => 'redis'] + self::REDIS_CACHE);
        config($changed);
        self::assertSame("redis://127.0.0.1:{$place}", $this->app->make(Store::class)->describe()['url']);
    }

    public function testACachedConfigurationKeepsTheChosenConnectionUntilItIsChanged(): void
    {
        $app = new LaravelApp(['WEIR_CONNECTION' => 'main']);
        $app->write(
            'config/database.php',
            '<?php return ["redis" => ["main" => ["host" => "127.0.0.1", "port" => 7001]]];',
        );
        $app->boot('isset($_GET["port"]) && config(["database.redis.main.port" => $_GET["port"]]);
        Route::get("store", fn () => [
            app(\Weir\Store::class)->describe()["url"],
            count(preg_grep("~/RedisConnection~", get_included_files())),
        ]);');
        $app->mustRun('config:cache');
        $ask = static fn(string $query) => json_decode(Http::send($app->url("/api/store{$query}", 1))->body);
        self::assertSame(['redis://127.0.0.1:7001/0', 0], $ask(''));
        self::assertSame(['redis://127.0.0.1:7002/0', 1], $ask('?port=7002'));
    }

    public function testWhatIsPreparedKeepsEachSecretUnderANameThatDebugBarsHide(): void
    {
        $this->deploy(['weir.url' => 'redis://127.0.0.1:1', 'weir.password' => 'hunter2']);
        Setup::prepare();
        $prepared = Arr::dot(config(Stores::PREPARED));
        $namesOf = static fn(string $secret) => array_unique(preg_replace(
            '/.*\./',
            '',
            array_keys($prepared, $secret, strict: true),
        ));

        self::assertSame([['password'], ['key']], [$namesOf('hunter2'), $namesOf(config('app.key'))]);
    }

    public function testTheRedisVariantDoesNotQuietlyBecomePerHost(): void
    {
        $middleware = \Illuminate\Routing\Middleware\ThrottleRequestsWithRedis::with(3, 1);
        $this->deploy(['weir.replace_throttle' => true, 'weir.url' => Scratch::segment()]);
        $this->get($this->route($middleware))->assertOk();

        $this->deploy(['weir.replace_throttle' => true]);
        $this->expectExceptionMessage('Name a store');
        $this->withoutExceptionHandling()->get($this->route($middleware));
    }

    public function testAnApplicationsOwnRateLimiterDoesNotQuietlyBecomePerHost(): void
    {
        $server = ['host' => '127.0.0.1', 'port' => Redis::shared()->port];
        $this->deploy(['weir.replace_throttle' => true, 'database.redis.cache' => $server] + self::REDIS_CACHE);
        $this->app->instance(LaravelRateLimiter::class, new LaravelRateLimiter(cache()->store('redis')));
        $this->expectExceptionMessage("the RateLimiter's RedisStore");
        $this->withoutExceptionHandling()->get($this->route('throttle:3,1'));
    }

    public function testATestKeepsItsStoreWhenItTriesAnotherEnvironment(): void
    {
        $this->reboot(['weir.url' => Scratch::segment()]);
        $this->get($path = $this->route('weir:1,1'))->assertOk();
        $this->app['env'] = 'production';
        $this->get($path)->assertStatus(429);
    }

    public function testATestThatTriesAnotherEnvironmentFirstLeavesNoCountForTheNext(): void
    {
        $url = Scratch::segment();
        foreach (['one test', 'the next'] as $_) {
            $this->reboot(['weir.url' => $url]);
            $this->app['env'] = 'production';
            $this->get($this->route('weir:1,1'))->assertOk();
        }
    }

    public function testTwoApplicationsDoNotShareCounts(): void
    {
        $url = Scratch::segment();
        $statuses = [];
        foreach (['one', 'two', 'one'] as $key) {
            $this->deploy(['weir.url' => $url, 'app.key' => $key]);
            $statuses[] = $this->get($this->route('weir:1,1'))->getStatusCode();
        }
        self::assertSame([200, 200, 429], $statuses);
    }

    public function testEveryTopologyIsReachedFromDatabaseConfig(): void
    {
        [$tls, $cluster, $sentinels] = [
            new TlsRedis(wantsClientCertificate: true),
            new Cluster('p#@/:+%'),
            new Sentinels(),
        ];
        $files = [
            'cafile' => "{$tls->folder}/ca.crt",
            'local_cert' => "{$tls->folder}/client.crt",
            'local_pk' => "{$tls->folder}/client.key",
        ];
        $sentinelPort = $sentinels->sentinels[0]->port;
        $connections = [
            'tls' => [
                'scheme' => 'tls',
                'host' => '127.0.0.1',
                'port' => $tls->port,
                'context' => ['stream' => $files],
            ],
            'predis-tls' => ['scheme' => 'tls', 'host' => '127.0.0.1', 'port' => $tls->port, 'ssl' => $files],
            'predis-sentinel' => [
                "tcp://127.0.0.1:{$sentinelPort}?password=" . Sentinels::SENTINEL_LOGIN,
                'options' => [
                    'replication' => 'sentinel',
                    'service' => 'main',
                    'parameters' => ['password' => Sentinels::DATA_LOGIN, 'database' => 1],
                ],
            ],
            'sentinel' => [
                'sentinel_host' => '127.0.0.1',
                'sentinel_port' => $sentinelPort,
                'sentinel_service' => 'main',
                'sentinel_password' => Sentinels::SENTINEL_LOGIN,
                'password' => Sentinels::DATA_LOGIN,
            ],
            'by-context' => [
                'host' => '127.0.0.1',
                'port' => $sentinels->primary->port,
                'context' => ['auth' => ['default', Sentinels::DATA_LOGIN]],
            ],
            'options' => ['cluster' => 'redis'],
            'clusters' => [
                'cluster' => [[
                    'host' => '127.0.0.1',
                    'port' => $cluster->nodes[1]->port,
                    'password' => 'p#@/:+%',
                    'database' => 0,
                ]],
            ],
        ];
        foreach (['tls', 'predis-tls', 'predis-sentinel', 'sentinel', 'by-context', 'cluster'] as $name) {
            $this->deploy([
                'database.redis' => $connections,
                'weir.connection' => $name,
                'weir.prefix' => $name,
                'weir.on_failure' => 'throw',
            ]);
            self::assertSame([200, 429], $this->statuses($this->route('weir:1,1'), 2), $name);
        }
        self::assertNotNull($sentinels->primary->info('db1'));
    }

    public function testAnOutageFollowsEachLimitsPolicy(): void
    {
        ini_set('error_log', Scratch::folder() . '/error.log');
        $redis = new Redis();
        $redis->kill();
        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => ' Deny']);
        Event::fake([RateLimitDegraded::class, RateLimitExceeded::class]);
        $this->get($this->route('weir:5,1'))->assertStatus(503)->assertHeader('Retry-After', '1');
        Event::assertDispatched(
            RateLimitDegraded::class,
            static fn($event) => $event->limiter === '5,1' && $event->decision->degraded,
        );
        Event::assertNotDispatched(RateLimitExceeded::class);

        foreach (OnFailure::cases() as $policy) {
            RateLimiter::for($policy->value, static fn() => Limit::perMinute(1)->onFailure($policy));
        }
        self::assertSame([200, 429], $this->statuses($this->route('weir:local'), 2));
        self::assertSame([200, 200], $this->statuses($this->route('weir:allow'), 2));
        self::assertFalse(\Weir\Laravel\Facades\Weir::reset('allow'));
        self::assertInstanceOf(StoreException::class, $this->get($this->route('weir:throw'))->exception);

        RateLimiter::for('local', static fn() => [Limit::perMinute(1)->onFailure(OnFailure::Local), Limit::perHour(9)]);
        $this->get($this->route('weir:local'))->assertStatus(429);

        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => 'deny', 'weir.problem_json' => true]);
        $this->get($this->route('weir:5,1'))->assertStatus(503)->assertJson(['status' => 503, 'retry_after' => 1]);
    }
}
