<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CalendarLimiter;
use Weir\Internal;
use Weir\Period;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Twemproxy;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

final class CarryOverTest extends WeirTestCase
{
    private const DAY = 86_400;

    #[DataProvider('storesAndMetered')]
    public function testACarriedCountAnswersAsIfItHadNeverMoved(string $kind, string $algorithm): void
    {
        [$former, $new, $unmoved] = array_map(fn() => self::limiter(
            $algorithm,
            $this->store($kind),
            12,
            3600,
        ), [1, 2, 3]);
        foreach ([100 => 2, 1500 => 3, 3000 => 1, 3650 => 4, 3690 => 2] as $this->now => $cost) {
            $former->charge('old', $cost);
            $unmoved->charge('key', $cost);
        }
        $this->now = 3690;
        for ($step = 0; $step < 16; $step++) {
            Internal::carryOver($former, 'old', $new, 'key');
            [$expected, $actual] = [$unmoved->attempt('key', 2), $new->attempt('key', 2)];
            self::assertSame(
                [$expected->allowed, $expected->used()],
                [$actual->allowed, $actual->used()],
                "at {$this->now}",
            );
            self::assertEqualsWithDelta(
                $expected->retryAfter,
                $actual->retryAfter,
                $algorithm === 'bucket' ? 300 : 0.01,
            );
            $this->now += $step < 4 ? 1 : 600;
        }
    }

    #[DataProvider('stores')]
    public function testALargeSlidingWindowEndsLittleLaterThanItWouldHave(string $kind): void
    {
        [$former, $new] = array_map(fn() => new SlidingWindowLimiter($this->store($kind), 160, 1600), [1, 2]);
        for ($this->now = 0; $this->now < 1600; $this->now += 10) {
            $former->allow('key');
        }
        for ($this->now = 1595; $this->now < 3300; $this->now += 135) {
            Internal::carryOver($former, 'key', $new, 'key');
            self::assertBetween(self::used($former), self::used($former) + 9, self::used($new));
        }
    }

    #[DataProvider('storesAndMetered')]
    public function testAResetAndAnUnblockLast(string $kind, string $algorithm): void
    {
        [$former, $new] = array_map(fn() => self::limiter($algorithm, $this->store($kind), 5, 3600), [1, 2]);
        $former->charge('key', 4);
        $former->block('key', 900);
        $look = function () use ($former, $new): array {
            $this->now += 1;
            Internal::carryOver($former, 'key', $new, 'key');
            $seen = $new->peek('key');

            return [$seen->used(), $seen->retryAfter];
        };

        self::assertSame([4, 899.0], $look());
        $new->unblock('key');
        self::assertSame([4, 0.0], $look());
        $new->reset('key');
        self::assertSame([0, 0.0], $look());
        self::assertSame(4, self::used($former), 'Another application may share it.');
    }

    #[DataProvider('storesAndMetered')]
    public function testCallsThatBothCountsHaveCountOnce(string $kind, string $algorithm): void
    {
        [$former, $new] = array_map(fn() => self::limiter($algorithm, $this->store($kind), 20, 3600), [1, 2]);
        $former->charge('key', 5);
        $new->charge('key', 3);
        Internal::carryOver($former, 'key', $new, 'key', overlaps: true);
        self::assertSame(5, self::used($new));

        // A host of the last release writes both.
        $this->now = 1;
        $former->charge('key', 2);
        $new->charge('key', 2);
        Internal::carryOver($former, 'key', $new, 'key', overlaps: true);
        self::assertSame(7, self::used($new));
    }

    #[DataProvider('stores')]
    public function testAQuotaStaysExactWhileHostsDisagreeOnWhichCountIsTheNewOne(string $kind): void
    {
        [$one, $other] = array_map(fn() => new CalendarLimiter($this->store($kind), 1000, Period::Month), [1, 2]);
        $one->charge('key', 600);
        for ($this->now = 1; $this->now <= 10; $this->now++) {
            [$from, $to] = ((int) $this->now % 2) === 1 ? [$one, $other] : [$other, $one];
            Internal::carryOver($from, 'key', $to, 'key');
            self::assertSame(600 + (int) $this->now, $to->attempt('key')->used());
        }
    }

