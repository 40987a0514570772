<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CalendarLimiter;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Period;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\SlowLink;

/** The queue of what a host owes: how much it holds, what it drops, and how calls pay it off. */
final class DebtQueueTest extends OutageTestCase
{
    public function testAKeyThatRedisKeepsRefusingDoesNotFillTheQueue(): void
    {
        $quota = static fn(Store $store) => new CalendarLimiter($store, 100_000, Period::Month);
        $limiter = $quota($store = $this->storeOn());
        $limiter->allow('key');
        [$name] = $this->redis->call('KEYS', '*');
        $this->redis->call('SET', $name, 'foreign');
        self::assertSame(6000, self::admitted($limiter, 6000));
        $this->redis->call('DEL', $name);
        $limiter->peek('key');
        self::assertSame([6000, 0], [self::used($quota($this->elsewhere())), $this->logged('is full')]);
    }

    public function testOneDebtThatRedisRefusesHoldsUpNoOther(): void
    {
        $limiter = new FixedWindowLimiter($store = $this->storeOn(), 10, 60);
        $this->breakRedis();
        array_map($limiter->allow(...), range(1, 10));
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        foreach ($this->redis->call('KEYS', '*paid*') as $watermark) {
            $this->redis->call('DEL', $watermark);
            $this->redis->call('RPUSH', $watermark, 'foreign');
        }

        $this->breakRedis();
        array_map($limiter->allow(...), range(1, 30));
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $there = new FixedWindowLimiter($this->elsewhere(), 10, 60);
        self::assertSame(20, array_sum(array_map(static fn($key) => self::used($there, $key), range(11, 30))));
    }

    public function testACallStopsPayingForOtherKeysAfterAQuarterOfItsTimeout(): void
    {
        $link = new SlowLink($this->redis, 0.1);
        $slots = new ConcurrencyLimiter($store = $this->storeOn(url: $link->url, timeoutSeconds: 1), 2000, 300);
        $this->breakRedis();
        $held = array_map(static fn() => $slots->attempt('key'), range(1, 1400));
        $this->mendRedis();
        // It would take seven round trips to pay all. `unblock` tries Redis without waiting for a probe.
        (new FixedWindowLimiter($store, 1, 60))->unblock('other');
        self::assertBetween(200, 600, self::used(new ConcurrencyLimiter($this->elsewhere(), 2000, 300)));
        $this->breakRedis();
        array_map(static fn($decision) => $decision->release(), $held);
    }

    public function testAThousandReleasesReachRedisWithoutAnotherCallOnTheirKey(): void
    {
        $limiter = new ConcurrencyLimiter($store = $this->storeOn(), 1000, 300);
        $held = array_map(static fn() => $limiter->attempt('key'), range(1, 1000));
        $this->breakRedis();
        array_map(static fn($decision) => $decision->release(), $held);
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        self::assertSame(0, self::used(new ConcurrencyLimiter($this->elsewhere(), 1000, 300)));
    }

    public function testAKeyWithMoreReleasesThanItCanKeepStillGivesOutSlotsAndSaysSo(): void
    {
        $limiter = new ConcurrencyLimiter($this->storeOn(new Host()), 5000, 300);
        $held = array_map(static fn() => $limiter->attempt('key'), range(1, 4005));
        $this->breakRedis();
        array_map(static fn($decision) => $decision->release(), $held);
        self::assertSame([1, 1], [$limiter->attempt('key')->used(), $this->logged('changes waiting for Redis')]);
    }

    public function testTenThousandDebtsWithLongNamesAreKeptAndPaidThirtyTwoWithEachCall(): void
    {
        $quota = static fn(Store $store) => new CalendarLimiter(
            $store,
            1000,
            Period::Month,
            name: str_repeat('n', 128),
        );
        $key = static fn(int $customer) => str_pad("{$customer}", 128, '.');
        $limiter = $quota($store = $this->storeOn($host = new Host()));
        $this->breakRedis();
        array_map(static fn($customer) => $limiter->allow($key($customer), 7), range(1, 10_000));
        $this->mendRedis($store);

        self::serveOtherKeys($this->storeOn($host, prefix: 'another store:'), 5);
        self::assertSame(1, $this->redis->call('DBSIZE'), 'a store pays only its own');
        self::serveOtherKeys($store, 313);
        self::assertSame(10, $this->scriptsRunBy(static fn() => self::serveOtherKeys($store, 10)), 'all is paid');
        // Each has a side key, besides the two stores' other traffic.
        self::assertSame([20_002, 0], [$this->redis->call('DBSIZE'), $this->logged('is full')]);
        self::assertSame(7, self::used($quota($this->elsewhere()), $key(4321)));
    }

    public function testStoresThatOweNothingHoldUpNoPayment(): void
    {
        $limiter = new FixedWindowLimiter($store = $this->storeOn(), 10, 60);
        $this->breakRedis();
        $limiter->allow('key', 7);
        $this->mendRedis($store);
        // The queue tells 256 groups of stores apart without a lock, so some of these are in the debtor's group.
        foreach (range(1, 1500) as $tenant) {
            self::serveOtherKeys($this->storeOn(prefix: "tenant {$tenant}:"));
        }
        self::serveOtherKeys($store);
        self::assertSame(7, self::used(new FixedWindowLimiter($this->elsewhere(), 10, 60)));
    }

