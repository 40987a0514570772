<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use DateTimeImmutable;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CalendarLimiter;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\Period;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\WeirTestCase;

/** A decision's lockedOut, startedLockout and windowSeconds. */
final class LockoutFactsTest extends WeirTestCase
{
    #[DataProvider('storesAndAlgorithms')]
    public function testOnlyTheFirstDenialStartsALockoutEvenIfTheClockStandsStill(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 1, 60, lockoutSeconds: 300);
        self::assertSame(['free', 'free', 'free', 'started', 'locked', 'locked'], array_map(self::lockout(...), [
            $limiter->attempt('key'),
            $limiter->peek('key'),
            $limiter->attempt('key', 2),
            $limiter->attempt('key'),
            $limiter->attempt('key'),
            $limiter->peek('key'),
        ]));
        $this->now = 300;
        self::assertSame('free', self::lockout($limiter->attempt('key')));
        $limiter->block('key', 300);
        self::assertSame('locked', self::lockout($limiter->attempt('key')));
    }

    #[DataProvider('stores')]
    public function testACombinedDecisionSpeaksForAnyPartAndAPartForItself(string $kind): void
    {
        $store = $this->store($kind);
        $trial = new FixedWindowLimiter($store, 9, 60, 'trial', shadow: true);
        $trial->block('key', 60);
        $all = self::combine(
            new FixedWindowLimiter($store, 1, 3600),
            new FixedWindowLimiter($store, 1, 1, lockoutSeconds: 5),
            $trial,
        );
        self::assertSame('free', self::lockout($all->attempt()));
        $decision = $all->attempt();
        self::assertSame([0, 'started'], [$decision->bindingPart(), self::lockout($decision)]);
        self::assertSame(['free', 'started', 'free'], array_map(self::lockout(...), $decision->parts()));
        self::assertSame(
            [3600.0, 3600.0, 1.0, 60.0],
            array_column([$decision, ...$decision->parts()], 'windowSeconds'),
        );
    }

    #[DataProvider('stores')]
    public function testABanGrowsWithEachOffenceAndNotWithEachCall(string $kind): void
    {
        $store = $this->store($kind);
        $login = new SlidingWindowLimiter($store, 5, 60, 'login', lockoutSeconds: 60);
        $offences = new SlidingWindowLimiter($store, 100, 7 * 86_400, 'offences');
        foreach ([60.0, 120.0, 240.0] as $ban) {
            for ($call = 0; $call < 20; $call++) {
                if ($login->attempt('key')->startedLockout) {
                    $login->block('key', 60 * (2 ** ($offences->charge('key', 1)->used() - 1)));
                }
            }
            self::assertSame($ban, $login->peek('key')->retryAfter);
            $this->now += $ban;
        }
    }

    public static function sharedStores(): iterable
    {
        return self::product(['local', 'redis']);
    }

    #[DataProvider('sharedStores')]
    public function testOneOfManyRacingCallsStartsIt(string $kind): void
    {
        $store = self::liveStore($kind);
        $limiter = new FixedWindowLimiter($store, 1, self::TEN_YEARS, lockoutSeconds: 300);
        $calls = static fn() => array_map(static fn() => self::lockout($limiter->attempt('key')), range(1, 200));
        self::assertEquals(
            ['free' => 1, 'started' => 1, 'locked' => 798],
            array_count_values(array_merge(...Fork::race(4, $calls))),
        );
        self::assertSame($kind === 'redis', $store->stats()['deniedFromCache'] > 0);
    }

    public function testAnOutageIsNoLockoutButTheLocalFallbackMayStartOne(): void
    {
        $this->captureLog();
        [$redis, $host] = [new Redis(), new Host('2M')];
        $store = $host->store($redis->url(), timeoutSeconds: 10);
        $redis->demote();
        $denying = new FixedWindowLimiter($store, 1, 60, onFailure: OnFailure::Deny, lockoutSeconds: 300);
        self::assertSame('free', self::lockout($denying->attempt('key')));
        $local = new FixedWindowLimiter($store, 1, self::TEN_YEARS, lockoutSeconds: 300);
        self::assertSame(
            ['free', 'started', 'locked'],
            array_map(static fn() => self::lockout($local->attempt('key')), range(1, 3)),
        );
    }

    public function testWindowSecondsOfEachKind(): void
    {
        foreach (self::KINDS as $kind) {
            $window = self::limiter($kind, $this->store('memory'), 7, 3600)->attempt('key')->windowSeconds;
            self::assertSame($kind === 'concurrency' ? null : 3600.0, $window, $kind);
        }
        self::assertNull(Decision::unlimited()->windowSeconds);
    }

    public function testWindowSecondsOfACalendarIsTheRunningPeriod(): void
    {
        $store = $this->store('memory');
        $limiters = [];
        foreach ([
            [Period::Month, '2027-01-31 23:59:59', 31 * 24],
            [Period::Month, '2027-02-01 00:00:00', 28 * 24],
            [Period::Month, '2027-02-15', 28 * 24],
            [Period::Month, '2027-03-15', (31 * 24) - 1],
            [Period::Day, '2027-03-28 12:00', 23],
            [Period::Day, '2027-03-29 12:00', 24],
            [Period::Day, '2027-10-31 23:59', 25],
            [Period::Week, '2027-06-02', 7 * 24],
            [Period::Year, '2028-12-31', 366 * 24],
        ] as [$period, $time, $hours]) {
            $this->now = (new DateTimeImmutable("{$time} Europe/Paris"))->getTimestamp() - self::EPOCH;
            $limiter = $limiters[$period->name] ??= new CalendarLimiter($store, 5, $period, 'Europe/Paris');
            self::assertSame($hours * 3600.0, $limiter->peek('key')->windowSeconds, $time);
        }
    }

    private static function lockout(Decision $decision): string
    {
        return match ([$decision->lockedOut, $decision->startedLockout]) {
            [false, false] => 'free',
            [true, true] => 'started',
            [true, false] => 'locked',
        };
    }
}
