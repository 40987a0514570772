<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Bound;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;

/** With OnFailure::Local, an outage starts from what the host knows, and Redis is told of it afterwards. */
final class FallbackTest extends OutageTestCase
{
    public static function faultsAndLimiters(): iterable
    {
        // A freeze takes real time.
        return (
            self::product(['refusing', 'unreachable'], self::METERED) + self::product(['frozen'], ['sliding', 'bucket'])
        );
    }

    #[DataProvider('faultsAndLimiters')]
    public function testSixtyUsedBeforeLeavesFortyDuringAndNoneAfter(string $fault, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 100, 3600);
        self::assertSame(60, self::admitted($limiter, 60));
        $this->breakRedis($fault);
        $impatient = self::limiter(
            $algorithm,
            $hasty = $this->storeOn(timeoutSeconds: self::timeoutFor($fault)),
            100,
            3600,
        );
        self::assertSame(40, self::admitted($impatient, 150));
        $this->mendRedis($store, $hasty);

        $after = $limiter->attempt('key');
        self::assertSame([false, false], [$after->allowed, $after->degraded]);
        // Two calls that timed out may have been charged twice.
        $seenElsewhere = self::used(self::limiter($algorithm, $this->storeOn(new Host('1M')), 100, 3600));
        self::assertBetween(100, $fault === 'frozen' ? 102 : 100, $seenElsewhere);
    }

    #[DataProvider('metered')]
    public function testAKeyThatWasSeenSpentOrLockedOutStaysSo(string $algorithm): void
    {
        [$here, $there] = array_map(
            fn(Host $host) => self::limiter($algorithm, $this->storeOn($host), 5, 3600, lockoutSeconds: 50),
            [$this->host, new Host('1M')],
        );
        $here->allow('spent here', 5);
        $here->block('blocked here', 100);
        $here->allow('locked out here', 4);
        $here->allow('locked out here', 2);
        foreach (['allow', 'peek'] as $look) {
            $there->allow("spent there, {$look}", 5);
            $there->block("blocked there, {$look}", 100);
            $here->$look("spent there, {$look}");
            $here->$look("blocked there, {$look}");
        }
        $this->breakRedis();

        $this->now = 49;
        $keys = [
            'spent here',
            'blocked here',
            'locked out here',
            'spent there, allow',
            'blocked there, allow',
            'spent there, peek',
            'blocked there, peek',
        ];
        self::assertSame([], array_filter($keys, static fn($key) => $here->allow($key)));
        self::assertSame(5, self::admitted($here, 9, 'unknown'));
        $this->now = 100;
        self::assertSame(5, self::admitted($here, 9, 'blocked there, allow'), 'a lock-out ends on time');
    }

    #[DataProvider('algorithms')]
    public function testOnTheRealClockAllWorkersShareWhatIsLeft(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(clock: null), 300, self::TEN_YEARS);
        $race = static fn(int $calls) => array_sum(Fork::race(4, static fn() => self::admitted($limiter, $calls)));
        $admitted = [$race(25)];
        $this->breakRedis();
        $admitted[] = $race(25);
        $this->mendRedis($store);
        $admitted[] = $race(100);
        self::assertSame([100, 100, 100], $admitted);
    }

    #[DataProvider('metered')]
    public function testAFlappingRedisGivesOneLimit(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 300, 3600);
        for ($admitted = $flap = 0; $flap < 8; $flap++) {
            $admitted += self::admitted($limiter, 25);
            $this->breakRedis();
            $admitted += self::admitted($limiter, 25);
            $this->mendRedis($store);
        }
        self::assertSame(300, $admitted);
    }

    #[DataProvider('algorithms')]
    public function testASteadyClientAtThreeQuartersOfItsLimitIsNeverDenied(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 40, 60);
        $denied = [];
        // Outages shorter than a window, and one of several.
        foreach ([70, 10, 6, 50, 20, 200, 4, 30, 130] as $turn => $seconds) {
            for ($end = $this->now + $seconds; $this->now < $end; $this->now += 2) {
                $decision = $limiter->attempt('key');
                self::assertSame(($turn % 2) === 1, $decision->degraded);
                $denied = $decision->allowed ? $denied : [...$denied, $this->now];
            }
            ($turn % 2) === 0 ? $this->breakRedis() : $this->mendRedis($store);
        }
        self::assertSame([], $denied);
    }

    #[DataProvider('algorithms')]
    public function testAGreedyClientKeepsToTheBoundThroughAnySequenceOfOutages(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 30, 60);
        $random = new Randomizer(new Mt19937(11));
        $admissions = [];
        for ($turn = 0; $turn < 40; $turn++) {
            for ($burst = $random->getInt(1, 8); $burst > 0; $burst--) {
                $this->now += $random->getInt(0, 60) / 4;
                $at = Bound::micros(self::EPOCH + $this->now);
                array_push($admissions, ...array_fill(0, self::admitted($limiter, $random->getInt(1, 14)), [$at, $at]));
            }
            ($turn % 2) === 0 ? $this->breakRedis() : $this->mendRedis($store);
        }
        self::assertLessThanOrEqual(0, Bound::excess($algorithm, 30, 60, $admissions));
        self::assertGreaterThan((0.6 * $this->now) / 2, count($admissions));
    }

    #[DataProvider('metered')]
    public function testUseThatHasAgedOutIsNotChargedAfterwards(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 10, 3600);
        $this->breakRedis();
        self::assertSame(10, self::admitted($limiter, 10));
        $this->now = 7200;
        $this->mendRedis($store);
        self::assertSame(1, $limiter->attempt('key')->used());
    }

    public function testALogsCatchingUpIsDatedNearItsAdmissions(): void
    {
        $limiter = new SlidingWindowLimiter($store = $this->storeOn(), 10, 60);
        $this->breakRedis();
        $limiter->allow('key', 4);
        $this->now = 30;
        $limiter->allow('key', 3);
        $this->now = 50;
        $this->mendRedis($store);
        $limiter->allow('key');

        $elsewhere = new SlidingWindowLimiter($this->storeOn(new Host('1M')), 10, 60);
        $used = [];
        foreach ([59, 70, 89, 100] as $this->now) {
            $used[] = self::used($elsewhere);
        }
        self::assertSame([8, 4, 4, 1], $used);
    }

    #[DataProvider('metered')]
    public function testNoneOfSeveralHostsGrantsMoreThanItLastKnewToRemain(string $algorithm): void
    {
        $stores = array_map($this->storeOn(...), $hosts = Host::several(3));
        $limiters = array_map(static fn(Store $store) => self::limiter($algorithm, $store, 100, 3600), $stores);
        $known = array_map(static fn(Limiter $limiter) => $limiter->attempt('key', 30)->remaining, $limiters);
        $this->breakRedis();
        self::assertSame([70, 40, 10], $known);
        self::assertSame($known, array_map(static fn(Limiter $limiter) => self::admitted($limiter, 120), $limiters));

        $this->mendRedis(...$stores);
        self::assertSame([0, 0, 0], array_map(static fn(Limiter $limiter) => self::admitted($limiter, 1), $limiters));
        self::assertSame(210, self::used($limiters[0]));
        unset($hosts);
    }

    #[DataProvider('metered')]
    public function testWhatThisHostTookBackIsNotHeldAgainstAKey(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->storeOn(), 5, 3600);
        $limiter->attempt('refunded', 5)->refund();
        $limiter->allow('reset', 5);
        $limiter->reset('reset');
        $limiter->block('unblocked', 100);
        $limiter->unblock('unblocked');
        $limiter->attempt('settled', 1)->settle(4);
        $this->breakRedis();
        self::assertSame([5, 5, 5, 1], array_map(static fn($key) => self::admitted($limiter, 9, $key), [
            'refunded',
            'reset',
            'unblocked',
            'settled',
        ]));
    }

    #[DataProvider('metered')]
    public function testABlockOrResetThatFailsHoldsOnThisHost(string $algorithm): void
    {
        $here = self::limiter($algorithm, $store = $this->storeOn(), 5, 3600);
        $there = self::limiter($algorithm, $this->storeOn($other = new Host('2M')), 5, 3600);
        $here->allow('reset', 5);
        $this->breakRedis();
        self::assertThrows(StoreException::class, '', static fn() => $here->reset('reset'));
        self::assertThrows(StoreException::class, '', static fn() => $here->block('blocked', 100));
        self::assertSame([5, 0], [self::admitted($here, 9, 'reset'), self::admitted($here, 9, 'blocked')]);
        $this->mendRedis($store);
        self::assertFalse($here->allow('blocked'));
        self::assertEqualsWithDelta(100, $there->attempt('blocked')->retryAfter, 0.001);
        unset($other);
    }

    public function testRememberingTakesNoRoundTripAndNoRoomFromLocalLimits(): void
    {
        $host = new Host('256K');
        $limiter = new FixedWindowLimiter($this->storeOn($host), 100, 3600);
        $limiter->allow('spent', 100);
        $limiter->allow('nearly spent', 95);
        $scan = static fn() => array_map($limiter->allow(...), range(1, 4000));
        self::assertSame(4000, $this->scriptsRunBy($scan));
        self::assertSame(0, $host->store('local://')->stats()['bytesUsed']);

        $this->breakRedis();
        self::assertSame(
            [0, 5],
            [self::admitted($limiter, 9, 'spent'), self::admitted($limiter, 9, 'nearly spent')],
            'those nearest their limit outlast a scan',
        );
    }

    public function testACachedDenialFollowsWhatThisHostAdmitsAfterIt(): void
    {
        $limiter = new SlidingWindowLimiter($this->storeOn(clock: null, denialCacheSeconds: 600), 10, 3600);
        $limiter->allow('key', 5);
        self::assertSame([5, true, 0], [
            $limiter->attempt('key', 10)->remaining,
            $limiter->allow('key', 5),
            $limiter->attempt('key', 10)->remaining,
        ]);
    }

    public function testAHostWhoseMemoryCannotBeUsedSaysSo(): void
    {
        self::assertNull($this->storeOn()->describe()['segmentProblem']);
        $host = new Host();
        rmdir($host->directory);
        $store = $this->storeOn($host);
        self::assertSame(3, self::admitted(new SlidingWindowLimiter($store, 3, 60), 5));
        self::assertStringContainsString('No such file', $store->describe()['segmentProblem']);
        self::assertSame(1, $this->logged('No such file'));
    }
}
