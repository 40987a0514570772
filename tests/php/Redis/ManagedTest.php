<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\TestWith;
use RuntimeException;
use Weir\CombinedLimit;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\FakeRedis;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\SlowLink;
use Weir\Tests\Support\Twemproxy;
use Weir\Tests\Support\WeirTestCase;

/** What stands in for managed services: shards behind one address, a single database, tokens that rotate. */
final class ManagedTest extends WeirTestCase
{
    protected function setUp(): void
    {
        $this->captureLog();
    }

    private static function strict(Store $store, int $limit, ?string $name = null): SlidingWindowLimiter
    {
        return new SlidingWindowLimiter($store, $limit, 3600, $name, OnFailure::Throw);
    }

    /** How many of one user's calls from 40 addresses get past a limit of 10, and what the addresses have used. */
    private static function roam(Store $store): array
    {
        [$byAddress, $byUser] = [self::strict($store, 100, 'address'), self::strict($store, 10, 'user')];
        $addresses = array_map(static fn($number) => "192.0.2.{$number}", range(1, 40));
        $admitted = array_filter(
            $addresses,
            static fn($address) => (new CombinedLimit())
                ->add($byAddress, $address)
                ->add($byUser, 'ann')
                ->attempt()
                ->allowed,
        );

        return [count($admitted), array_sum(array_map(static fn($key) => $byAddress->peek($key)->used(), $addresses))];
    }

    public function testAServerInClusterModeUnderAPlainUrlDecidesSlotBySlot(): void
    {
        $node = new Redis(['cluster-enabled yes']);
        $node->call('CLUSTER', 'ADDSLOTS', ...range(0, 16_383));
        Scratch::waitUntil('the Cluster', static fn() => str_contains($node->call('CLUSTER', 'INFO'), 'state:ok'));
        $store = $node->store(denialCacheSeconds: 0, timeoutSeconds: 10);
        self::assertSame([10, 10], self::roam($store));
        self::assertSame('count=1', $node->info('errorstat_CROSSSLOT'), 'it has to be told only once');

        $before = $node->scriptCalls();
        (new CombinedLimit())
            ->add(self::strict($store, 1), 'bob')
            ->add(self::strict($store, 2), 'bob')
            ->attempt();
        self::assertSame(1, $node->scriptCalls() - $before, "one key's limits stay together");
        $store->ping();
        self::assertSame([false, 0], [$store->stats()['breakerOpen'], $this->logged('Weir')]);
    }

    #[TestWith([['proxy' => true], []])]
    #[TestWith([[], []])]
    #[TestWith([[], ['isKetama' => true]])]
    #[TestWith([[], ['hasHashTag' => false]])]
    #[TestWith([[], ['hasHashTag' => false, 'isKetama' => true]])]
    public function testBehindAProxyACombinedLimitIsExact(array $settings, array $proxySettings): void
    {
        $proxy = new Twemproxy(...$proxySettings);
        $sizes = static fn() => array_map(static fn(Redis $shard) => $shard->call('DBSIZE'), $proxy->shards);
        $proxy->store(...$settings)->ping();
        self::assertSame([0, 0], $sizes());
        self::assertSame([10, 10], self::roam($store = $proxy->store(...$settings)));

        $limiters = array_map(static fn($name) => self::strict($store, 5, md5("{$name}")), range(1, 20));
        self::combine(...$limiters)->attempt();
        self::assertSame(array_fill(0, 20, 1), array_map(self::used(...), $limiters), "one key's limits");
        self::assertNotContains(0, $sizes());
        self::assertSame([[], 0], [$proxy->shards[0]->call('KEYS', '*ping*'), $this->logged('Weir')]);
    }

    public function testPingFindsThatTheSettingIsWrongForAProxyWithoutHashTags(): void
    {
        $untagged = new Twemproxy(hasHashTag: false, isKetama: true);
        self::assertThrows(StoreException::class, 'set hash_tag', $untagged->store(proxy: true)->ping(...));
    }

    public function testTheCheckForAProxyIsMadeOnceAndTakesNoneOfTheDecisionsTime(): void
    {
        $link = new SlowLink($redis = new Redis(), 0.4);
        $settings = ['timeoutSeconds' => 1.1, 'connectTimeoutSeconds' => 10];
        self::strict($redis->store(), 1)->allow('loads the script');
        self::strict($redis->store(...$settings, url: $link->url), 1)->allow('needs no check');
        self::assertNull($redis->info('cmdstat_unlink', 'commandstats'));

        $redis->call('CONFIG', 'RESETSTAT');
        foreach (['first', 'second'] as $key) {
            $limiter = self::strict($redis->store(...$settings, url: $link->url), 1);
            self::assertTrue((new CombinedLimit())->add($limiter, $key)->add($limiter, 'other')->attempt()->allowed);
        }
        self::assertSame([2, 'calls=1'], [$redis->scriptCalls(), strtok($redis->info('cmdstat_eval'), ',')]);
    }

    public function testAServerThatRefusesTheCheckStillDecides(): void
    {
        $redis = new Redis(['user default on nopass ~* +@all -setrange']);
        self::assertSame([10, 10], self::roam($redis->store(timeoutSeconds: 10)));
        self::assertSame(0, $this->logged('Weir'));
    }

    #[TestWith(['max requests limit exceeded. Limit: 500000, Usage: 500000'])]
    #[TestWith(['DB capacity quota exceeded'])]
    public function testASpentPlanOpensTheBreakerAndIsNamed(string $error): void
    {
        touch($commands = Scratch::folder() . '/commands');
        $server = new FakeRedis(static function () use ($commands, $error): array {
            file_put_contents($commands, '.', FILE_APPEND);

            return ["-ERR {$error}\r\n"];
        });
        $store = $server->store(timeoutSeconds: 10);
        $seconds = self::secondsTaken(static fn() => self::admitted(new SlidingWindowLimiter($store, 5, 60), 50));
        self::assertBetween(1, 1 + $seconds, filesize($commands));
        self::assertSame([1, 0], [$this->logged('its plan is used up'), $this->logged('forbidden')]);
        self::assertThrows(
            StoreException::class,
            'its plan is used up',
            static fn() => self::strict($store, 1)->allow(1),
        );
    }

