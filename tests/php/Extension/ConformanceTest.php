<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

/** The rules of a single limiter, which every store must follow alike. */
final class ConformanceTest extends WeirTestCase
{
    public static function timelines(): iterable
    {
        $file = json_decode(file_get_contents(__DIR__ . '/../../cases/timelines.json'), associative: true);
        foreach (self::STORES as $store) {
            foreach ($file['cases'] as $case) {
                yield "{$store}: {$case['name']}" => [$store, $case['rule'], $case['steps']];
            }
        }
    }

    #[DataProvider('timelines')]
    public function testTimeline(string $store, array $rule, array $steps): void
    {
        $limiter = $rule['algorithm'] === 'bucket'
            ? new TokenBucketLimiter($this->store($store), $rule['limit'], $rule['rate'][0] / $rule['rate'][1])
            : self::limiter($rule['algorithm'], $this->store($store), $rule['limit'], $rule['window']);
        foreach ($steps as $step) {
            $this->now = $step['at'];
            $decisions = array_map(
                static fn() => $limiter->{$step['op']}('key', $step['cost']),
                range(1, $step['times']),
            );
            self::assertSame($step['admitted'], array_sum(array_column($decisions, 'allowed')), "at {$this->now}");
            foreach ($step['last'] as $field => $expected) {
                $actual = end($decisions)->{$field};
                self::assertSame(
                    is_int($expected) && is_float($actual) ? (float) $expected : $expected,
                    $actual,
                    "{$field} at {$this->now}",
                );
            }
        }
    }

    #[DataProvider('stores')]
    public function testARateWithNoBinaryFormKeepsItsMeaning(string $store): void
    {
        $bucket = new TokenBucketLimiter($this->store($store), 1000, 100 / 60);
        $bucket->attempt('key', 1000);
        $this->now = 59.999_999;
        self::assertSame(99, $bucket->peek('key')->remaining);
        $this->now = 60;
        self::assertSame(100, $bucket->peek('key')->remaining);
    }

