<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\Group;
use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\MockClock;
use Symfony\Component\Config\Definition\Exception\InvalidConfigurationException;
use Symfony\Component\DependencyInjection\Exception\LogicException;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Symfony\Component\RateLimiter\Policy\FixedWindowLimiter;
use ValueError;
use Weir\Store;
use Weir\StoreException;
use Weir\Symfony\Dsn;
use Weir\Symfony\Limiter;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Sentinels;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Symfony\App\ApiController;
use Weir\Tests\Symfony\App\CountingFactory;
use Weir\Tests\Symfony\App\Kernel;
use Weir\Tests\Symfony\App\OldService;

final class BundleTest extends SymfonyTestCase
{
    private const API = 'api: {policy: fixed_window, limit: 3, interval: "1 minute"}';
    private const BOTH = self::API . ', daily: {policy: sliding_window, limit: 5, interval: "1 day"},
        both: {policy: compound, limiters: [api, daily]}';

    public static function sharedStores(): iterable
    {
        return self::product(['local', 'redis']);
    }

    #[Group('system-php')]
    #[DataProvider('sharedStores')]
    public function testParallelRequestsGetExactlyTheLimit(string $store): void
    {
        $this->boot(
            'large: {policy: token_bucket, limit: 100, rate: {interval: "1 day"}},
             small: {policy: sliding_window, limit: 40, interval: "1 hour"},
             api: {policy: compound, limiters: [large, small]}',
            'timeout_seconds: 10, prefix: ' . Scratch::name(),
            rest: 'services: {' . ApiController::class . ': {autowire: true, tags: [controller.service_arguments]}}',
            url: $store === 'local' ? Scratch::segment() : Redis::shared()->url(),
        );
        $site = Site::onFpm(__DIR__ . '/App/index.php', ['APP_FOLDER' => $this->kernel->folder], workers: 8);

        $responses = Http::inParallel(array_fill(0, 160, [$site->url('/api')]), 16);
        self::assertSame([200 => 40, 429 => 120], Http::tally($responses), $site->log());
        self::assertSame(60, $this->create('large', '127.0.0.1')->consume(0)->getRemainingTokens());
    }

    public function testKeysAndLimitersCountApartAndRedisSeesNoKey(): void
    {
        $redis = new Redis();
        $this->boot(self::API . ', twin: {policy: fixed_window, limit: 3, interval: "1 minute"}', url: $redis->url());

        $counts = [
            $this->accepted('api', 5, 'ada@example.com'),
            $this->accepted('api', 5, null),
            $this->accepted('api', 5, ''),
        ];
        self::assertSame([3, 3, 0, 3], [...$counts, $this->accepted('twin', 5, 'ada@example.com')]);
        self::assertCount(3, $redis->call('KEYS', 'weir:prod:{:*'));
        self::assertSame([], $redis->call('KEYS', '*ada@*'));
    }

    public function testAChangedLimitKeepsTheUse(): void
    {
        $this->boot(self::API, url: $url = Scratch::segment());
        self::assertSame(3, $this->accepted('api', 9));
        $this->boot(str_replace('limit: 3', 'limit: 5', self::API), url: $url);
        self::assertSame(2, $this->accepted('api', 9));
    }

    public function testAChangedIntervalStartsNewCountsExceptInABucket(): void
    {
        $limiters = self::API . ', bucket: {policy: token_bucket, limit: 3, rate: {interval: "1 minute"}}';
        $this->boot($limiters, url: $url = Scratch::segment());
        self::assertSame([3, 3], [$this->accepted('api', 9), $this->accepted('bucket', 9)]);
        $this->boot(str_replace('1 minute', '1 hour', $limiters), url: $url);
        self::assertSame([3, 0], [$this->accepted('api', 9), $this->accepted('bucket', 9)]);
    }

    public function testATestCanMoveTheClock(): void
    {
        $this->boot(self::API, 'clock: clock');
        Clock::set($clock = new MockClock('2040-01-01'));
        self::assertSame(3, $this->accepted('api', 5));
        $clock->sleep(59);
        self::assertSame(0, $this->accepted('api', 1));
        $clock->sleep(1);
        self::assertSame(2, $this->accepted('api', 2));
        self::assertSame(0.0, $this->create('api')->reserve()->getWaitDuration(), 'Nobody sleeps until 2040.');
    }

