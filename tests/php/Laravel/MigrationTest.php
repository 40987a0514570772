<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Cache\RateLimiter as LaravelRateLimiter;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Internal;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TallyLimiter;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;

/** Counts follow an application to a new key or connection. tests/php/Fixtures has what real releases stored. */
final class MigrationTest extends LaravelTestCase
{
    private Redis $redis;

    protected function setUp(): void
    {
        parent::setUp();
        $this->travelBack();
        $this->redis = new Redis();
    }

    /** @return string The path of a route with a quota of 10. */
    private function deployWith(array $settings): string
    {
        $server = ['host' => '127.0.0.1', 'port' => $this->redis->port];
        $this->deploy(
            $settings
            + [
                // A worker remembers for a second where it has looked, whatever the server.
                'app.name' => "Shop {$this->redis->port}",
                'cache.default' => 'redis',
                'cache.stores.redis' => ['driver' => 'redis', 'connection' => 'cache'],
                'database.redis' => ['default' => $server, 'cache' => $server + ['database' => 1]],
                'weir.replace_throttle' => true,
                'weir.replace_rate_limiter' => true,
                'weir.timeout_seconds' => 10,
                'weir.denial_cache_seconds' => 0,
            ],
        );
        RateLimiter::for('quota', static fn() => Limit::perMonth(10)->by('ada'));

        return $this->route('throttle:quota');
    }

    private static function digest(string $key): string
    {
        return substr(hash('sha256', $key), 0, 32);
    }

    public function testAQuotaOutlastsTheMoveToTheDefaultConnectionAndThenCacheClear(): void
    {
        $this->statuses($this->deployWith(['weir.connection' => 'cache']), 7);
        $this->get($path = $this->deployWith([]))->assertHeader('X-RateLimit-Remaining', 2);
        // What cache:clear does, which would need phpredis.
        $this->redis->call('EVAL', 'redis.call("SELECT", 1) redis.call("FLUSHDB")', 0);
        self::assertNull($this->redis->info('db1'));
        self::assertSame([200, 200, 429], $this->statuses($path, 3));
    }

    #[TestWith([['two', 'one']])]
    #[TestWith([['one', ' two ', '', 'three']])]
    public function testUseCountsOnceThroughSeveralKeysInAnyOrder(array $previous): void
    {
        $this->statuses($this->deployWith(['app.key' => 'one', 'weir.connection' => 'cache']), 3);
        $this->statuses($this->deployWith(['app.key' => 'two', 'app.previous_keys' => ['one']]), 2);
        $path = $this->deployWith(['app.key' => 'three', 'app.previous_keys' => $previous]);
        self::assertSame(5, Weir::peek('quota')->used());
        self::assertSame([200 => 5, 429 => 1], array_count_values($this->statuses($path, 6)));
    }

    public function testAResetClearsTheFormerCountToo(): void
    {
        $this->statuses($this->deployWith(['app.key' => 'one']), 10);
        RateLimiter::hit('ada', 3600);
        $path = $this->deployWith(['app.key' => 'two', 'app.previous_keys' => ['one']]);
        Weir::reset('quota');
        RateLimiter::clear('ada');
        // Until this worker looks again.
        usleep(1_050_000);
        $this->get($path)->assertHeader('X-RateLimit-Remaining', 9);
        self::assertSame(0, RateLimiter::attempts('ada'));
    }

    public function testTheRateLimitersCountKeepsItsWindow(): void
    {
        $this->deployWith(['app.key' => 'one']);
        RateLimiter::increment('ada', 3600, 5);
        $this->deployWith(['app.key' => 'two', 'app.previous_keys' => ['one']]);
        self::assertTrue(RateLimiter::tooManyAttempts('ada', 5));
        self::assertEqualsWithDelta(3500, RateLimiter::availableIn('ada'), 101);
    }

    public function testEachTenantKeepsItsOwnUse(): void
    {
        $asTenant = static fn(string $tenant) => cache()->getStore()->setPrefix($tenant);
        $path = $this->deployWith(['app.key' => 'one']);
        $asTenant('a');
        $this->statuses($path, 4);
        $this->deployWith(['app.key' => 'two', 'app.previous_keys' => ['one']]);
        $usedBy = static fn(string $tenant) => [$asTenant($tenant), Weir::peek('quota')->used()][1];
        self::assertSame([0, 4], [$usedBy('b'), $usedBy('a')]);
    }

    public function testAComputedWindowThatALimitHeldByItselfStillHolds(): void
    {
        $this->deployWith(['weir.connection' => 'default']);
        (new TallyLimiter(app(Store::class), 5, 7200, 'today#1'))->add(self::digest('key:ada'), 4);
        RateLimiter::for('today', static fn() => LaravelLimit::perMinutes(119, 5)->by('ada'));
        self::assertSame([200, 429], $this->statuses($this->route('throttle:today'), 2));
    }

    public function testLimitsWithEqualKeysTakeOverTheRateLimitersCount(): void
    {
        $this->deployWith(['weir.connection' => 'default']);
        $limits = [LaravelLimit::perHour(5)->by('ada'), LaravelLimit::perDay(50)->by('ada')];
        RateLimiter::for('both', static fn() => $limits);
        $key = app(LaravelRateLimiter::class)->limiter('both')()[0]->key;
        RateLimiter::increment(md5("both{$key}"), 3600, 4);
        self::assertSame([200, 429], $this->statuses($this->route('throttle:both'), 2));
    }

