<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Twemproxy;

/** The list of who is denied, across hosts and while Redis refuses or fails. */
final class DeniedTest extends OutageTestCase
{
    private const ENTRIES = 'weir:{denied}1:entries';
    private const RANKS = 'weir:{denied}1:ranks';
    /** The manual's ACL for decisions, without the commands for the list. */
    private const ACL_FOR_DECISIONS = 'on >hunter2 ~weir:* -@all +eval +evalsha +time +get +set +setrange +pexpire +pttl +unlink +lindex +lset +rpush +ltrim +select +info';

    public static function deployments(): iterable
    {
        return self::product(['one server', 'Cluster', 'proxy']);
    }

    public function testAnOperatorLeavesNoSegmentBehind(): void
    {
        [$web, $operator] = Host::several(2);
        $login = new SlidingWindowLimiter($web->store($this->redis->url(), timeoutSeconds: 10), 1, 60);
        $login->block('ada', 900);
        $login->attempt('ada')->report('ada');

        $store = $operator->store($this->redis->url(), timeoutSeconds: 10);
        $store->ping();
        self::assertSame([0, [], [], 'noeviction'], [
            $store->stats()['denied'],
            $store->top(),
            $store->diagnose(),
            $store->evictionPolicy(),
        ]);
        self::assertSame([1, 1, 1], [count($store->denied()), $store->unblockLabel('ada'), $store->resetLabel('ada')]);
        self::assertSame([], glob("{$operator->directory}/*"));
    }

    #[DataProvider('deployments')]
    public function testAClientLockedOutThroughOneHostIsFreedFromAnother(string $deployment): void
    {
        $servers = match ($deployment) {
            'one server' => $this->redis,
            'Cluster' => new Cluster(),
            'proxy' => new Twemproxy(),
        };
        $settings = ['prefix' => 'app:', 'timeoutSeconds' => 10, 'proxy' => $deployment === 'proxy'];
        $hosts = Host::several(3);
        $stores = array_map(static fn(Host $host) => $host->run(static fn() => $servers->store(...$settings)), $hosts);
        $logins = array_map(
            static fn(Store $store) => new SlidingWindowLimiter($store, 3, 60, 'login', lockoutSeconds: 900),
            $stores,
        );
        // Enough keys to meet every shard.
        $keys = range(1, 12);
        foreach ($keys as $key) {
            self::admitted($logins[0], 3, $key);
            $logins[0]->attempt($key)->report("user {$key}");
            self::assertSame([false, false, false], array_map(static fn($login) => $login->allow($key), $logins));
        }
        self::assertSame(array_fill(0, 12, true), array_column($stores[1]->denied(), 'lockedOut'));

        foreach (array_slice($keys, 1) as $key) {
            self::assertSame(1, $stores[1]->resetLabel("user {$key}"));
        }
        self::assertTrue($logins[1]->peek(2)->allowed && $logins[1]->allow(12), 'at once where it was freed');
        $logins[1]->reset(12);
        usleep(1_000_000);
        foreach ($keys as $key) {
            self::assertSame(array_fill(0, 3, $key > 1), array_map(static fn($login) => $login->allow($key), $logins));
        }
        self::assertSame(['user 1'], array_column($stores[2]->denied(), 'label'));
        self::assertSame([], preg_grep('/list of denials/', $stores[2]->diagnose()));
    }

    public function testAFloodOnOneKeyWritesOnceAndAnAdmissionNever(): void
    {
        $limiter = new SlidingWindowLimiter($this->storeOn(), 100, 60);
        foreach (range(1, 500) as $call) {
            $limiter->attempt('key')->report('ada');
            $call === 100 && self::assertSame(1, $this->redis->call('DBSIZE'));
        }
        self::assertStringStartsWith('calls=1,', $this->redis->info('cmdstat_zadd'));
        self::assertBetween(600_000 - 60_000, 3_600_000, $this->redis->call('PTTL', self::ENTRIES));
        self::assertBetween(600_000 - 60_000, 3_600_000, $this->redis->call('PTTL', self::RANKS));
    }

    public function testWithListsDenialsOffNoLabelReachesRedis(): void
    {
        $store = $this->storeOn(listsDenials: false);
        (new FixedWindowLimiter($store, 0, 60))
            ->attempt('key')
            ->report('ada');
        self::assertSame([[], 0], [$store->diagnose(), $this->redis->call('DBSIZE')]);
        self::assertNull($this->redis->info('cmdstat_hlen'));
    }