    public function testABucketGainsAtMostItsLimitInAnInterval(): void
    {
        $this->boot(
            'api: {policy: token_bucket, limit: 10, rate: {interval: 100 seconds, amount: 500}}',
            'clock: clock',
        );
        Clock::set($clock = new MockClock());
        self::assertSame(10, $this->accepted('api', 20));
        $clock->sleep(55);
        self::assertSame(0, $this->accepted('api', 20));
        $clock->sleep(45);
        self::assertSame(10, $this->accepted('api', 20));
    }

    public function testAMonthHasOneLength(): void
    {
        $this->boot('api: {policy: fixed_window, limit: 3, interval: "1 month"}', 'clock: clock');
        Clock::set($clock = new MockClock('2041-01-20'));
        self::assertSame(3, $this->accepted('api', 5));
        $clock->modify('2041-02-19');
        self::assertSame(0, $this->accepted('api', 5));
        $clock->modify('2041-02-20');
        self::assertSame(3, $this->accepted('api', 5));
    }

    public function testALimitTooLargeForTheLogGoesToTheCounter(): void
    {
        $this->boot('api: {policy: sliding_window, limit: 5000000, interval: "1 day"}');
        self::assertSame(1_000_000, $this->create('api')->consume(4_000_000)->getRemainingTokens());
        self::assertTrue($this->create('api')->reserve(1_000_000)->getRateLimit()->isAccepted());
        $this->expectException(MaxWaitDurationExceededException::class);
        $this->create('api')->reserve(5_000_000, 1);
    }

    public function testReserveWaitsForWhatCannotBeBooked(): void
    {
        $this->boot(
            'counter: {policy: sliding_window, limit: 1, interval: "100 milliseconds"},
             locked: {policy: sliding_window, limit: 1, interval: "100 milliseconds"}',
            'limiters: {counter: {algorithm: sliding_window_counter}, locked: {lockout_seconds: 0.3}}',
        );
        foreach (['counter' => 0.1, 'locked' => 0.3] as $name => $least) {
            $limiter = $this->create($name);
            $seconds = self::secondsTaken(static function () use ($limiter): void {
                do {
                    $isAccepted = $limiter->consume()->isAccepted();
                } while ($isAccepted);
                $limiter->reserve()->wait();
                $limiter->reserve()->wait();
            });
            self::assertGreaterThan($least * 0.99, $seconds, $name);
        }
    }

    public function testWeirsOwnOptions(): void
    {
        $_ENV['ALGORITHM'] = ' Token-Bucket ';
        $this->boot(
            self::API . ', locked: {policy: fixed_window, limit: 1, interval: "1 minute"}',
            'clock: clock, limiters: {api: {algorithm: "%env(ALGORITHM)%"}, locked: {lockout_seconds: 900}}',
        );
        Clock::set($clock = new MockClock());
        self::assertSame([3, 1], [$this->accepted('api', 5), $this->accepted('locked', 2)]);
        $clock->sleep(20);
        self::assertSame(1, $this->accepted('api', 5));
        $clock->sleep(100);
        $locked = $this->create('locked')->consume(0);
        self::assertSame(0, $locked->getRemainingTokens());
        self::assertEqualsWithDelta(780, $locked->getRetryAfter()->getTimestamp() - time(), 1);
    }

    public function testAShadowDeniesNobodyAndSaysWhomItWould(): void
    {
        $this->boot(self::BOTH, 'limiters: {api: {shadow: true}}');
        self::assertSame(4, $this->accepted('api', 4));
        $limit = ($limiter = $this->create('api'))->consume(9);
        self::assertSame([true, true], [$limit->isAccepted(), $limiter->decision()->wouldDeny]);
        self::assertGreaterThan(0, $limiter->consume(0)->getRemainingTokens());
        self::assertLessThanOrEqual(time(), $limiter->consume(0)->getRetryAfter()->getTimestamp());
        self::assertSame(0.0, $limiter->reserve()->getWaitDuration());
        self::assertSame(3, $this->kernel->service(Store::class)->stats()['limits']['api']['wouldDeny']);

        self::assertSame(5, $this->accepted('both', 9));
        self::assertSame(5, $this->create('both')->consume()->getLimit());
    }