    public function testWhatMattersOutlastsMoreKeysThanTheHostCanRemember(): void
    {
        $store = $this->storeOn();
        $daily = new FixedWindowLimiter($store, 100, 86_400);
        $leased = new FixedWindowLimiter($store, 10_000, 86_400, leaseSeconds: 0.05);
        $slots = new ConcurrencyLimiter($store, 3, 300);
        $held = [$slots->attempt('key')];
        $daily->allow('spent', 100);
        array_map(static fn($client) => $daily->block("blocked {$client}", 600), range(1, 50));
        // A host of this size remembers about 2,000 keys.
        foreach (range(1, 3000) as $client) {
            $daily->allow($client, 90);
            self::admitted($leased, 9, $client);
        }
        $this->breakRedis();

        foreach (range(1, 600) as $client) {
            $daily->allow("spends {$client}", 5);
            $held[] = $slots->attempt('key');
        }
        self::assertCount(3, array_filter(array_column($held, 'allowed')));
        self::assertSame([], array_filter(range(1, 50), static fn($client) => $daily->allow("blocked {$client}")));
        self::assertFalse($daily->allow('spent'));

        $this->mendRedis($store);
        self::serveOtherKeys($store, 20);
        $there = new FixedWindowLimiter($this->elsewhere(), 100, 86_400);
        $used = array_map(static fn($client) => self::used($there, "spends {$client}"), range(1, 600));
        self::assertSame(array_fill(0, 600, 5), $used);
    }

    public function testAFullQueueDropsTheBriefestDebtsAndSaysSo(): void
    {
        $limits = static fn(Store $store) => [
            new CalendarLimiter($store, 1000, Period::Month),
            new FixedWindowLimiter($store, 2, 60, lockoutSeconds: 30),
            new ConcurrencyLimiter($store, 2, 10),
        ];
        [$quota, $brief, $slots] = $limits($store = $this->storeOn());
        $this->breakRedis();
        $quota->allow('before', 5);
        self::admitted($brief, 3, 'locked out');
        array_map($brief->allow(...), range(1, 5000));
        $quota->allow('after', 6);
        $held = $slots->attempt('key');
        self::assertSame([1, 2], [$this->logged('is full'), self::admitted($brief, 3, 'still limited')]);

        $this->mendRedis($store);
        self::serveOtherKeys($store, 100);
        [$quota, $brief, $slots] = $limits($this->elsewhere());
        self::assertSame([5, 6, true, 1], [
            self::used($quota, 'before'),
            self::used($quota, 'after'),
            $brief->peek('locked out')->lockedOut,
            self::used($slots),
        ]);
        $held->release();
    }

    #[DataProvider('metered')]
    public function testUseThatAFullQueueCannotTakeIsPaidWithItsKeysNextCall(string $algorithm): void
    {
        // A host of this size remembers over 4,000 keys, and its queue holds about 1,400 of these.
        $limiter = self::limiter($algorithm, $store = $this->storeOn(new Host('4M')), 100, 3600);
        $keys = array_map(static fn($number) => str_pad("{$number}", 128, '.'), range(1, 1800));
        $this->breakRedis();
        array_map(static fn($key) => $limiter->attempt($key, 50)->settle(7), $keys);
        self::assertSame(1, $this->logged('is full'));
        $this->mendRedis($store);
        self::assertSame([], array_filter(array_reverse($keys), static fn($key) => $limiter->allow($key, 94)));
        $there = self::limiter($algorithm, $this->elsewhere(), 100, 3600);
        self::assertSame([7], array_unique(array_map(static fn($key) => self::used($there, $key), $keys)));
    }

    public function testWorkersThatAreKilledAsTheyWriteTheQueueLoseNoDebt(): void
    {
        $limiter = new FixedWindowLimiter($store = $this->storeOn(), 1_000_000_000, 3600);
        $admissions = fopen($file = Scratch::folder() . '/admissions', 'a');
        $this->breakRedis();
        $limiter->peek('key');
        foreach (range(1, 100) as $_) {
            $before = fstat($admissions)['size'];
            $victim = new Fork(static function () use ($limiter, $admissions): void {
                for ($call = 0; $call < 100_000; $call++) {
                    $limiter->allow($call % 20) && fwrite($admissions, '.');
                }
            });
            Scratch::waitUntil('the victim to admit', static fn() => fstat($admissions)['size'] > $before);
            $victim->kill();
        }
        $this->mendRedis($store);
        self::serveOtherKeys($store);
        $there = new FixedWindowLimiter($this->elsewhere(), 1_000_000_000, 3600);
        $used = array_sum(array_map(static fn($key) => self::used($there, $key), range(0, 19)));
        self::assertGreaterThan(0, $admitted = filesize($file));
        self::assertBetween($admitted, $admitted + 100, $used);
    }
}