    public function testAUserWhoMayOnlyDecideLosesOnlyTheListAndIsToldWhatToAdd(): void
    {
        $this->redis->call('ACL', 'SETUSER', 'app', ...explode(' ', self::ACL_FOR_DECISIONS));
        $store = $this->storeOn(username: 'app', password: 'hunter2');
        $limiter = new SlidingWindowLimiter($store, 1, 60, lockoutSeconds: 900);
        foreach (range(1, 30) as $call) {
            ($decision = $limiter->attempt($call % 10))->report("user {$call}");
            self::assertSame([$call <= 10, false], [$decision->allowed, $decision->degraded]);
        }
        $store->ping();
        self::assertSame([false, [], 20], [$store->stats()['breakerOpen'], $store->warnings(), count($store->top(99))]);
        self::assertSame([1, 1, 0], array_map($this->logged(...), ['Weir:', 'refuses the list', 'hunter2']));
        self::assertThrows(StoreException::class, '+hscan', $store->denied(...));
        self::assertThrows(StoreException::class, '+hscan', static fn() => $store->resetLabel('user 11'));

        [$warning] = $store->diagnose();
        $grants = preg_match_all('/\+\w+/', $warning, $found) > 0 ? $found[0] : self::fail($warning);
        foreach ($grants as $grant) {
            $this->redis->call('ACL', 'SETUSER', 'app', ...[...$grants, '-' . substr($grant, 1)]);
            self::assertCount(1, $store->diagnose(), "without {$grant}");
        }
        $this->redis->call('ACL', 'SETUSER', 'app', ...$grants);
        self::assertSame([[], []], [$store->diagnose(), $this->redis->call('KEYS', '*denied*')]);
        $this->now = 10;
        $limiter->attempt(1)->report('ada');
        self::assertSame([1, true], [$store->resetLabel('ada'), $limiter->allow(1)]);
    }

    public static function faults(): iterable
    {
        return self::product(self::FAULTS);
    }

    #[DataProvider('faults')]
    public function testAWriteThatFailsOpensNoBreakerAndIsMadeUpFor(string $fault): void
    {
        $store = $this->storeOn(timeoutSeconds: self::timeoutFor($fault) * 2);
        $limiter = new FixedWindowLimiter($store, 0, 60);
        $decision = $limiter->attempt('key');
        $this->breakRedis($fault);
        array_map($decision->report(...), ['ada', ...array_map(strval(...), range(1, 20))]);
        self::assertSame([false, 0], [$store->stats()['breakerOpen'], $this->logged('Weir:')]);

        $this->mendRedis();
        self::assertFalse($limiter->attempt('key')->degraded);
        self::assertLessThanOrEqual(3, count($store->denied()), 'a silent server holds up only the first few');
        $decision->report('20');
        self::assertCount(1, $store->denied('20'));
    }

    public function testAnOutageIsAnErrorAndListsNobody(): void
    {
        $store = $this->storeOn();
        $this->breakRedis('unreachable');
        foreach ([OnFailure::Deny, OnFailure::Local] as $policy) {
            (new FixedWindowLimiter($store, 0, 60, onFailure: $policy))
                ->attempt('key')
                ->report('ada');
        }
        self::assertThrows(StoreException::class, 'cannot connect', $store->denied(...));
        self::assertThrows(StoreException::class, 'cannot connect', static fn() => $store->unblockLabel('ada'));
        self::assertMatchesRegularExpression('/^Redis at .*cannot connect.*$/D', implode("\n", $store->diagnose()));
        $this->mendRedis($store);
        self::assertSame([], $store->denied());
    }

    public function testDamagedEntriesAndForeignStatesHideNoOthers(): void
    {
        $store = $this->storeOn();
        $limiter = new FixedWindowLimiter($store, 0, 60);
        $limiter->attempt('a')->report('ada');
        [$entry] = $this->redis->call('HVALS', self::ENTRIES);
        $limiter->attempt('b')->report('bob');
        $this->redis->call('HSET', 'weir:{:b}1f:60:0', 'foreign', 'data');
        foreach (range(0, strlen($entry) - 1) as $at) {
            $this->redis->call('HSET', self::ENTRIES, "cut {$at}", substr($entry, 0, $at));
        }
        self::assertSame(['ada', 'bob'], array_column($store->denied(), 'label'));
        foreach (range(0, strlen($entry) - 1) as $at) {
            foreach (["\0", "\x0f", "\xff"] as $byte) {
                $this->redis->call('HSET', self::ENTRIES, 'changed', substr_replace($entry, $byte, $at, 1));
                self::assertContains('bob', array_column($store->denied(), 'label'));
            }
        }
    }

    public function testTheListStartsAnewIfRedisEvictsHalfOfItAndDropsWhatHasEnded(): void
    {
        $store = $this->storeOn();
        $limiter = new FixedWindowLimiter($store, 0, 60);
        $sizes = fn() => [$this->redis->call('HLEN', self::ENTRIES), $this->redis->call('ZCARD', self::RANKS)];
        $limiter->attempt('a')->report('ada');
        $this->redis->call('DEL', self::RANKS);
        $limiter->block('b', 60);
        $limiter->block('c', 86_400);
        array_map(static fn($key) => $limiter->attempt($key)->report($key), ['b', 'c', 'd']);
        self::assertSame([3, 3], $sizes());
        $this->now = 661;
        $limiter->attempt('e')->report('e');
        self::assertSame([[2, 2], ['e', 'c']], [$sizes(), array_column($store->denied(), 'label')]);
    }

    public function testDiagnoseWarnsOfAnEvictionPolicy(): void
    {
        $store = $this->storeOn();
        self::assertSame([], $store->diagnose());
        $this->redis->call('CONFIG', 'SET', 'maxmemory', '1gb');
        $this->redis->call('CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');
        self::assertStringContainsString('maxmemory-policy is allkeys-lru', implode('', $store->diagnose()));
        $this->redis->call('ACL', 'SETUSER', 'default', '-info');
        self::assertStringContainsString('refuses INFO', implode('', $store->diagnose()));
    }
}