    public function testALeaseSparesRedis(): void
    {
        $redis = new Redis();
        $this->boot(
            'api: {policy: fixed_window, limit: 1000000, interval: "1 hour"}',
            'timeout_seconds: 10, limiters: {api: {lease_seconds: 1}}',
            url: $redis->url(),
        );
        self::assertSame(2000, $this->accepted('api', 2000));
        self::assertLessThan(200, $redis->scriptCalls());
    }

    public function testEachFailurePolicy(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $redis->kill();
        $names = ['local', 'allow', 'deny', 'throw'];
        $this->boot(
            implode(', ', array_map(static fn($name) => str_replace('api', $name, self::API), $names)),
            'on_failure: " Deny", limiters: {local: {on_failure: local}, allow: {on_failure: allow}, throw: {on_failure: throw}}',
            url: $redis->url(),
        );
        self::assertSame([3, 5, 0], [
            $this->accepted('local', 5),
            $this->accepted('allow', 5),
            $this->accepted('deny', 5),
        ]);
        self::assertSame(0, $this->create('deny')->consume(0)->getRemainingTokens());
        self::assertThrows(StoreException::class, '', fn() => $this->create('throw')->consume());
        self::assertThrows(StoreException::class, '', fn() => $this->create('throw')->reset());
        $this->create('local')->reset();
    }

    public function testSettingsFromTheEnvironment(): void
    {
        $redis = new Redis(password: 'p@ss/%word');
        $_ENV = ['STORE' => $redis->url(), 'PASSWORD' => 'p@ss/%word', 'LIMIT' => '2', 'INTERVAL' => '1 Hour '] + $_ENV;
        $this->boot(
            'api: {policy: sliding_window, limit: "%env(int:LIMIT)%", interval: "%env(INTERVAL)%"}',
            'password: "%env(PASSWORD)%", prefix: "shop:", on_failure: throw, timeout_seconds: 10, proxy: false, tls: []',
            url: '%env(STORE)%',
        );
        self::assertSame(2, $this->accepted('api', 5));
        self::assertCount(1, $redis->call('KEYS', 'shop:{:*'));
    }

    public function testSymfonysDsnsReachTheirServers(): void
    {
        [$redis, $tls, $sentinels] = [
            new Redis(password: 'p@ss'),
            new TlsRedis(wantsClientCertificate: false),
            new Sentinels(),
        ];
        $dsns = [
            "redis://p%40ss@127.0.0.1:{$redis->port}?dbindex=1&timeout=5",
            "valkey://wrong@127.0.0.1:{$redis->port}/2?auth=p%40ss",
            "redis:?host[127.0.0.1:{$redis->port}]&auth[]=default&auth[]=p%40ss",
            "valkeys://127.0.0.1:{$tls->port}?ssl[cafile]={$tls->folder}/ca.crt&ssl[verify_peer]=true&ssl[verify_depth]=3",
            'redis:'
                . rawurlencode(Sentinels::DATA_LOGIN)
                . "@?host[127.0.0.1:{$sentinels->sentinels[0]->port}]&redis_sentinel=main&auth="
                . rawurlencode(Sentinels::SENTINEL_LOGIN),
        ];
        foreach ($dsns as $dsn) {
            $_ENV['STORE'] = $dsn;
            $this->boot(self::API, 'on_failure: throw, timeout_seconds: 10, password: ""', url: '%env(STORE)%');
            self::assertSame(3, $this->accepted('api', 5), $dsn);
        }
        $url = static fn(string $dsn) => Dsn::store($dsn, [])->describe()['url'];
        self::assertSame('unix:///tmp/none.sock?db=3', $url('redis://secret@/tmp/none.sock/3'));
        self::assertSame(
            'redis+cluster://127.0.0.1:1,127.0.0.1:2',
            $url('redis:?host[127.0.0.1:1]&host[127.0.0.1:2]&redis_cluster=1'),
        );
    }