    public function testAKeyThatHoldsTheLoopbackAddressKeepsItsUse(): void
    {
        $this->deployWith(['weir.connection' => 'default']);
        (new SlidingWindowLimiter(app(Store::class), 1, 3600, 'api#1'))->attempt(self::digest('key:ada|::/64'));
        RateLimiter::for('api', static fn($request) => Limit::perHour(1)->by("ada|{$request->ip()}"));
        $this->getFrom('::1', $this->route('weir:api'))->assertStatus(429);
    }

    public function testAStoreThatTheApplicationBindsHasFormerNamesToo(): void
    {
        $this->deployWith([]);
        $this->app->instance(Store::class, $store = $this->redis->store());
        (new SlidingWindowLimiter($store, 3, 3600, 'api#2'))->attempt(self::digest('key:ada'), 2);
        RateLimiter::for('api', static fn() => [Limit::perHour(9)->by('team'), Limit::perHour(3)->by('ada')]);
        self::assertSame([200, 429], $this->statuses($this->route('weir:api'), 2));
    }

    public function testOnlyTheConfiguredStoreHasFormerPlacesHoweverItIsBound(): void
    {
        $this->statuses($this->deployWith(['app.key' => 'one']), 3);
        $this->deployWith($rotated = ['app.key' => 'two', 'app.previous_keys' => ['one']]);
        $this->app->extend(Store::class, fn() => $this->redis->store());
        self::assertSame(0, Weir::peek('quota')->used());

        $this->deployWith($rotated);
        $this->app->instance(Store::class, $this->app->make(Store::class));
        self::assertSame(3, Weir::peek('quota')->used());
    }

    public function testASerializedLimitKeepsTheOptionsThatWereItsProperties(): void
    {
        $anchor = new \DateTimeImmutable('@1700000000');
        $limit = Limit::perMonth(10, 'Asia/Tokyo', $anchor)->named('plan')->cost(4)->withoutHeaders();
        self::assertEquals($limit, unserialize(serialize($limit)));

        $stored = ['cost' => 4, 'algorithm' => null, 'aligned' => true, 'sendsHeaders' => false, 'anchor' => $anchor];
        $stored += ['period' => \Weir\Period::Month, 'timezone' => 'Asia/Tokyo'] + get_object_vars($limit);
        unset($stored['options']);
        $former = unserialize('O:18:"' . Limit::class . '"' . substr(serialize($stored), 1));
        $this->deployWith([]);
        RateLimiter::for('quota', static fn() => $former);
        $this->get($this->route('weir:quota'))->assertOk()->assertHeaderMissing('X-RateLimit-Limit');
        RateLimiter::for('quota', static fn() => $limit);
        self::assertSame(4, Weir::peek('quota')->used());
    }

    public function testALoginLooksBeforeEachRotationForAMonth(): void
    {
        $this->deployWith(['app.key' => 'two', 'app.previous_keys' => ['one']]);
        RateLimiter::for('login', static fn() => Limit::perHour(5)->byLogin('ada'));
        $looksOn = function (int $day): bool {
            $clock = static fn() => time() + ($day * 86_400);
            $store = $this->redis->store(prefix: "{$this->redis->port}", clock: $clock, timeoutSeconds: 10);
            $this->app->instance(Store::class, $store);
            $keys = config()->getMany(['app.key', 'app.previous_keys']);
            config(['app.key' => $keys['app.previous_keys'][0], 'app.previous_keys' => []]);
            Weir::charge('login', 3);
            config($keys);

            return Weir::peek('login')->used() === 3;
        };
        self::assertSame([true, true, false], array_map($looksOn, [0, 30, 32]));
        config(['app.key' => 'three', 'app.previous_keys' => ['two', 'one']]);
        self::assertSame([true, true, false], array_map($looksOn, [40, 70, 72]));
    }

    #[TestWith(['shop:', 0, true])]
    #[TestWith(['shop:', 32, false])]
    #[TestWith(['weir-app-0123456789ab:production:', 0, false])]
    public function testPastItsWindowsAMigrationCostsNothing(string $prefix, int $daysAgo, bool $looks): void
    {
        $firstRun = static fn() => microtime(true) - ($daysAgo * 86_400);
        Internal::carriesOver(new Store($this->redis->url(), $prefix, $firstRun, timeoutSeconds: 10), 60);
        $app = new LaravelApp([
            'WEIR_URL' => $this->redis->url(),
            'WEIR_PREFIX' => $prefix,
            'WEIR_REPLACE_THROTTLE' => 'true',
            'WEIR_REPLACE_RATE_LIMITER' => 'true',
            'WEIR_TIMEOUT_SECONDS' => '10',
        ]);
        $app->boot('Route::get("files", function () {
            Illuminate\Support\Facades\RateLimiter::hit("ada");

            return array_values(preg_grep("~/Migrate/~", get_included_files()));
        })->middleware("throttle:9,1," . bin2hex(random_bytes(4)));');
        Http::send($app->url('/api/files', 1));
        $before = $this->redis->scriptCalls();
        $files = json_decode(Http::send($app->url('/api/files'))->body);
        self::assertSame([$looks, $looks ? 3 : 2], [$files !== [], $this->redis->scriptCalls() - $before]);
    }
}