    #[DataProvider('stores')]
    public function testUseAboveALowerLimitIsKeptAndALeaseTakesNoSliceForIt(string $kind): void
    {
        $former = new TokenBucketLimiter($this->store($kind), 100, 1);
        $new = new SlidingWindowLimiter($this->store($kind), 50, 100, leaseSeconds: 1);
        $former->charge('key', 80);
        Internal::carryOver($former, 'key', $new, 'key');
        self::assertSame(80, self::used($new));
        $this->now = 40;
        self::assertSame(40, self::used($new));
    }

    #[DataProvider('stores')]
    public function testATallyKeepsItsWindowWhateverTheLimiterAtHandHas(string $kind): void
    {
        $former = self::limiter('tally', $this->store($kind), 5, 3600);
        $new = self::limiter('tally', $this->store($kind), 5, 60);
        $former->charge('key', 5);
        $this->now = 600;
        Internal::carryOver($former, 'key', $new, 'key');

        self::assertSame(3000.0, $new->peek('key')->retryAfter);
    }

    public function testOnePrefixIsLookedAtInEachFormerDatabase(): void
    {
        $formers = array_map(fn($db) => $this->store(
            'redis',
            url: Redis::shared()->url() . "/{$db}",
            prefix: __METHOD__,
        ), [0, 1]);
        self::limiter('calendar', $formers[1], 10, 3600)->charge('key', 4);
        $limiter = self::limiter('calendar', $this->store('redis'), 10, 3600);
        foreach ($formers as $former) {
            Internal::carryOver(self::limiter('calendar', $former, 10, 3600), 'key', $limiter, 'key');
        }

        self::assertSame(4, self::used($limiter));
    }

    public static function bookings(): iterable
    {
        return self::product(self::STORES, ['sliding', 'fixed', 'fixed-unaligned'], [4, 6, 8]);
    }

    #[DataProvider('bookings')]
    public function testBookingsKeepTheirTurns(string $kind, string $algorithm, int $calls): void
    {
        [$former, $new, $unmoved] = array_map(fn() => self::limiter(
            $algorithm,
            $this->store($kind),
            3,
            3600,
        ), [1, 2, 3]);
        for ($this->now = 1; $this->now <= $calls; $this->now++) {
            $former->reserve('key', self::DAY);
            $unmoved->reserve('key', self::DAY);
        }
        foreach ([50, 3000, 3700, 7300] as $this->now) {
            Internal::carryOver($former, 'key', $new, 'key');
            [$expected, $actual] = [$unmoved->peek('key'), $new->peek('key')];
            self::assertSame([$expected->remaining, $expected->retryAfter], [$actual->remaining, $actual->retryAfter]);
        }
    }

    public static function races(): iterable
    {
        return self::product(['local', 'redis'], ['sliding', 'fixed']);
    }

    #[DataProvider('races')]
    public function testWorkersThatCarryAtOnceAdmitExactlyWhatWasLeft(string $kind, string $algorithm): void
    {
        $make = static fn() => self::limiter($algorithm, self::liveStore($kind), 40, self::TEN_YEARS);
        [$former, $new] = [$make(), $make()];
        $keys = array_map(strval(...), range(1, 10));
        array_map(static fn($key) => self::admitted($former, 37, $key), $keys);
        $admitted = Fork::race(6, static fn() => array_sum(array_map(static function ($key) use ($former, $new) {
            Internal::carryOver($former, $key, $new, $key);

            return (int) $new->allow($key);
        }, $keys)));

        self::assertSame(30, array_sum($admitted));
        self::assertSame(array_fill(0, 10, 40), array_map(static fn($key) => self::used($new, $key), $keys));
    }

    public function testACountIsNotMovedIntoItselfUnderAnotherUrl(): void
    {
        $prefix = Scratch::name();
        [$former, $new] = array_map(
            fn($url) => new CalendarLimiter($this->store('redis', url: $url, prefix: $prefix), 100, Period::Month),
            ['unix://' . Redis::shared()->socket, Redis::shared()->url()],
        );
        $new->charge('key', 7);
        Internal::carryOver($former, 'key', $new, 'key');

        self::assertSame(7, self::used($new));
    }