    public function testAnEmptyTlsSwitchInADsnLeavesTheCheckOn(): void
    {
        $tls = new TlsRedis(wantsClientCertificate: false);
        $ping = static fn(string $query) => Dsn::store("rediss://127.0.0.1:{$tls->port}?{$query}", [])->ping();
        $ping('ssl[verify_peer]=0');
        self::assertThrows(StoreException::class, 'certificate', static fn() => $ping('ssl[verify_peer]='));
    }

    public function testADsnThatWeirCannotFollowIsRefusedWithoutItsPassword(): void
    {
        $queries = [
            'host[127.0.0.1:2]',
            'host[127.0.0.1:2]=secret',
            'dbindex=2',
            'auth[]=secret',
            'ssl[verify_peer]=0',
            'replication=1',
        ];
        foreach ($queries as $query) {
            $store = static fn() => Dsn::store("redis://secret@127.0.0.1:1/1?{$query}", []);
            $failure = self::assertThrows(ValueError::class, '"' . strtok($query, '[=') . '"', $store);
            self::assertStringNotContainsString('secret', $failure->getMessage());
        }
    }

    public function testAServerWithOneDatabase(): void
    {
        $redis = new Redis(['databases 1']);
        $this->boot(
            'api: {policy: sliding_window, limit: 2, interval: 1 hour}',
            'requires_database: false, on_failure: throw, timeout_seconds: 10',
            url: "{$redis->url()}/3",
        );
        self::assertSame([2, 1], [$this->accepted('api', 5), count($redis->call('KEYS', '*@api'))]);
    }

    public function testALimiterCanBeLeftToSymfony(): void
    {
        $old = 'services: {old: {class: ' . OldService::class . ', public: true, arguments: [~, "@limiter.api"]}}';
        $this->boot(self::BOTH, 'limiters: {api: false, both: false}', rest: $old);
        self::assertInstanceOf(FixedWindowLimiter::class, $this->kernel->service('old')->apiLimiter->create());
        self::assertInstanceOf(Limiter::class, $this->create('daily'));
        self::assertSame(3, $this->accepted('both', 4));
    }

