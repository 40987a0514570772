<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

final class ClusterTest extends WeirTestCase
{
    private static ?Cluster $cluster;

    public static function setUpBeforeClass(): void
    {
        self::$cluster = new Cluster('secret');
    }

    public static function tearDownAfterClass(): void
    {
        self::$cluster = null;
    }

    private static function clusterStore(mixed ...$arguments): Store
    {
        return self::$cluster->store(...$arguments, password: 'secret', timeoutSeconds: 10);
    }

    private static function strict(Store $store, int $limit, ?string $name = null): SlidingWindowLimiter
    {
        return new SlidingWindowLimiter($store, $limit, 3600, $name, OnFailure::Throw);
    }

    public function testClientsSpreadAndOneKeysLimitsStayAtomicWhateverItsBraces(): void
    {
        $primaries = array_slice(self::$cluster->nodes, 0, 3);
        $calls = static fn() => array_map(static fn(Redis $node) => $node->scriptCalls(), $primaries);
        foreach (['a:', '{b}:', 'c{}:', 'd{', 'e}'] as $prefix) {
            $store = self::clusterStore(prefix: Scratch::name() . $prefix);
            $before = $calls();
            $keys = ['', '}', '{', '{}', '}{x}', 'a{b}c', str_repeat('}', 200), ...range(1, 33)];
            foreach ($keys as $key) {
                $both = (new CombinedLimit())->add(self::strict($store, 5, '{x}'), $key)->add(
                    self::strict($store, 5, 'y'),
                    $key,
                );
                self::assertTrue($both->attempt()->allowed);
            }
            $made = array_map(static fn($after, $earlier) => $after - $earlier, $calls(), $before);
            self::assertSame(count($keys), array_sum($made), 'one script call each, and no redirect');
            self::assertGreaterThan(0, min($made));
        }
    }

    public function testALimitAcrossSlotsNeverAdmitsTooManyAndRefundsOnDenial(): void
    {
        $store = self::clusterStore();
        $all = (new CombinedLimit())->add(self::strict($store, 1000), self::$cluster->keyOn(0))->add(
            self::strict($store, 100),
            self::$cluster->keyOn(1),
        )->add(self::strict($store, 1000), self::$cluster->keyOn(2));
        $admitted = Fork::race(16, static fn() => count(array_filter(
            range(1, 50),
            static fn() => $all->attempt()->allowed,
        )));
        self::assertSame(100, array_sum($admitted));
        self::assertSame([900, 0, 900], array_column($all->peek()->parts(), 'remaining'));
    }

    public function testAFloodAcrossSlotsStaysOffRedisAndLocksNobodyOut(): void
    {
        $calls = static fn() => array_sum(array_map(
            static fn(Redis $node) => $node->scriptCalls(),
            self::$cluster->nodes,
        ));
        $attempts = static fn(Store $store, float $lockout) => (new CombinedLimit())->add(
            new SlidingWindowLimiter($store, 1, 3600, lockoutSeconds: $lockout),
            self::$cluster->keyOn(0),
        )->add(self::strict($store, 0), self::$cluster->keyOn(2));
        $flood = static fn(CombinedLimit $both) => array_filter(
            range(1, 300),
            static fn() => $both->attempt()->allowed,
        );

        $before = $calls();
        self::assertSame([], $flood($attempts(self::clusterStore(denialCacheSeconds: 600), 0)));
        self::assertLessThan(10, $calls() - $before);

        $both = $attempts(self::clusterStore(denialCacheSeconds: 0), 900);
        Fork::race(4, static fn() => $flood($both));
        self::assertTrue($both->peek()->parts()[0]->allowed);
    }

    public function testAFullSeedStillTellsWhereTheOtherShardsAre(): void
    {
        $this->captureLog();
        $seed = self::$cluster->nodes[2];
        $degraded = static fn(int $shard) => (new Fork(static fn() => (new SlidingWindowLimiter(
            self::clusterStore(url: "redis+cluster://127.0.0.1:{$seed->port}"),
            5,
            60,
        ))->attempt(self::$cluster->keyOn($shard))->degraded))->result();
        $seed->call('CONFIG', 'SET', 'maxmemory', '1');
        $answers = [$degraded(2), $degraded(0), sleep(1), $degraded(0)];
        $seed->call('CONFIG', 'SET', 'maxmemory', '0');
        self::assertSame([[true, false, 0, false], 0], [$answers, $this->logged('is back')]);
    }

    public function testItFollowsASlotWhileAndAfterItMoves(): void
    {
        [, $source, $target] = self::$cluster->nodes;
        $store = self::clusterStore();
        $key = self::$cluster->keyOn(1);
        $slot = self::$cluster->slotOf($key);
        $both = (new CombinedLimit())->add(self::strict($store, 10, 'old'), $key)->add(
            self::strict($store, 10, 'new'),
            $key,
        );
        $used = static fn() => array_map(static fn($part) => $part->used(), $both->attempt()->parts());
        self::strict($store, 10, 'old')->allow($key);

        $target->call('CLUSTER', 'SETSLOT', $slot, 'IMPORTING', $source->call('CLUSTER', 'MYID'));
        $source->call('CLUSTER', 'SETSLOT', $slot, 'MIGRATING', $target->call('CLUSTER', 'MYID'));
        $target->call('SCRIPT', 'FLUSH');
        self::assertSame([2, 1], $used(), 'one key here, one there');

        $keys = $source->call('CLUSTER', 'GETKEYSINSLOT', $slot, 100);
        $source->call('MIGRATE', '127.0.0.1', $target->port, '', 0, 5000, 'AUTH', 'secret', 'KEYS', ...$keys);
        self::assertSame([3, 2], $used(), 'ASK');

        foreach ([$target, $source] as $node) {
            $node->call('CLUSTER', 'SETSLOT', $slot, 'NODE', $target->call('CLUSTER', 'MYID'));
        }
        self::assertSame([4, 3], $used(), 'MOVED');
    }

