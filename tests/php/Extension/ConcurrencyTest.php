<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CombinedLimit;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

final class ConcurrencyTest extends WeirTestCase
{
    public static function sharedStores(): iterable
    {
        return self::product(['local', 'redis']);
    }

    public static function sharedStoresAndAlgorithms(): iterable
    {
        return self::product(['local', 'redis'], self::ALGORITHMS);
    }

    #[DataProvider('sharedStoresAndAlgorithms')]
    public function testRacingProcessesGetExactlyTheLimit(string $store, string $algorithm): void
    {
        $limiter = self::limiter(
            $algorithm,
            self::liveStore($store),
            100,
            self::TEN_YEARS,
            onFailure: OnFailure::Throw,
        );
        self::assertSame(100, array_sum(Fork::race(32, static fn() => self::admitted($limiter, 50))));
    }

    #[DataProvider('sharedStores')]
    public function testRacingCombinedLimitsChargeAllOrNothing(string $store): void
    {
        [$store, $all] = [self::liveStore($store), new CombinedLimit()];
        foreach (self::ALGORITHMS as $index => $algorithm) {
            $all->add(self::limiter($algorithm, $store, $index === 2 ? 100 : 150, self::TEN_YEARS), "key {$index}");
        }
        $admitted = Fork::race(32, static fn() => count(array_filter(
            range(1, 50),
            static fn() => $all->attempt()->allowed,
        )));
        self::assertSame(100, array_sum($admitted));
        self::assertSame([50, 50, 0, 50, 50], array_column($all->peek()->parts(), 'remaining'));
    }

    public function testProcessesThatCreateASegmentTogetherShareIt(): void
    {
        $limiter = new SlidingWindowLimiter(new Store(Scratch::segment(), timeoutSeconds: 10), 100, 3600);
        self::assertSame(100, array_sum(Fork::race(32, static fn() => self::admitted($limiter, 50))));
    }

    public function testAParentAndItsChildrenEachGetTheirOwnAnswers(): void
    {
        $limiter = new SlidingWindowLimiter(self::liveStore('redis'), 1_000_000, 3600, onFailure: OnFailure::Throw);
        $run = static fn(int $cost) => array_map(static fn() => $limiter->attempt($cost, $cost)->used(), range(1, 200));
        $limiter->allow('connect');
        $children = array_map(static fn($cost) => new Fork(static fn() => $run($cost)), [2 => 2, 3 => 3, 4 => 4]);
        self::assertSame(range(1, 200), $run(1));
        foreach ($children as $cost => $child) {
            self::assertSame(range($cost, 200 * $cost, $cost), $child->result());
        }
        self::assertSame(201, $limiter->attempt(1)->used());
    }

    public function testWorkersKilledInMidDecisionLeaveTheSegmentExact(): void
    {
        $store = new Store(Scratch::segment(), timeoutSeconds: 10);
        // With 32 parts, a worker spends most of its time holding the lock.
        [$all, $limiters] = [new CombinedLimit(), []];
        foreach (range(0, 23) as $key) {
            $algorithm = ['sliding', 'counter', 'fixed', 'fixed-unaligned'][$key < 8 ? $key % 4 : 1 + ($key % 3)];
            $all->add(
                $limiters[$key] = self::limiter(
                    $algorithm,
                    $store,
                    1_000_000,
                    self::TEN_YEARS,
                    onFailure: OnFailure::Throw,
                ),
                $key,
            );
        }
        foreach (range(24, 31) as $key) {
            // These expire all the time, so that kills also land in freeing and reusing blocks.
            $all->add(self::limiter(($key % 2) === 0 ? 'sliding' : 'bucket', $store, 100_000, 0.001), $key);
        }
        $refunded = new SlidingWindowLimiter($store, 1_000_000, 0.05);
        $work = static function () use ($all, $refunded): never {
            while (true) {
                $early = $refunded->attempt(random_int(0, 3));
                $all->attempt();
                $all->attempt();
                $early->refund();
            }
        };

        mt_srand(7);
        $store->ping();
        $used = 0;
        for ($kills = 0; $kills < 1000; $kills++) {
            $worker = new Fork($work);
            for ($deadline = time() + 10; $limiters[0]->peek(0)->used() === $used && time() < $deadline;) {
                usleep(50);
            }
            usleep(mt_rand(0, 200));
            self::assertSame(SIGKILL, $worker->kill());
            $counts = array_map(static fn($part) => $part->used(), array_slice($all->peek()->parts(), 0, 24));
            self::assertCount(1, array_unique($counts), "after {$kills} kills, a decision was half applied");
            self::assertGreaterThan($used, $counts[0]);
            $used = $counts[0];
        }

        $fresh = new SlidingWindowLimiter($store, 100, 3600);
        self::assertSame(100, array_sum(Fork::race(8, static fn() => self::admitted($fresh, 50))));
        $fresh->reset('key');
        array_walk($limiters, static fn($limiter, $key) => $limiter->reset($key));
        usleep(60_000);
        self::assertSame(128, $store->stats()['bytesUsed'], "no block was lost, and one has the prefix's record");
    }
}
