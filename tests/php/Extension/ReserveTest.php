<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use ValueError;
use Weir\Limiter;
use Weir\ManagedLimiter;
use Weir\MeteredLimiter;
use Weir\ReservingLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Bound;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

final class ReserveTest extends WeirTestCase
{
    private const RESERVING = ['sliding', 'fixed', 'fixed-unaligned', 'bucket'];

    public static function reserving(): iterable
    {
        return self::product(self::STORES, self::RESERVING);
    }

    public function testOnlyLimitersThatCanBookSaySo(): void
    {
        foreach (self::KINDS as $algorithm) {
            $limiter = self::limiter($algorithm, $this->store('memory'), 1, 3600);
            self::assertSame(
                [true, $algorithm !== 'concurrency', in_array($algorithm, self::RESERVING, strict: true)],
                [
                    $limiter instanceof ManagedLimiter,
                    $limiter instanceof MeteredLimiter,
                    $limiter instanceof ReservingLimiter,
                ],
                $algorithm,
            );
        }
        self::assertSame(['allow', 'attempt', 'peek', 'wait', 'reset', 'block'], get_class_methods(Limiter::class));
    }

    #[DataProvider('reserving')]
    public function testEachBooksTheEarliestMomentBehindTheOthers(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 2, 60);
        $this->now = 10;
        $decisions = array_map(static fn() => $limiter->reserve('key', 600), range(1, 6));
        self::assertSame(array_fill(0, 6, true), array_column($decisions, 'allowed'));
        self::assertEquals(
            match ($algorithm) {
                'fixed' => [0, 0, 50, 50, 110, 110],
                'bucket' => [0, 0, 30, 60, 90, 120],
                default => [0, 0, 60, 60, 120, 120],
            },
            array_column($decisions, 'delay'),
        );