    public function testAnOutageOnlyPutsItOff(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $stores = [$redis->store(), $redis->store()];
        [$former, $new] = array_map(static fn($store) => self::limiter('fixed', $store, 10, self::TEN_YEARS), $stores);
        $former->charge('key', 6);
        $redis->shutDownAndSave();

        self::assertTrue(Internal::carriesOver($stores[1], 60));
        Internal::carryOver($former, 'key', $new, 'key');
        self::assertTrue($new->attempt('key')->degraded);
        $redis->start();
        Scratch::waitUntil('Redis to be used again', static fn() => !$new->peek('key')->degraded);
        Internal::carryOver($former, 'key', $new, 'key');
        self::assertSame(7, self::used($new));
    }

    public function testManyFormerPlacesCostAFrozenRedisOneTimeoutAndThenNone(): void
    {
        $this->captureLog();
        $redis = new Redis();
        // Only the wait for a former database's connection could take this long.
        $settings = ['prefix' => Scratch::name(), 'connectTimeoutSeconds' => 20];
        $request = static function () use ($redis, $settings): void {
            $limiter = self::limiter('sliding', $store = $redis->store(...$settings), 10, 60);
            foreach ([1, 2, 0, 0] as $place => $database) {
                $former = $redis->store(...['url' => "{$redis->url()}/{$database}", 'prefix' => "{$place}"]
                + $settings);
                Internal::carriesOver($store, 60);
                Internal::carryOver(self::limiter('sliding', $former, 10, 60), 'key', $limiter, 'key');
            }
            self::assertTrue($limiter->attempt('key')->degraded);
        };
        Internal::carriesOver($redis->store(...$settings), 60);
        $redis->freeze();
        $seconds = self::secondsTaken(static fn() => [$request(), $request()]);
        $redis->thaw();

        self::assertLessThan(15, $seconds);
        self::assertSame(1, $this->logged('is down'));
    }

    #[DataProvider('algorithms')]
    public function testTheFallbackKeepsTimeStraightAfterACarry(string $algorithm): void
    {
        $this->captureLog();
        [$redis, $prefix] = [new Redis(), Scratch::name()];
        $make = static fn(mixed ...$more) => self::limiter(
            $algorithm,
            $redis->store(...$more, timeoutSeconds: 10),
            10,
            3600,
        );
        [$former, $new, $unmoved] = [$make(prefix: $prefix), $make(), $make(prefix: "{$prefix}2")];
        foreach ([$prefix, "{$prefix}2"] as $name) {
            $make(prefix: $name, clock: static fn() => microtime(true) - 3000)->charge('key', 10);
        }
        $unmoved->peek('key');
        Internal::carryOver($former, 'key', $new, 'key');
        $redis->kill();

        self::assertEqualsWithDelta($unmoved->peek('key', 10)->retryAfter, $new->peek('key', 10)->retryAfter, 400);
    }

    #[DataProvider('algorithms')]
    public function testCallsThatOtherHostsAddToTheFormerCountAreNotMovedTwice(string $algorithm): void
    {
        [$former, $new] = array_map(fn() => self::limiter($algorithm, $this->store('redis'), 100, 3600), [1, 2]);
        foreach ([3500 => 1, 3520 => 30, 3700 => 20] + array_fill_keys([3730, 7110, 7250], 0) as $this->now => $cost) {
            $former->charge('key', $cost);
            Internal::carryOver($former, 'key', $new, 'key');
            self::assertLessThanOrEqual(self::used($former) + 1, self::used($new), "at {$this->now}");
        }
    }

    public function testItIsMovedOnceBehindAProxyThatPutsTheMarkerOnAnotherShard(): void
    {
        $proxy = new Twemproxy(hasHashTag: false);
        $make = fn() => self::limiter(
            'sliding',
            $proxy->store(clock: fn(): float => self::EPOCH + $this->now),
            10,
            3600,
        );
        [$former, $new] = [$make(), $make()];
        foreach (range('a', 'h') as $key) {
            $former->charge($key, 4);
            $former->block($key, 100);
            for ($look = 0; $look < 2; $look++, $this->now++) {
                Internal::carryOver($former, $key, $new, $key);
                self::assertSame([4, 100.0 - $look], [self::used($new, $key), $new->peek($key)->retryAfter]);
            }
        }
    }

