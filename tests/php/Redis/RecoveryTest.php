<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\CalendarLimiter;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Period;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\TallyLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Scratch;

/** After an outage, Redis holds what was really used, and no honest client pays for it. */
final class RecoveryTest extends OutageTestCase
{
    public function testNoSlotStaysTakenAfterABlipAmongBusyWorkers(): void
    {
        $limiter = new ConcurrencyLimiter($store = $this->storeOn(clock: null), 8, 300);
        $done = Scratch::folder() . '/done';
        $work = static function () use ($limiter, $done): int {
            for ($degraded = 0; !is_file($done); $held->release()) {
                $degraded += (int) ($held = $limiter->attempt('key'))->degraded;
                usleep(5000);
            }

            return $degraded;
        };
        $workers = array_map(static fn() => new Fork($work), range(1, 12));
        foreach (range(1, 6) as $_) {
            usleep(40_000);
            $this->breakRedis();
            usleep(40_000);
            $this->mendRedis($store);
        }
        touch($done);
        self::assertGreaterThan(0, array_sum(array_map(static fn(Fork $worker) => $worker->result(), $workers)));
        $limiter->peek('key');
        self::assertSame(0, self::used(new ConcurrencyLimiter($this->elsewhere(clock: null), 8, 300)));
    }

    public function testAFrozenRedisIsChargedOnlyForTheCallsThatTimedOut(): void
    {
        $quota = static fn(Store $store) => new CalendarLimiter($store, 10_000_000, Period::Month);
        $leased = static fn(Store $store) => new FixedWindowLimiter($store, 10_000_000, 3600, leaseSeconds: 0.05);
        $store = $this->storeOn(timeoutSeconds: 0.2);
        $closed = new FixedWindowLimiter($store, 0, 60);
        $quota($this->storeOn())->peek('key');
        $this->breakRedis('frozen');
        // Long enough for two probes, which Redis runs when it wakes.
        for ([$calls, $end] = [0, microtime(true) + 2.8]; microtime(true) < $end; $calls++, usleep(2000)) {
            $quota($store)->attempt('key', 4000)->settle(100);
            self::assertFalse(
                (new CombinedLimit())->add($quota($store), 'key', 4000)->add($closed, 'key')->attempt()->allowed,
            );
            self::assertSame(10, self::admitted($leased($store), 10));
        }
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        self::assertBetween(100 * $calls, (100 * $calls) + (2 * 4000), self::used($quota($this->elsewhere())));
        self::assertSame(10 * $calls, self::used($leased($this->elsewhere())));
    }

    #[TestWith([true])]
    #[TestWith([false])]
    public function testACallThatRedisRunsAfterItsHoldHasEndedLeavesNoSlotTaken(bool $isReleased): void
    {
        $slots = static fn(Store $store) => new ConcurrencyLimiter($store, 1, 1);
        $slots($store = $this->storeOn(clock: null, timeoutSeconds: 0.3))->attempt('key')->release();
        $there = $slots($this->elsewhere(clock: null));
        $this->breakRedis('frozen');
        $held = $slots($store)->attempt('key');
        // This opens the breaker, so that nothing more is sent.
        self::serveOtherKeys($store);
        $isReleased && $held->release();
        usleep(1_100_000);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        self::assertSame([true, 0], [$held->allowed, self::used($there)]);
    }

    #[TestWith(['extend'])]
    #[TestWith(['release'])]
    public function testAHoldThatWasFoundLostChangesNothingInAnOutage(string $change): void
    {
        $limiter = new ConcurrencyLimiter($store = $this->storeOn(), 1, 60);
        $lost = $limiter->attempt('key');
        $this->now += 61;
        $held = $limiter->attempt('key');
        self::assertFalse($lost->extend());
        $this->breakRedis('unreachable');
        self::assertNotTrue($lost->$change());
        self::assertFalse($limiter->allow('key'));
        $this->mendRedis($store);
        $held->release();
        self::assertSame(0, self::used($limiter));
    }

    #[TestWith([true])]
    #[TestWith([false])]
    public function testOnlyAHitOpensAWindowInAnOutage(bool $isTally): void
    {
        $store = $this->storeOn();
        $limiter = $isTally ? new TallyLimiter($store, 5, 60) : new FixedWindowLimiter($store, 5, 60, aligned: false);
        $limiter->allow('key');
        $this->now += 61;
        $limiter->peek('key');
        $this->breakRedis();
        $this->now += 59;
        self::assertSame(60.0, $limiter->attempt('key', 5)->resetAfter);
        $this->now += 2;
        self::assertFalse($limiter->allow('key'));
        $this->mendRedis($store);
        self::assertSame(58.0, $limiter->attempt('key')->retryAfter);
    }