        $this->now = 75;
        $denied = $limiter->attempt('key');
        self::assertSame([false, 0.0], [$denied->allowed, $denied->delay], 'the booked room is not free to others');
        $this->now += $denied->retryAfter - 0.001;
        self::assertFalse($limiter->allow('key'));
        $this->now += 0.001;
        self::assertTrue($limiter->allow('key'));
    }

    #[DataProvider('reserving')]
    public function testAMomentPastTheTimeoutIsDeniedAndNotBooked(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 2, 60, lockoutSeconds: 900);
        self::assertTrue($limiter->reserve('key', 0, 2)->allowed);
        $denied = $limiter->reserve('key', 59.999, 2);
        self::assertSame([false, 60.0], [$denied->allowed, $denied->retryAfter]);
        $never = $limiter->reserve('key', 86_400, 3);
        self::assertSame([false, null], [$never->allowed, $never->retryAfter]);
        $booked = $limiter->reserve('key', 60, 2);
        self::assertSame([true, 60.0], [$booked->allowed, $booked->delay]);
    }

    #[DataProvider('reserving')]
    public function testASmallCostDoesNotOvertakeALargeOne(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 2, 60);
        $limiter->allow('key');
        $large = $limiter->reserve('key', 600, 2);
        self::assertFalse($limiter->allow('key'));
        self::assertGreaterThan($large->delay, $limiter->reserve('key', 600)->delay);
    }

    #[DataProvider('reserving')]
    public function testTheLastBookingCanBeGivenBack(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 2, 60);
        $limiter->allow('key', 2);
        $limiter->reserve('key', 600, 2);
        $limiter->reserve('key', 600, 2)->refund();
        self::assertSame(120.0, $limiter->reserve('key', 600, 2)->delay);
    }

    #[DataProvider('reserving')]
    public function testALockOutDeniesItAndAResetCancelsIt(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 1, 60);
        $limiter->block('key', 5);
        self::assertSame([false, 0], [$limiter->reserve('key', 600)->allowed, self::used($limiter)]);
        $this->now = 5;
        array_map(static fn() => $limiter->reserve('key', 600), range(1, 3));
        $limiter->reset('key');
        self::assertTrue($limiter->allow('key'));
    }

    #[DataProvider('reserving')]
    public function testTheMomentsKeepToTheLimitWhateverIsRefunded(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 6, 10);
        $random = new Randomizer(new Mt19937(13));
        $kept = [];
        for ($step = 0; $step < 600; $step++) {
            $this->now += $random->getInt(0, 12) / 4;
            $cost = $random->getInt(1, 4);
            $decision = $random->getInt(0, 3) === 0
                ? $limiter->attempt('key', $cost)
                : $limiter->reserve('key', 35, $cost);
            if ($decision->allowed) {
                $kept[$step] = [
                    $decision,
                    Bound::micros(self::EPOCH + $this->now) + Bound::micros($decision->delay),
                    $cost,
                ];
            }
            // A booking is given back only before its moment, so what is left are the calls that were really made.
            $waiting = array_filter($kept, fn($booking) => $booking[1] > Bound::micros(self::EPOCH + $this->now));
            if ($waiting !== [] && $random->getInt(0, 11) === 0) {
                [$index] = $random->pickArrayKeys($waiting, 1);
                $kept[$index][0]->refund();
                unset($kept[$index]);
            }
        }
        $moments = array_merge(...array_map(static fn($call) => array_fill(0, $call[2], [$call[1], $call[1]]), $kept));
        self::assertLessThanOrEqual(0, Bound::excess($algorithm, 6, 10, $moments));
        self::assertGreaterThan(0.5 * 0.6 * $this->now, count($moments), 'at least half of the limit was used');
    }

    #[DataProvider('reserving')]
    public function testBadInputBooksNothing(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 1, 60);
        foreach ([-1, NAN, INF, self::TEN_YEARS + 1] as $timeout) {
            self::assertThrows(ValueError::class, '$timeoutSeconds', static fn() => $limiter->reserve('key', $timeout));
        }
        self::assertThrows(ValueError::class, '$cost', static fn() => $limiter->reserve('key', 1, -1));
        self::assertTrue($limiter->allow('key'));
    }

    #[DataProvider('stores')]
    public function testALogsBookingsStopAtItsCeiling(string $kind): void
    {
        $limiter = new SlidingWindowLimiter($this->store($kind), 1_000_000, 1);
        self::assertCount(16, array_filter(
            range(1, 40),
            static fn() => $limiter->reserve('key', 3600, 1_000_000)->allowed,
        ));
        self::assertFalse($limiter->allow('key'));
    }

    #[DataProvider('storesAndKinds')]
    public function testAWaitOfNoLengthIsAnAttemptThatStartsNoLockOut(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 1, 3600, lockoutSeconds: 90_000);
        self::assertSame([true, false], [
            ($held = $limiter->wait('key', 0))->allowed,
            $limiter->wait('key', 0)->allowed,
        ]);
        self::assertLessThan(7200, $limiter->peek('key')->retryAfter);
        $held->release();
    }

    public static function shared(): iterable
    {
        return self::product(['local', 'redis'], ['sliding', 'fixed', 'bucket']);
    }

    #[DataProvider('shared')]
    public function testAWaitForALargeCostIsNotStarvedBySmallOnes(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, self::liveStore($kind), 4, 0.08);
        $done = Scratch::folder() . '/done';
        $small = array_map(
            static fn() => new Fork(static function () use ($limiter, $done): int {
                for ($admitted = 0; !is_file($done);) {
                    $admitted += (int) $limiter->wait('key', 5)->allowed;
                }

                return $admitted;
            }),
            range(1, 3),
        );
        try {
            Scratch::waitUntil('the limit to be in use', static fn() => !$limiter->peek('key')->allowed);
            // At most three wait ahead of it, so its turn is less than three windows away.
            $admitted = array_map(static fn() => $limiter->wait('key', 0.25, 4)->allowed, [1, 2]);
        } finally {
            touch($done);
        }
        self::assertGreaterThan(0, array_sum(array_map(static fn(Fork $worker) => $worker->result(), $small)));
        self::assertSame([true, true], $admitted);
    }

    #[DataProvider('shared')]
    public function testWaitingWorkersProceedWithinTheLimit(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, self::liveStore($kind), 5, 0.05);
        $calls = array_merge(...Fork::race(4, static fn() => array_map(
            static function () use ($limiter): array {
                $start = Bound::micros(microtime(true));

                return $limiter->wait('key', 10)->allowed ? [$start, Bound::micros(microtime(true))] : [];
            },
            range(1, 6),
        )));
        self::assertCount(24, array_filter($calls));
        self::assertLessThanOrEqual(0, Bound::excess($algorithm, 5, 0.05, $calls));
        self::assertGreaterThan(150_000, max(array_column($calls, 1)) - min(array_column($calls, 0)));
    }
}