    #[DataProvider('storesAndAlgorithms')]
    public function testAHostWhoseClockIsBehindGetsNoExtraQuota(string $store, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($store), 10, 5);
        $admitted = 0;
        foreach ([10, 0, 10, 0, 10] as $this->now) {
            $admitted += self::admitted($limiter, 4);
        }
        self::assertSame(10, $admitted);
    }

    #[DataProvider('storesAndAlgorithms')]
    public function testANamedLimitKeepsItsUseWhenItChanges(string $store, string $algorithm): void
    {
        $store = $this->store($store);
        $plan = static fn(int $limit) => self::limiter($algorithm, $store, $limit, 60, name: 'plan');
        self::assertSame(4, self::admitted($plan(1000), 4));
        self::assertSame(6, self::admitted($plan(10), 50));
        self::assertSame([0, 10], [$plan(3)->peek('key')->remaining, $plan(3)->peek('key')->used()]);
        self::assertSame(990, $plan(1000)->peek('key')->remaining);
    }

    #[DataProvider('stores')]
    public function testUnnamedLimitersShareStateOnlyWhenAllIsEqual(string $store): void
    {
        $store = $this->store($store);
        foreach ([1, 0] as $expected) {
            foreach (self::ALGORITHMS as $algorithm) {
                foreach ([[3, 60], [4, 60], [3, 60.000_001]] as [$limit, $window]) {
                    self::assertSame((bool) $expected, self::limiter($algorithm, $store, $limit, $window)
                        ->allow('key', $limit));
                }
            }
        }
    }

    #[DataProvider('stores')]
    public function testNoTwoKeysOrNamesShareState(string $store): void
    {
        $store = $this->store($store);
        $long = str_repeat('k', 128);
        $keys = [
            "a'b",
            'café',
            'cafe',
            'a:b',
            'b',
            '',
            "\0",
            "\xff\r\n",
            '}',
            '{',
            'b}1s:60@x',
            $long,
            "{$long}1",
            "{$long}2",
        ];
        $keys = [...$keys, hash('sha256', "{$long}1"), str_repeat('x', 1 << 20)];
        foreach ([true, false] as $expected) {
            foreach (['x', 'x:a', 'x}1s:60@x', 'x%7D1s:60@x', ' ', null] as $name) {
                $limiter = new SlidingWindowLimiter($store, 1, 60, $name);
                self::assertSame([$expected], array_unique(array_map($limiter->allow(...), $keys)));
            }
        }
        self::assertSame([true, false], [$limiter->allow(42), $limiter->allow('42')]);
    }

    public function testNoTwoPrefixesShareState(): void
    {
        foreach (['local', 'redis'] as $store) {
            $base = Scratch::name();
            foreach ([['', 'a{:b'], ['{:a', 'b'], ['%7B:a', 'b'], ['a', ''], ['', 'a'], ["\xff", 'a']] as [
                $prefix,
                $key,
            ]) {
                $limiter = new SlidingWindowLimiter($this->store($store, prefix: $base . $prefix), 1, 60);
                self::assertSame(1, self::admitted($limiter, 2, $key));
            }
        }
    }

    #[DataProvider('storesAndAlgorithms')]
    public function testARefundGivesBackOneChargeOnce(string $store, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($store), 10, 60);
        [$first, , $denied, $peeked] = [
            $limiter->attempt('key', 3),
            $limiter->attempt('key', 4),
            $limiter->attempt('key', 5),
            $limiter->peek('key'),
        ];
        foreach ([$first, $first, $first->parts()[0], $denied, $peeked] as $decision) {
            $decision->refund();
            self::assertSame(6, $limiter->peek('key')->remaining);
        }
    }

    #[DataProvider('storesAndAlgorithms')]
    public function testARefundDoesNotReachIntoWhatFollows(string $store, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($store), 2, 60);
        $beforeReset = $limiter->attempt('key', 2);
        $limiter->reset('key');
        $inFirstWindow = $limiter->attempt('key', 2);
        $beforeReset->refund();
        self::assertSame(0, $limiter->peek('key')->remaining);

        $this->now = 120;
        self::assertTrue($limiter->allow('key'));
        $inFirstWindow->refund();
        self::assertSame($algorithm === 'bucket' ? 2 : 1, $limiter->peek('key')->remaining);
    }

    #[DataProvider('storesAndAlgorithms')]
    public function testALockOutStartsWhenAnAttemptLacksRoom(string $store, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($store), 2, 10, lockoutSeconds: 100);
        $limiter->attempt('key', 2);
        $limiter->peek('key');
        $limiter->wait('key', 0);
        $limiter->attempt('key', 3);
        self::assertTrue($limiter->allow('key', 0), 'none of those starts one');

        $denied = $limiter->attempt('key');
        self::assertSame([100.0, 100.0], [$denied->retryAfter, $denied->resetAfter]);
        $this->now = 99;
        foreach ([0, 1, 2] as $cost) {
            $denied = $limiter->attempt('key', $cost);
            self::assertSame([false, 0, 1.0], [$denied->allowed, $denied->remaining, $denied->retryAfter]);
        }
        $this->now = 100;
        self::assertTrue($limiter->allow('key', 2));
    }

    #[DataProvider('storesAndAlgorithms')]
    public function testABlockIsNeverShortenedAndKeepsTheUse(string $store, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($store), 1, 3600);
        $limiter->block('new', 50);
        $limiter->block('new', 5);
        $limiter->block('new', 0);
        self::assertSame(50.0, $limiter->attempt('new')->retryAfter);
        $limiter->reset('new');
        self::assertTrue($limiter->allow('new'));

        $limiter->block('new', 5);
        self::assertEqualsWithDelta(3600, $limiter->attempt('new')->retryAfter, 0.001, 'the wait covers the quota too');
        $this->now = 6;
        self::assertSame([true, false], [$limiter->allow('new', 0), $limiter->allow('new')]);
    }

    #[DataProvider('stores')]
    public function testWaitSleepsOnlyIfThatHelps(string $store): void
    {
        $limiter = new SlidingWindowLimiter(self::liveStore($store), 1, 0.2);
        $taken = self::secondsTaken(static function () use ($limiter): void {
            $limiter->allow('key');
            self::assertTrue($limiter->wait('key', 30)->allowed);
        });
        self::assertGreaterThanOrEqual(0.2, $taken);

        $slow = new SlidingWindowLimiter(self::liveStore($store), 1, 7200);
        $slow->allow('key');
        self::assertFalse($slow->wait('key', 3600)->allowed);
        self::assertNull($slow->wait('key', 3600, cost: 2)->retryAfter);
    }

    public function testALoweredRateKeepsABucketPastTheOldExpiry(): void
    {
        $slow = [];
        foreach (self::STORES as $kind) {
            $slow[$kind] = new TokenBucketLimiter($store = self::liveStore($kind), 10, 0.001, 'plan');
            (new TokenBucketLimiter($store, 10, 20, 'plan'))->attempt('key', 10);
            self::assertFalse($slow[$kind]->allow('key', 10), $kind);
        }
        usleep(1_600_000);
        self::assertSame([], array_keys(array_filter($slow, static fn($limiter) => $limiter->allow('key', 10))));
    }

    #[DataProvider('stores')]
    public function testStatsCountAttempts(string $store): void
    {
        $store = $this->store($store);
        $limiter = new SlidingWindowLimiter($store, 3, 60);
        self::admitted($limiter, 5);
        $limiter->peek('key');
        $expected = ['admitted' => 3, 'denied' => 2, 'deniedFromCache' => 0, 'degraded' => 0, 'breakerOpen' => false];
        self::assertSame($expected, array_slice($store->stats(), 0, 5));
        self::assertSame(['bytesUsed', 'bytesTotal', 'limits'], array_keys(array_slice($store->stats(), 5)));
    }
}
