<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Support\Facades\Cache;
use Illuminate\Support\Facades\DB;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Store;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** One long-lived application, whose tenant and settings change between requests. */
final class TenantsTest extends LaravelTestCase
{
    private function deployOnRedis(array $settings = []): void
    {
        $server = ['host' => '127.0.0.1', 'port' => Redis::shared()->port];
        $this->deploy(
            $settings
            + [
                'app.key' => Scratch::name(),
                'cache.default' => 'redis',
                'cache.prefix' => 'shop_cache_',
                'cache.stores.redis' => ['driver' => 'redis', 'connection' => 'cache'],
                'database.redis' => ['options' => ['prefix' => 'shop_'], 'default' => $server, 'cache' => $server],
                'weir.replace_throttle' => true,
            ],
        );
    }

    private function prefix(): string
    {
        return $this->app->make(Store::class)->describe()['prefix'];
    }

    /** As tenancy packages do, after they change the configuration. */
    private function reconnect(): void
    {
        foreach (['redis', 'cache', 'cache.store', RateLimiter::class] as $service) {
            $this->app->forgetInstance($service);
        }
    }

    #[TestWith(['cache store'])]
    #[TestWith(['cache config'])]
    #[TestWith(['redis config'])]
    #[TestWith(['weir config'])]
    public function testEachHasItsOwnCount(string $way): void
    {
        $this->deployOnRedis();
        $path = $this->route('throttle:1,1');
        $statuses = [];
        foreach (['a', 'b', 'a', 'b'] as $tenant) {
            match ($way) {
                'cache store' => Cache::store()->getStore()->setPrefix($tenant),
                'cache config' => [config(['cache.prefix' => $tenant]), $this->reconnect()],
                'redis config' => [config(['database.redis.options.prefix' => $tenant]), $this->reconnect()],
                'weir config' => config(['weir.prefix' => config('app.key') . $tenant]),
            };
            $statuses[] = $this->get($path)->getStatusCode();
        }
        self::assertSame([200, 200, 429, 429], $statuses);
    }

    #[TestWith([null])]
    #[TestWith(['default'])]
    public function testTenantsOnTheirOwnConnectionsCountApart(?string $named): void
    {
        $at = static fn(int $database) => [
            'host' => '127.0.0.1',
            'port' => Redis::shared()->port,
            'database' => $database,
        ];
        $this->deployOnRedis([
            'weir.connection' => $named,
            'database.redis' => ['default' => $at(0), 'cache' => $at(0), 'a' => $at(1), 'b' => $at(2)],
        ]);
        $path = $this->route('throttle:1,1');
        $statuses = $prefixes = [];
        foreach (['a', 'b', 'cache', 'a', 'b', 'cache'] as $tenant) {
            config(['cache.stores.redis.connection' => $tenant]);
            $this->reconnect();
            $statuses[] = $this->get($path)->getStatusCode();
            $prefixes[$this->prefix()] = true;
        }
        self::assertSame([200, 200, 200, 429, 429, 429], $statuses);
        self::assertCount($named === null ? 1 : 3, $prefixes);
    }

    public function testAnApplicationThatChangesNothingKeepsItsPrefix(): void
    {
        $this->deployOnRedis(['app.key' => 'key', 'app.name' => 'Shop']);
        $released = 'weir:' . substr(hash('sha256', "Shop\0key"), 0, 10) . ':';
        self::assertSame($released, $this->prefix());

        Cache::store()->getStore()->setPrefix('a');
        self::assertSame($released . substr(hash('sha256', "cache a\0"), 0, 16) . ':', $this->prefix());
        Cache::store()->getStore()->setPrefix('shop_cache_');
        self::assertSame($released, $this->prefix());

        // Laravel's limiter goes on with the cache that it has.
        config(['cache.prefix' => 'a', 'database.redis.options.prefix' => 'a']);
        self::assertSame($released, $this->prefix());
    }

    public function testAWorkersPrefixDoesNotGoByTheFirstRequestThatItServed(): void
    {
        $prefixes = [];
        foreach (['First', 'Second'] as $name) {
            $this->deployOnRedis(['app.key' => 'key']);
            config(['app.name' => $name]);
            $this->prefix();
            config(['app.name' => 'Shop']);
            $prefixes[] = $this->prefix();
        }
        self::assertSame($prefixes[0], $prefixes[1]);
    }

    public function testATenantsOwnDatabaseOrFolderSetsItApart(): void
    {
        $this->deploy([
            'weir.url' => Scratch::segment(),
            'cache.default' => 'database',
            'cache.stores.database' => ['driver' => 'database', 'table' => 'cache'],
        ]);
        $prefixes = [$this->prefix()];
        foreach (['a', 'b', 'a'] as $tenant) {
            config(['database.connections.tenant' => [
                'driver' => 'sqlite',
                'database' => ':memory:',
                'prefix' => $tenant,
            ]]);
            DB::setDefaultConnection('tenant');
            $this->reconnect();
            $prefixes[] = $this->prefix();
        }
        $this->deploy(['weir.url' => Scratch::segment(), 'cache.default' => 'file']);
        $prefixes[] = $this->prefix();
        config(['cache.stores.file.path' => storage_path('tenant-a')]);
        $this->reconnect();
        $prefixes[] = $this->prefix();

        self::assertSame(
            [0, 1, 2, 1, 0, 5],
            array_map(static fn($prefix) => array_search($prefix, $prefixes, strict: true), $prefixes),
        );
    }

    public function testAStoreThatTheApplicationBindsIsUsed(): void
    {
        $path = $this->route('weir:1,1');
        self::assertSame([200, 429], $this->statuses($path, 2));
        $this->app->instance(Store::class, $own = new Store('memory://'));
        self::assertSame([200, 429], $this->statuses($path, 2));
        self::assertSame(1, $own->stats()['admitted']);
    }

    public function testFlushingTheCacheResetsATestsLimits(): void
    {
        $path = $this->route('weir:1,1');
        self::assertSame([200, 429], $this->statuses($path, 2));
        Cache::flush();
        self::assertSame([200, 429], $this->statuses($path, 2));

        $this->reboot(['cache.default' => 'null']);
        self::assertSame([200, 429], $this->statuses($this->route('weir:1,1'), 2), 'a cache that keeps nothing');
    }
}