    public function testLeasesDebtsAndSlotsStayExactWhileTheirSlotMoves(): void
    {
        $this->captureLog();
        [, $source, $target] = self::$cluster->nodes;
        [$key, $prefix, $hosts] = [self::$cluster->keyOn(1), Scratch::name() . ':', Host::several(3)];
        $slot = self::$cluster->slotOf($key);
        $stores = array_map(static fn(Host $host) => $host->run(static fn() => self::clusterStore(
            prefix: $prefix,
            clock: static fn() => self::EPOCH,
        )), $hosts);
        $inTurn = static fn(int $calls, callable $limiter) => array_map(
            static fn($call) => $limiter($stores[$call % 3])->attempt($key),
            range(1, $calls),
        );
        $leased = static fn(Store $store) => new TokenBucketLimiter($store, 1000, 1, leaseSeconds: 0.05);
        $quota = static fn(Store $store) => new SlidingWindowLimiter($store, 10, 3600);
        $inTurn(3, $leased);
        $inTurn(3, $quota);
        $source->call('CONFIG', 'SET', 'maxmemory', '1');
        self::assertTrue($quota($stores[0])->attempt($key, 4)->degraded);
        $source->call('CONFIG', 'SET', 'maxmemory', '0');

        $target->call('CLUSTER', 'SETSLOT', $slot, 'IMPORTING', $source->call('CLUSTER', 'MYID'));
        $source->call('CLUSTER', 'SETSLOT', $slot, 'MIGRATING', $target->call('CLUSTER', 'MYID'));
        $stores[0]->ping();
        $decisions = [
            ...$inTurn(1500, $leased),
            ...$inTurn(6, static fn($store) => new ConcurrencyLimiter($store, 2, 60)),
        ];
        self::assertSame([997 + 2, 0], [
            count(array_filter(array_column($decisions, 'allowed'))),
            count(array_filter(array_column($decisions, 'degraded'))),
        ]);
        self::assertSame(3, self::admitted($quota($stores[0]), 9, $key), 'the debt that has to wait counts on top');

        $keys = $source->call('CLUSTER', 'GETKEYSINSLOT', $slot, 100);
        $source->call('MIGRATE', '127.0.0.1', $target->port, '', 0, 5000, 'AUTH', 'secret', 'KEYS', ...$keys);
        foreach ([$target, $source] as $node) {
            $node->call('CLUSTER', 'SETSLOT', $slot, 'NODE', $target->call('CLUSTER', 'MYID'));
        }
        self::assertSame([10, 10, 10], array_map(static fn($store) => self::used($quota($store), $key), $stores));
    }

    public function testANodeUnderThePlainSchemeSaysWhatToUse(): void
    {
        $this->captureLog();
        $limiter = self::strict($store = self::$cluster->nodes[0]->store(password: 'secret'), 1);
        self::assertThrows(
            StoreException::class,
            'use redis+cluster://',
            static fn() => $limiter->allow(self::$cluster->keyOn(2)),
        );
        self::assertStringContainsString('use redis+cluster://', $store->warnings()[0]);
        self::assertTrue($limiter->allow(self::$cluster->keyOn(0)), "the node's own keys are still decided");
        foreach (self::$cluster->nodes as $node) {
            self::assertThrows(
                StoreException::class,
                'use redis+cluster://',
                $node->store(password: 'secret')->ping(...),
            );
        }
    }

    public function testADeadShardDegradesOnlyItsKeysUntilItsReplicaIsPromoted(): void
    {
        $this->captureLog();
        $cluster = new Cluster();
        [$lost, $kept] = [$cluster->keyOn(0), $cluster->keyOn(1)];
        $limiter = new SlidingWindowLimiter($store = $cluster->store(), 5, 3600);
        $both = (new CombinedLimit())->add($limiter, $lost)->add($limiter, $kept);
        $both->attempt();
        Scratch::waitUntil('replication', static fn() => $cluster->nodes[3]->call('DBSIZE') === 1);

        $cluster->nodes[0]->freeze();
        self::assertSame([true, false], array_column($both->attempt()->parts(), 'degraded'));
        $cluster->nodes[0]->kill();
        self::assertSame([true, false], array_column($both->attempt()->parts(), 'degraded'));
        self::assertTrue($store->stats()['breakerOpen']);

        Scratch::waitUntil('the promotion', static fn() => !$limiter->peek($lost)->degraded);
        self::assertSame([1, 1], array_column($both->attempt()->parts(), 'remaining'), 'with the two in the outage');
        self::assertFalse($store->stats()['breakerOpen']);
        $store->ping();
    }
}