    public function testDecoratedAndHandMadeFactoriesRunOnWeirToo(): void
    {
        $this->boot(self::API, rest: '
services:
    counting: {class: '
        . CountingFactory::class
        . ', decorates: limiter.api, arguments: ["@.inner"]}
    storage: {class: Symfony\Component\RateLimiter\Storage\InMemoryStorage}
    own:
        class: Symfony\Component\RateLimiter\RateLimiterFactory
        public: true
        arguments: {$config: {id: own, policy: fixed_window, limit: 1, interval: 1 hour}, $storage: "@storage"}');
        self::assertInstanceOf(Limiter::class, $this->create('api'));
        self::assertSame(1, $this->kernel->service('counting')->created);
        self::assertInstanceOf(Limiter::class, $this->kernel->service('own')->create());
    }

    public function testNamesWithAHyphen(): void
    {
        $this->boot(
            str_replace('api', 'public-api', self::API),
            'limiters: {public-api: {shadow: true}, my-own: {shadow: true}}',
            rest: 'services: {own: {parent: limiter, public: true, arguments: {index_0: {id: my-own, policy: fixed_window, limit: 1, interval: 1 hour}, index_1: ~}}}',
        );
        self::assertSame(9, $this->accepted('public_api', 9));
        self::assertTrue($this->kernel->service('own')->create()->consume(9)->isAccepted());
    }

    public static function oldServices(): iterable
    {
        yield 'by position' => ['arguments: [~, "@limiter.api"]', '$apiLimiter'];
        yield 'by name' => ['arguments: {$apiLimiter: "@limiter.api"}', '$apiLimiter'];
        yield 'by a setter' => ['calls: [setLimiter: ["@limiter.api"]]', '$bySetter'];
        yield 'by a property' => ['properties: {property: "@limiter.api"}', '$property'];
        // Symfony 8 no longer autowires that class.
        if (Kernel::MAJOR_VERSION < 8) {
            yield 'autowired' => ['autowire: true', '$apiLimiter'];
            yield 'in an action' => ['tags: [controller.service_arguments]', '$apiLimiter'];
        }
    }

    #[DataProvider('oldServices')]
    public function testAskingForTheFinalClassFailsAtCompileTime(string $definition, string $parameter): void
    {
        $service = 'services: {old: {class: ' . OldService::class . ", public: true, {$definition}}}";
        $failure = self::assertThrows(
            LogicException::class,
            OldService::class . ' asks for the limiter "api"',
            fn() => $this->boot(self::API, rest: $service),
        );
        self::assertStringContainsString(
            "Give {$parameter} the type RateLimiterFactoryInterface, or leave the limiter to Symfony with \"weir.limiters.api: false\".",
            $failure->getMessage(),
        );
    }

    public static function mistakes(): iterable
    {
        $api = static fn(string $options) => "api: {policy: fixed_window, {$options}}";
        yield ['weir.limiters.apy is no limiter. There are: api.', self::API, 'limiters: {apy: false}'];
        yield [
            'not "leaky". To leave it to Symfony, set "weir.limiters.api: false".',
            self::API,
            'limiters: {api: {algorithm: leaky}}',
        ];
        yield ['on_failure must be local, allow, deny or throw, not "open"', self::API, 'on_failure: open'];
        yield ['lockoutSeconds', self::API, 'limiters: {api: {lockout_seconds: -1}}'];
        yield [
            "lockout_seconds must be a number of seconds, not '1 day'",
            self::API,
            'limiters: {api: {lockout_seconds: 1 day}}',
        ];
        yield [
            'lockout_seconds must be a number of seconds, not true',
            self::API,
            'limiters: {api: {lockout_seconds: true}}',
        ];
        yield ["shadow must be true or false, not 'maybe'", self::API, 'limiters: {api: {shadow: maybe}}'];
        yield ['not "a while"', $api('limit: 1, interval: a while')];
        yield ['The interval must be', $api('limit: 1')];
        yield ['depends on when it starts', $api('limit: 1, interval: 1 day midnight')];
        yield ['depends on when it starts', $api('limit: 1, interval: 3 weekdays')];
        yield ['Write true or false', self::API, 'limiters: {api: {enabled: "%env(bool:ON_WEIR)%"}}'];
        yield ['windowSeconds', $api('limit: 1, interval: 11 years')];
        yield ['The interval must be', 'api: {policy: token_bucket, limit: 1}'];
        yield [
            '"api" cannot run on Weir',
            'api: {policy: token_bucket, limit: 1, rate: {interval: 1 hour, amount: 0}}',
        ];
        yield ['"both" cannot run on Weir: One of its parts is left to Symfony', self::BOTH, 'limiters: {api: false}'];
        yield ["go on a compound's parts", self::BOTH, 'limiters: {both: {shadow: true}}'];
        yield [
            'Weir has no option "anchor_at"',
            self::API,
            '',
            'services: {own: {parent: limiter, arguments: {index_0: {id: own, anchor_at: "2026-01-05"}, index_1: ~}}}',
        ];
    }

    #[DataProvider('mistakes')]
    public function testWhatCannotWorkFailsAtCompileTime(
        string $message,
        string $limiters,
        string $weir = '',
        string $rest = '',
    ): void {
        self::assertThrows(LogicException::class, $message, fn() => $this->boot($limiters, $weir, rest: $rest));
    }

    public function testTheManualsConfiguration(): void
    {
        [$least, $settings, $tests] = array_values(Manual::blocks('docs/reference/symfony.md', 'yaml'));
        $_ENV['REDIS_URL'] = Redis::shared()->url();
        $this->kernel = Kernel::booted('framework: {rate_limiter: {' . self::API . "}}\n{$least}");
        self::assertSame(3, $this->accepted('api', 5, Scratch::name()));

        $this->kernel = Kernel::booted($settings . $tests, 'test');
        Clock::set($clock = new MockClock());
        self::assertSame([100, 20, 5], [
            $this->accepted('api', 101),
            $this->accepted('trial', 20),
            $this->accepted('legacy', 6),
        ]);
        $clock->sleep(3);
        self::assertSame(5, $this->accepted('api', 9));
    }

    public function testTheStoreMustBeNamed(): void
    {
        self::assertThrows(InvalidConfigurationException::class, '"url"', static fn() => Kernel::booted('weir: ~'));
    }
}