    #[TestWith(['counter', 7])]
    #[TestWith(['fixed-unaligned', 0])]
    #[TestWith(['tally', 0])]
    public function testUseBehindAnUnconfirmedPaymentKeepsItsWindow(string $algorithm, int $usedLater): void
    {
        $limiter = self::limiter($algorithm, $this->storeOn(), 10, 60);
        // This refusal leaves the breaker closed, so the next call sends the lock-out.
        $this->redis->call('ACL', 'SETUSER', 'default', '-eval', '-evalsha');
        self::assertThrows(StoreException::class, '', static fn() => $limiter->block('key', 600));
        $this->now = 10;
        $limiter->charge('key', 5);
        $this->now = 65;
        $limiter->charge('key', 3);
        $this->redis->call('ACL', 'SETUSER', 'default', '+@all');
        self::assertFalse($limiter->peek('key')->degraded);
        $this->now = 71;
        self::assertSame($usedLater, self::used($limiter));
    }

    public function testABlockThatRedisRefusesForOneKeyHoldsOnThisHost(): void
    {
        $limiter = new FixedWindowLimiter($this->storeOn(), 10, 60);
        $limiter->allow('key');
        $this->redis->call('SET', $this->redis->call('KEYS', '*')[0], 'foreign');
        self::assertThrows(StoreException::class, 'foreign data', static fn() => $limiter->block('key', 600));
        self::assertTrue($limiter->attempt('key')->lockedOut);
    }

