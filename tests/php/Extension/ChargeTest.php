<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use ValueError;
use Weir\Decision;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\WeirTestCase;

final class ChargeTest extends WeirTestCase
{
    #[DataProvider('storesAndMetered')]
    public function testUseIsRecordedWithOrWithoutRoom(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600);
        $fields = static fn(Decision $decision) => [$decision->allowed, $decision->remaining, $decision->used()];
        self::assertSame([true, 3, 7], $fields($limiter->charge('key', 7)));
        self::assertSame([false, 0, 14], $fields($limiter->charge('key', 7)));
        self::assertSame([false, 0, 14], $fields($limiter->attempt('key')));
        self::assertSame([false, 0, 25], $fields($limiter->charge('fresh', 25)));
    }

    #[DataProvider('storesAndMetered')]
    public function testCallsAreDeniedUntilTheExcessHasFallen(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600);
        $limiter->charge('key', 30);
        $wait = $limiter->attempt('key')->retryAfter;
        // A bucket's debt of 20 refills first. A counter's 30 weigh less than 10 two thirds into the next window.
        self::assertEqualsWithDelta(['bucket' => 21 * 360, 'counter' => 6000][$algorithm] ?? 3600, $wait, 0.001);
        $this->now = $wait - 0.001;
        self::assertFalse($limiter->allow('key'));
        $this->now = $wait;
        self::assertTrue($limiter->allow('key'));
    }

    #[DataProvider('stores')]
    public function testALogForgetsEachChargeAWindowAfterIt(string $kind): void
    {
        $limiter = new SlidingWindowLimiter($this->store($kind), 10, 60);
        foreach (range(0, 39) as $this->now) {
            $limiter->charge('key', 3);
        }
        $used = [];
        foreach ([59, 60, 80, 98, 99] as $this->now) {
            $used[] = self::used($limiter);
        }
        self::assertSame([120, 117, 57, 3, 0], $used);
    }

    #[DataProvider('storesAndMetered')]
    public function testUseStopsAtItsCeilingAndNeverWraps(string $kind, string $algorithm): void
    {
        $store = $this->store($kind);
        $ceilings = $algorithm === 'sliding' ? [10 => 100_000, 1_000_000 => 16_000_000] : [10 ** 9 => 2 ** 40 - 1];
        foreach ($ceilings as $limit => $ceiling) {
            $limiter = self::limiter($algorithm, $store, $limit, 3600);
            foreach ([$ceiling - 1, 1 << 24, PHP_INT_MAX, PHP_INT_MAX, 1] as $cost) {
                $limiter->charge($limit, $cost);
            }
            self::assertSame([$ceiling, false], [self::used($limiter, $limit), $limiter->allow($limit)]);
        }
    }

    #[DataProvider('storesAndMetered')]
    public function testItNeitherStartsNorEndsALockOut(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600, lockoutSeconds: 90_000);
        $limiter->charge('key', 10);
        $limiter->charge('key', 1);
        self::assertLessThan(7200, $limiter->peek('key')->retryAfter);

        $limiter->block('blocked', 50);
        self::assertFalse($limiter->charge('blocked', 4)->allowed);
        self::assertSame([4, 50.0], [self::used($limiter, 'blocked'), $limiter->peek('blocked')->retryAfter]);
    }

    #[DataProvider('storesAndMetered')]
    public function testARefundTakesBackAChargeThatHadNoRoom(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600);
        $limiter->allow('key', 4);
        $limiter->charge('key', 50)->refund();
        self::assertSame(4, self::used($limiter));
    }

    #[DataProvider('storesAndMetered')]
    public function testANegativeCostChangesNothing(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600, onFailure: OnFailure::Allow);
        $limiter->charge('key', 4);
        self::assertThrows(ValueError::class, '$cost', static fn() => $limiter->charge('key', -1));
        self::assertSame(4, $limiter->charge('key', 0)->used());
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testRacingChargesAreAllRecorded(string $kind): void
    {
        $store = $this->store($kind);
        $limiters = array_map(static fn($algorithm) => self::limiter($algorithm, $store, 50, 3600), self::ALGORITHMS);
        $hadRoom = Fork::race(4, static fn() => array_map(static fn($limiter) => count(array_filter(
            range(1, 100),
            static fn() => $limiter->charge('key', 2)->allowed,
        )), $limiters));
        foreach ($limiters as $index => $limiter) {
            self::assertSame([800, 25], [self::used($limiter), array_sum(array_column($hadRoom, $index))]);
        }
    }
}