    #[DataProvider('algorithms')]
    public function testACarryThatFailsLosesNoneOfTheKeysDebts(string $algorithm): void
    {
        $this->captureLog();
        // Behind a proxy a full shard still reads. It opens a breaker only on Redis 6.2, whose error the proxy passes on.
        $proxy = new Twemproxy();
        $make = static fn() => self::limiter($algorithm, $proxy->store(proxy: true), 200, self::TEN_YEARS);
        [$former, $new] = [$make(), $make()];
        $former->charge('key', 100);
        foreach ([1, 0] as $bytes) {
            array_map(static fn(Redis $shard) => $shard->call('CONFIG', 'SET', 'maxmemory', $bytes), $proxy->shards);
            for ($call = 0; $call < 25; $call++) {
                Internal::carryOver($former, 'key', $new, 'key');
                $new->attempt('key', 2)->settle(1);
            }
        }
        Scratch::waitUntil('Redis to be used again', static fn() => !$new->peek('key')->degraded);
        Internal::carryOver($former, 'key', $new, 'key');

        self::assertSame(150, self::used($new));
    }

    public function testAFormerPrefixThatTheAclRefusesIsNamed(): void
    {
        $this->captureLog();
        $redis = new Redis(['user weir on >secret ~new:* +@all']);
        $make = static fn($prefix) => $redis->store(
            prefix: $prefix,
            username: 'weir',
            password: 'secret',
            timeoutSeconds: 10,
        );
        $limiter = self::limiter('sliding', $store = $make('new:'), 10, 60);
        Internal::carryOver(self::limiter('sliding', $make('old:'), 10, 60), 'key', $limiter, 'key');

        self::assertFalse($limiter->attempt('key')->degraded);
        self::assertStringContainsString('without their former counts under the prefix old:', $store->warnings()[0]);
        self::assertSame([1, 0], [$this->logged('NOPERM'), $this->logged('onFailure')]);
    }

    #[DataProvider('stores')]
    public function testALimitLooksForItsWindowOrAMonthWhicheverIsLonger(string $kind): void
    {
        $store = $this->store($kind);
        $looks = static fn() => [Internal::carriesOver($store, 60), Internal::carriesOver($store, 366 * self::DAY)];

        self::assertSame([true, true], $looks());
        $this->now = (31 * self::DAY) - 1;
        self::assertSame([true, true], $looks());
        $this->now = 31 * self::DAY;
        self::assertSame([false, true], $looks());
        $this->now = 366 * self::DAY;
        self::assertSame([false, false], $looks());
    }

    public function testANewHostAsksRedisOnceForTheNote(): void
    {
        $redis = new Redis();
        $settings = [
            'url' => $redis->url(),
            'clock' => fn(): float => self::EPOCH + $this->now,
            'timeoutSeconds' => 10,
        ];
        [$first, $later] = Host::several(2);
        self::assertTrue(Internal::carriesOver($first->store(...$settings), 60));

        $this->now = 40 * self::DAY;
        $before = $redis->scriptCalls();
        foreach ([$later, $later, $first] as $host) {
            self::assertFalse(Internal::carriesOver($host->store(...$settings), 60));
        }
        self::assertSame($before + 1, $redis->scriptCalls());
    }

    public function testABusyKeyLooksOnceASecond(): void
    {
        $redis = new Redis();
        [$former, $new] = array_map(fn() => self::limiter(
            'sliding',
            $this->store('redis', url: $redis->url()),
            5,
            60,
        ), [1, 2]);
        $former->peek('key');
        $before = $redis->scriptCalls();
        for ($this->now = 0; $this->now < 3; $this->now += 0.125) {
            Internal::carryOver($former, 'key', $new, 'key');
        }

        self::assertSame($before + 3, $redis->scriptCalls());
    }
}
