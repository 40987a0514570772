<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\StoreException;
use Weir\TallyLimiter;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;
use Weir\TokenBucketLimiter;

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

    #[DataProvider('metered')]
    public function testTheHostCountsARefundAfterThatOfADebtWhichWasSentInVain(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 100, 3600);
        $stored = $limiter->attempt('key', 50);
        $this->breakRedis();
        $owed = $limiter->attempt('key', 50);
        $this->mendRedis($store);
        $this->breakRedis();
        $limiter->peek('key');
        $owed->refund();
        $stored->refund();
        self::assertSame(60, $limiter->attempt('key', 60)->used());
        $this->mendRedis($store);
        self::assertSame(60, self::used($limiter));
    }

    public function testABucketThatIsFarPastItsCapacityGetsItsSettlementHoweverLate(): void
    {
        $bucket = new TokenBucketLimiter($store = $this->storeOn(), 10, 10);
        $estimates = [$bucket->charge('key', 300), $bucket->charge('key', 300)];
        $this->breakRedis();
        array_map(static fn($estimate) => $estimate->settle(5), $estimates);
        $this->now = 25;
        $this->mendRedis($store);
        self::assertSame(0, self::used($bucket));
    }

    /** Each time is a chance for the two charges to be taken for those of one state. */
    public function testARefundNeverTakesFromABucketThatHasBeenFullSince(): void
    {
        $bucket = new TokenBucketLimiter($this->storeOn(), 10, 1);
        $this->breakRedis();
        [$earlier, $losses] = [$bucket->attempt('key'), 0];
        for ($this->now = 2; $this->now < 300_000; $this->now += 2) {
            $later = $bucket->attempt('key');
            $earlier->refund();
            $losses += 1 - $bucket->peek('key')->used();
            $earlier = $later;
        }
        self::assertSame(0, $losses);
    }

    public function testABookingMakesADebtFinalThatTravelsWithIt(): void
    {
        $bucket = new TokenBucketLimiter($store = $this->storeOn(), 10, 1);
        $this->breakRedis();
        $owed = $bucket->attempt('key', 10);
        $this->mendRedis($store);
        $first = $bucket->reserve('key', 60, 10);
        $owed->refund();
        self::assertSame([10.0, 20.0], [$first->delay, $bucket->reserve('key', 60, 10)->delay]);
    }

    #[TestWith([9])]
    #[TestWith([10])]
    public function testARefundOpensATallyWhoseUseWasLoweredBeforeRedisHeardOfIt(int $decrease): void
    {
        $tally = new TallyLimiter($store = $this->storeOn(), 10, 60);
        $this->breakRedis();
        $refunded = $tally->add('key', 10);
        $tally->add('key', -$decrease);
        $refunded->refund();
        self::assertSame(12 - $decrease, $tally->add('key', 12)->used());
        $this->mendRedis($store);
        self::assertSame(12 - $decrease, self::used($tally));
    }

    #[TestWith([10, 0.1, 20, 98])]
    #[TestWith([0.1, 10, 6, 40])]
    public function testADebtRefillsAtItsBucketsNewRate(float $before, float $after, int $seconds, int $used): void
    {
        $store = $this->storeOn();
        [$old, $new] = array_map(
            static fn($rate) => new TokenBucketLimiter($store, 100, $rate, 'plan'),
            [$before, $after],
        );
        $this->breakRedis();
        $old->allow('key', 100);
        $this->mendRedis($store);
        $this->breakRedis();
        $old->peek('key');
        $this->now = $seconds;
        self::assertSame($used, self::used($new));
        $this->mendRedis($store);
        self::assertSame($used, self::used($new));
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