    #[TestWith([true])]
    #[TestWith([false])]
    public function testDebtsReachTheirOwnShardsWithOrWithoutTheSetting(bool $isSet): void
    {
        [$proxy, $hosts] = [new Twemproxy(), Host::several(2)];
        $limiter = static fn() => new SlidingWindowLimiter($proxy->store(prefix: 'weir:', proxy: $isSet), 5, 3600);
        [$here, $there] = array_map(static fn(Host $host) => $host->run($limiter), $hosts);
        array_map(static fn(Redis $shard) => $shard->demote(), $proxy->shards);
        array_map($here->allow(...), range(1, 40));
        array_map(static fn(Redis $shard) => $shard->call('REPLICAOF', 'NO', 'ONE'), $proxy->shards);
        // It tries Redis without waiting for a probe.
        $here->unblock('other');
        $here->allow('other');
        self::assertSame(40, array_sum(array_map(static fn($key) => self::used($there, $key), range(1, 40))));
    }

    public function testADeadShardBehindAProxyDegradesOnlyItsKeys(): void
    {
        $proxy = new Twemproxy();
        $limiter = new SlidingWindowLimiter($store = $proxy->store(proxy: true), 5, 3600);
        array_map($limiter->allow(...), range(1, 40));
        $lost = $proxy->shards[1]->call('DBSIZE');
        $proxy->shards[1]->kill();
        self::assertCount($lost, array_filter(range(1, 40), static fn($key) => $limiter->attempt($key)->degraded));
        self::assertThrows(StoreException::class, 'Connection refused', $store->ping(...));
    }

    public function testARefundWaitsForAShardThatIsDownBehindAProxy(): void
    {
        $proxy = new Twemproxy();
        $limiter = new SlidingWindowLimiter($proxy->store(), 5, 3600);
        $decision = $limiter->attempt('key', 3);
        array_map(static fn(Redis $shard) => $shard->shutDownAndSave(), $proxy->shards);
        self::assertTrue($limiter->peek('key')->degraded);
        $decision->refund();
        array_map(static fn(Redis $shard) => $shard->start(), $proxy->shards);

        self::assertSame(0, self::used($limiter));
    }

    public function testDiagnoseNamesARedisThatIsTooFarForTheDefaultTimeout(): void
    {
        $link = new SlowLink($redis = new Redis([Redis::SAVES]), 0.21);
        $store = $redis->store(url: $link->url, timeoutSeconds: 10, connectTimeoutSeconds: 10, listsDenials: false);

        self::assertStringContainsString('Keep timeoutSeconds well above that', $store->diagnose()[0]);
    }

    public function testAMissingDatabaseIsAWrongSettingUnlessItIsNotRequired(): void
    {
        [$single, $usual, $proxy] = [new Redis(['databases 1']), new Redis(), new Twemproxy()];
        foreach ([$single->url(), $usual->url(), $proxy->url] as $url) {
            $store = $single->store(url: "{$url}/1", requiresDatabase: false);
            self::assertSame(3, self::admitted(self::strict($store, 3), 5));
        }
        self::assertSame([1, 0, 0], [$single->call('DBSIZE'), $usual->call('DBSIZE'), $this->logged('Weir')]);

        foreach ([$single->url(), $proxy->url] as $url) {
            $store = $single->store(url: "{$url}/1");
            self::assertThrows(StoreException::class, 'set requiresDatabase to false', $store->ping(...));
        }
    }

    public function testABusyServerIsNotTakenForOneWithoutTheDatabase(): void
    {
        $redis = new Redis(['lua-time-limit 1']);
        $script = new Fork(static fn() => $redis->call('EVAL', 'while true do end', 0));
        $store = $redis->store(url: "{$redis->url()}/1", requiresDatabase: false, connectTimeoutSeconds: 10);
        Scratch::waitUntil('the script', static function () use ($redis): bool {
            try {
                return $redis->call('PING') !== 'PONG';
            } catch (RuntimeException) {
                return true;
            }
        });
        self::assertThrows(StoreException::class, 'BUSY', $store->ping(...));
        $redis->call('SCRIPT', 'KILL');
        self::assertThrows(RuntimeException::class, 'killed', $script->result(...));
        $store->ping();
        self::strict($store, 3)->allow('key');
        self::assertSame([null, 'keys=1'], [$redis->info('db0'), strtok($redis->info('db1'), ',')]);
    }

    public function testManyLoginsKeepAHundredSocketsAndTheBusyOneKeepsItsOwn(): void
    {
        $redis = new Redis(['user default on nopass ~* +@all', 'user tenant on nopass ~* +@all']);
        $limiter = static fn(int $token) => self::strict(
            $redis->store(prefix: 'weir:', username: 'tenant', password: "token-{$token}", timeoutSeconds: 10),
            10_000,
        );
        $before = (int) $redis->info('total_connections_received');
        $kept = [];
        foreach (range(1, 1200) as $token) {
            ($kept[] = $limiter($token))->allow('key');
            $limiter(0)->allow('key');
        }
        self::assertSame(1202, (int) $redis->info('total_connections_received') - $before, 'with the one that asks');
        self::assertSame(100, substr_count($redis->call('CLIENT', 'LIST'), 'user=tenant'));
        self::assertSame(2401, $kept[0]->attempt('key')->used());
    }
}