    #[DataProvider('metered')]
    public function testACallIsSettledExactlyWhereverTheOutageFalls(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 12_000, 3600);
        $before = $limiter->attempt('key', 4000);
        $this->breakRedis();
        [$first, $second] = [$limiter->attempt('key', 4000), $limiter->attempt('key', 4000)];
        $before->settle(100);
        self::assertTrue($limiter->allow('key', 3900), 'the refund counts on this host at once');
        $this->now = 1;
        $first->settle(20);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $second->settle(3);
        // The bucket has refilled 3 in that second.
        $expected = $algorithm === 'bucket' ? 4020 : 4023;
        self::assertSame($expected, self::used(self::limiter($algorithm, $this->elsewhere(), 12_000, 3600)));
    }

    #[DataProvider('metered')]
    public function testCallsThatOverlapTwoBlipsAreSettledExactly(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 12_000, 3600);
        $this->breakRedis();
        $first = $limiter->attempt('key', 4000);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $this->now = 0.01;
        $this->breakRedis();
        $second = $limiter->attempt('key', 4000);
        $first->settle(100);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $second->settle(20);
        self::assertSame(120, self::used(self::limiter($algorithm, $this->elsewhere(), 12_000, 3600)));
    }

    #[DataProvider('metered')]
    public function testTwoHostsThatBeginAKeyInOneOutageBothSettleAfterIt(string $algorithm): void
    {
        $stores = array_map($this->storeOn(...), $hosts = Host::several(2));
        $limiters = array_map(static fn($store) => self::limiter($algorithm, $store, 12_000, 3600), $stores);
        $this->breakRedis();
        $first = $limiters[0]->attempt('key', 4000);
        $this->now = 0.01;
        $second = $limiters[1]->attempt('key', 4000);
        $this->mendRedis(...$stores);
        array_map(self::serveOtherKeys(...), $stores);
        $second->settle(20);
        $first->settle(100);
        self::assertSame(120, self::used($limiters[0]));
        unset($hosts);
    }

    #[TestWith(['fixed-unaligned'])]
    #[TestWith(['tally'])]
    public function testTheRefundOfADebtTakesNothingFromTheNextWindow(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 100, 60);
        $this->breakRedis();
        $owed = $limiter->attempt('key', 30);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $this->now = 61;
        $limiter->allow('key', 40);
        $owed->refund();
        self::assertSame(40, self::used($limiter));
    }

    #[DataProvider('metered')]
    public function testADebtThatOverdrawsALimitCostsNobodyTheirRefund(string $algorithm): void
    {
        $here = self::limiter($algorithm, $store = $this->storeOn(), 100, 3600);
        $earlier = ($there = self::limiter($algorithm, $this->elsewhere(), 100, 3600))->attempt('key', 60);
        $here->peek('key');
        $this->breakRedis();
        $here->attempt('key', 10)->settle(50);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $earlier->settle(5);
        self::assertSame(55, self::used($there));
    }

    /** A log cannot tell a debt's entry from another host's. */
    #[TestWith([1, 4000])]
    #[TestWith([3, 1500])]
    #[TestWith([100, 50])]
    public function testALogSettlesADebtAmongAnotherHostsCalls(int $calls, int $cost): void
    {
        $log = static fn(Store $store) => new SlidingWindowLimiter($store, 20_000, 3600);
        [$here, $there] = [$log($store = $this->storeOn()), $log($this->elsewhere())];
        $this->breakRedis();
        $owed = $here->attempt('key', 4000);
        $this->now = 2;
        $here->allow('key', 7);
        $this->mendRedis($store);
        $this->now = 1;
        $others = array_map(static fn() => $there->attempt('key', $cost), range(1, $calls));
        $this->now = 3;
        self::serveOtherKeys($store);
        $owed->settle(100);
        array_map(static fn($other) => $other->settle(10), $others);
        self::assertSame(107 + (10 * $calls), self::used($there));
    }

    public function testTheRefundOfADebtThatHasAgedOutTakesNothingFromLaterUse(): void
    {
        $limiter = new SlidingWindowLimiter($store = $this->storeOn(), 100, 80);
        $this->breakRedis();
        $owed = $limiter->attempt('key', 30);
        $this->mendRedis($store);
        $this->now = 5;
        $limiter->allow('key', 40);
        $this->now = 81;
        $limiter->allow('key');
        $this->now = 82;
        $owed->refund();
        self::assertSame(41, self::used($limiter));
    }

    public function testASteadyClientOfThreeHostsIsNotDeniedAfterAnOutageOfOneWindow(): void
    {
        $stores = array_map($this->storeOn(...), $hosts = Host::several(3));
        $limiters = array_map(
            static fn($store) => new SlidingWindowLimiter($store, 120, 60, lockoutSeconds: 900),
            $stores,
        );
        for ($call = $denied = 0; $call < 450; $this->now = ++$call / 1.5) {
            match ($call) {
                180 => $this->breakRedis(),
                270 => $this->mendRedis(...$stores),
                default => null,
            };
            $denied += (int) !$limiters[$call % 3]->allow('key');
        }
        self::assertSame(0, $denied);
        unset($hosts);
    }

    /** Past 4,000 newer entries, a debt is dated as early as that allows. */
    #[TestWith([50, 0])]
    #[TestWith([4100, 14])]
    public function testALogTakesADebtAtItsOwnTimeAndNeverDropsIt(int $newer, int $leftAfterItsWindow): void
    {
        $log = static fn(Store $store) => new SlidingWindowLimiter($store, 10_000, 60);
        [$here, $there] = [$log($store = $this->storeOn()), $log($this->elsewhere())];
        $this->breakRedis();
        $here->allow('key', 9);
        $this->now = 10;
        $here->allow('key', 5);
        $this->now = 30;
        $this->mendRedis($store);
        self::admitted($there, $newer);
        self::serveOtherKeys($store);
        self::assertSame($newer + 14, self::used($there));
        $this->now = 80;
        self::assertSame($newer + $leftAfterItsWindow, self::used($there));
    }

    public function testTheFallbackLocksOutOnlyForUseThatSurelyCounts(): void
    {
        $limiter = new SlidingWindowLimiter($this->storeOn(), 5, 80, lockoutSeconds: 900);
        $limiter->allow('honest', 4);
        $this->now = 9;
        $limiter->allow('honest');
        $this->breakRedis();
        self::assertSame([5, true], [self::admitted($limiter, 6, 'greedy'), $limiter->peek('greedy')->lockedOut]);
        // Four of its five have aged out, which the host cannot tell yet.
        $this->now = 81;
        self::assertFalse($limiter->attempt('honest')->lockedOut);
        $this->now = 90;
        self::assertTrue($limiter->allow('honest'));
    }

    public function testAResetOnAnotherHostStandsOnceThisOneHasHadTraffic(): void
    {
        $login = static fn(Store $store) => new SlidingWindowLimiter($store, 2, 60, lockoutSeconds: 900);
        [$here, $there] = [$login($store = $this->storeOn()), $login($this->elsewhere())];
        $this->breakRedis();
        self::assertSame(2, self::admitted($here, 3));
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        self::assertTrue($there->peek('key')->lockedOut);
        $there->reset('key');
        self::assertSame([true, true], [$here->allow('key'), $there->allow('key')]);
    }
}
