<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\StoreException;
use Weir\TallyLimiter;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;

/** A refund gives back the same with an outage as without, whatever else happens to its key meanwhile. */
final class OwedRefundTest extends OutageTestCase
{
    #[DataProvider('metered')]
    public function testAResetThatRedisNeverHearsOfKeepsASettlement(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 1000, 3600);
        $estimate = $limiter->attempt('key', 1000);
        $this->breakRedis();
        $estimate->settle(10);
        self::assertThrows(StoreException::class, 'Redis', static fn() => $limiter->reset('key'));
        $this->mendRedis($store);
        self::assertSame(10, self::used($limiter));
    }

    #[DataProvider('metered')]
    public function testItAlsoKeepsThatOfADebtWhichIsPaid(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 1000, 3600);
        $this->breakRedis();
        $estimate = $limiter->attempt('key', 1000);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $this->breakRedis();
        $estimate->settle(10);
        self::assertThrows(StoreException::class, 'Redis', static fn() => $limiter->reset('key'));
        $this->mendRedis($store);
        self::assertSame(10, self::used($limiter));
    }

    #[DataProvider('metered')]
    public function testItDropsARefundTogetherWithItsUnpaidCharge(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 1000, 3600);
        $limiter->attempt('key', 500);
        $this->breakRedis();
        $owed = $limiter->attempt('key', 300);
        // Once its payment has been tried, the debt can no longer shrink, and its refund has to follow it.
        $this->mendRedis($store);
        $this->breakRedis();
        $limiter->peek('key');
        $owed->refund();
        self::assertThrows(StoreException::class, 'Redis', static fn() => $limiter->reset('key'));
        $this->mendRedis($store);
        self::assertSame(500, self::used($limiter));
    }

    #[TestWith([true])]
    #[TestWith([false])]
    public function testATallyThatWasBelowZeroTakesARefund(bool $isChargedInTheOutage): void
    {
        $tally = new TallyLimiter($store = $this->storeOn(), 5, 60);
        $tally->add('key', -1);
        $isChargedInTheOutage && $this->breakRedis();
        $refunded = $tally->attempt('key');
        $isChargedInTheOutage || $this->breakRedis();
        $tally->attempt('key', 5);
        $refunded->refund();
        self::assertSame(4, self::used($tally));
        $this->mendRedis($store);
        self::assertSame(4, self::used($tally));
    }

    #[DataProvider('metered')]
    public function testAResetKeepsTheRefundOfAPaidDebtBesideUseThatIsOwed(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 1000, 3600);
        $this->breakRedis();
        $estimate = $limiter->attempt('key', 500);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $this->now = 0.01;
        $this->breakRedis();
        $limiter->allow('key', 300);
        $estimate->settle(10);
        self::assertSame(310, self::used($limiter));
        self::assertThrows(StoreException::class, 'Redis', static fn() => $limiter->reset('key'));
        $this->mendRedis($store);
        self::assertSame(10, self::used($limiter));
    }

    #[DataProvider('metered')]
    public function testARefundThatTheAclForbidsIsMadeOnceItIsAllowed(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->storeOn(), 1000, 3600);
        $estimate = $limiter->attempt('key', 500);
        $this->redis->call('ACL', 'SETUSER', 'default', '-eval', '-evalsha');
        $estimate->settle(10);
        $this->redis->call('ACL', 'SETUSER', 'default', '+@all');
        self::assertSame(10, self::used($limiter));
    }

    public function testATallyIsLoweredByMoreThanTheFallbackAdded(): void
    {
        $tally = new TallyLimiter($store = $this->storeOn(), 100, 60);
        $tally->add('key', 30);
        $this->breakRedis();
        self::assertSame([32, 12, 13], array_map(static fn($step) => $tally->add('key', $step)->used(), [2, -20, 1]));
        $this->mendRedis($store);
        self::assertSame(13, self::used($tally));
    }

    #[TestWith([30])]
    #[TestWith([0])]
    public function testATallyIsLoweredByAHostThatHasNotSeenItsWindow(int $before): void
    {
        $here = new TallyLimiter($store = $this->storeOn(), 100, 60);
        $there = new TallyLimiter($this->storeOn($other = new Host('2M')), 100, 60);
        $before && $there->add('key', $before);
        $this->now = 10;
        $this->breakRedis();
        array_map(static fn($step) => $here->add('key', $step), [2, -20, 1]);
        $this->now = 20;
        $this->mendRedis($store);
        $after = $here->add('key', 1);
        self::assertSame([$before - 16, $before ? 40.0 : 50.0], [$after->used(), $after->resetAfter]);
        unset($other);
    }

    public function testADecreaseTakesNothingFromTheNextWindow(): void
    {
        $tally = new TallyLimiter($store = $this->storeOn(), 100, 60);
        $tally->add('key', 30);
        $this->breakRedis();
        $tally->add('key', -20);
        $this->now = 61;
        $tally->add('key', 5);
        $this->mendRedis($store);
        self::assertSame(5, self::used($tally));
    }
}
