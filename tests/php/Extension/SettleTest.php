<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use ValueError;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;

final class SettleTest extends WeirTestCase
{
    #[DataProvider('storesAndMetered')]
    public function testTheTrueCostReplacesTheEstimateOnce(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600);
        foreach ([[5, 0], [5, 2], [5, 5], [5, 7], [5, 40], [0, 6]] as $key => [$estimate, $cost]) {
            $limiter->allow($key);
            $decision = $limiter->attempt($key, $estimate);
            $limiter->allow($key, 2);
            $decision->settle($cost);
            $decision->settle(1);
            $decision->parts()[0]->settle(9);
            self::assertSame(3 + $cost, self::used($limiter, $key), "{$estimate} settled as {$cost}");
        }
    }

    #[DataProvider('storesAndMetered')]
    public function testOnlyAnAdmissionIsSettled(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600);
        $limiter->allow('key', 8);
        foreach ([0, 20] as $cost) {
            $limiter->attempt('key', 5)->settle($cost);
            $limiter->peek('key', 1)->settle($cost);
            self::assertSame(8, self::used($limiter));
        }
    }

    #[DataProvider('storesAndMetered')]
    public function testNothingIsGivenBackTwice(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 20, 3600);
        $limiter->allow('key', 8);
        [$first, $second] = [$limiter->attempt('key', 5), $limiter->attempt('key', 5)];
        $first->refund();
        $first->settle(0);
        $second->settle(0);
        $second->refund();
        self::assertSame(8, self::used($limiter));
    }

    #[DataProvider('storesAndMetered')]
    public function testLessNeverReachesPastAResetButMoreDoes(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 20, 3600);
        [$less, $more] = [$limiter->attempt('key', 5), $limiter->attempt('key', 5)];
        $limiter->reset('key');
        $limiter->allow('key', 6);
        $less->settle(1);
        self::assertSame(6, self::used($limiter));
        $more->settle(8);
        self::assertSame(9, self::used($limiter));
    }

    public static function windows(): iterable
    {
        return self::product(self::STORES, array_diff(self::METERED, ['bucket']));
    }

    #[DataProvider('windows')]
    public function testLessNeverReachesALaterWindowAndMoreIsChargedThere(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 20, 3600);
        [$less, $more] = [$limiter->attempt('key', 5), $limiter->attempt('key', 5)];
        $this->now = 7200;
        $limiter->allow('key', 6);
        $less->settle(1);
        $more->settle(8);
        $this->now = 10_799;
        self::assertSame(9, self::used($limiter));
    }

    #[DataProvider('stores')]
    public function testWhatALogKeepsOfALoweredCostAgesFromItsAdmission(string $kind): void
    {
        $limiter = new SlidingWindowLimiter($this->store($kind), 1000, 60);
        $decisions = [];
        foreach (range(0, 49) as $this->now) {
            $decisions[] = $limiter->attempt('key', 10);
        }
        array_map(static fn($index) => $decisions[$index]->settle(3), [20, 0, 49, 35]);
        $used = [];
        foreach ([59, 60, 79, 80, 108, 109] as $this->now) {
            $used[] = self::used($limiter);
        }
        self::assertSame([472, 469, 279, 276, 3, 0], $used);
    }

    #[DataProvider('stores')]
    public function testACombinedDecisionIsSettledPartByPart(string $kind): void
    {
        $store = $this->store($kind);
        $limiters = array_map(static fn($algorithm) => self::limiter($algorithm, $store, 10, 3600), self::METERED);
        $decision = self::combine(...$limiters)->attempt();
        self::assertThrows(ValueError::class, 'parts()', static fn() => $decision->settle(5));
        foreach ($decision->parts() as $index => $part) {
            $part->settle(2 * $index);
        }
        self::assertSame([0, 2, 4, 6, 8, 10, 12], array_map(self::used(...), $limiters));

        // The first part had room, but was not charged.
        self::combine(...$limiters)->attempt()->parts()[0]->settle(5);
        self::assertSame(0, self::used($limiters[0]));
    }

    #[DataProvider('stores')]
    public function testANegativeCostIsRefusedAndLeavesItToBeSettled(string $kind): void
    {
        $limiter = new SlidingWindowLimiter($this->store($kind), 10, 60);
        $decision = $limiter->attempt('key', 5);
        self::assertThrows(ValueError::class, '$cost', static fn() => $decision->settle(-1));
        $decision->settle(2);
        self::assertSame(2, self::used($limiter));
    }

    #[DataProvider('stores')]
    public function testADecisionKeepsNoMoreOfAKeyThanItsDigest(string $kind): void
    {
        $limiter = new FixedWindowLimiter($this->store($kind), 100, 60);
        $key = str_repeat('k', 20 << 20);
        $limiter->allow('first');
        $before = self::residentBytes();
        $decisions = array_map(static fn() => $limiter->attempt($key, 2), range(1, 4));
        self::assertLessThan(10 << 20, self::residentBytes() - $before);

        $decisions[0]->refund();
        $decisions[1]->settle(5);
        self::assertSame([9, 0], [self::used($limiter, $key), self::used($limiter, "{$key}k")]);
    }

    #[TestWith(['memory', 50_000])]
    #[TestWith(['redis', 4000])]
    public function testARefundFarFromBothEndsOfALogStands(string $kind, int $distance): void
    {
        $limiter = new SlidingWindowLimiter($this->store($kind), 1_000_000, 3600, onFailure: OnFailure::Throw);
        $length = (2 * $distance) + 200;
        $kept = array_fill_keys([$distance - 50, $distance + 100, $length - $distance + 50], null);
        for ($entry = 0; $entry < $length; $entry++) {
            $this->now += 0.001;
            $decision = $limiter->attempt('key');
            $kept = array_key_exists($entry, $kept) ? array_replace($kept, [$entry => $decision]) : $kept;
        }
        $givenBack = array_map(static function (Decision $decision) use ($limiter, $length): int {
            $decision->refund();

            return $length - self::used($limiter);
        }, array_values($kept));
        self::assertSame([1, 1, 2], $givenBack);
    }
}
