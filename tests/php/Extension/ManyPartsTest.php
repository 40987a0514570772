<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use ValueError;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\WeirTestCase;

final class ManyPartsTest extends WeirTestCase
{
    private static function over(Limiter $limiter, array $keys): CombinedLimit
    {
        return array_reduce($keys, static fn($all, $key) => $all->add($limiter, $key), new CombinedLimit());
    }

    #[DataProvider('storesAndKinds')]
    public function testAllAreChargedOrNone(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 2, 3600);
        $all = self::over($limiter, range(0, 69));
        $left = static fn() => array_column($all->peek()->parts(), 'remaining');
        $untouched = $left();

        foreach ([0, 31, 32, 69] as $spent) {
            $held = $limiter->attempt($spent, 2);
            $denied = $all->attempt();
            self::assertSame([false, $spent], [$denied->allowed, $denied->bindingPart()]);
            self::assertSame([$spent], array_keys(array_column($denied->parts(), 'allowed'), false, strict: true));
            self::assertSame(array_replace(array_fill(0, 70, 2), [
                $spent => 0,
            ]), array_column($denied->parts(), 'remaining'));
            $held->refund();
            self::assertSame($untouched, $left());
        }

        $allowed = $all->attempt();
        self::assertSame(array_fill(0, 70, 1), array_map(static fn($key) => self::used($limiter, $key), range(0, 69)));
        $allowed->refund();
        self::assertSame($untouched, $left());
    }

    #[DataProvider('stores')]
    public function testTheBindingPartIsFoundAmongAllOfThem(string $kind): void
    {
        $limiter = new SlidingWindowLimiter($this->store($kind), 5, 60);
        $all = self::over($limiter, range(0, 99));
        $limiter->allow(77, 3);
        self::assertSame([77, 1], [($allowed = $all->attempt())->bindingPart(), $allowed->remaining]);
        $limiter->block(3, 100);
        $limiter->block(90, 200);
        self::assertSame([90, 200.0], [($denied = $all->attempt())->bindingPart(), $denied->retryAfter]);
        self::assertSame([1, 100], [self::used($limiter, 0), count($denied->parts())]);
    }

    #[DataProvider('stores')]
    public function testItTakesTenThousandPartsAndCountsAsOneDecision(string $kind): void
    {
        $store = $this->store($kind);
        $limiter = new FixedWindowLimiter($store, 1, 60);
        $all = self::over($limiter, range(1, 10_000));
        self::assertThrows(ValueError::class, '10000', static fn() => $all->add($limiter, 0));
        self::assertSame([true, false], [$all->attempt()->allowed, $all->attempt()->allowed]);
        self::assertSame([1, 1], [$store->stats()['admitted'], $store->stats()['denied']]);
        self::assertThrows(
            ValueError::class,
            'same state as part 2',
            static fn() => self::over($limiter, [...range(0, 99), '1']),
        );
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testRacingWorkersNeverPassALimitAndLeaveNoChargeOfADenial(string $kind): void
    {
        $limiter = new SlidingWindowLimiter(self::liveStore($kind), 40, 3600);
        $admitted = array_sum(Fork::race(4, static function (int $worker) use ($limiter): int {
            $all = self::over($limiter, ($worker % 2) === 0 ? range(1, 50) : range(50, 1));

            return count(array_filter(range(1, 20), static fn() => $all->attempt()->allowed));
        }));
        self::assertBetween(36, 40, $admitted);
        self::assertSame(
            array_fill(0, 50, $admitted),
            array_map(static fn($key) => self::used($limiter, $key), range(1, 50)),
        );
    }

    public function testAnUnlimitedDecisionNeedsNoStore(): void
    {
        $decision = Decision::unlimited();
        $decision->settle(5);
        $decision->refund();
        $decision->release();
        $decision->report('ada');
        self::assertSame([true, 10 ** 12, 10 ** 12, 0.0, 0.0, null, false, false, 0, null, false, 0], [
            $decision->allowed,
            $decision->limit,
            $decision->remaining,
            $decision->retryAfter,
            $decision->delay,
            $decision->name,
            $decision->degraded,
            $decision->wouldDeny,
            $decision->used(),
            $decision->problem(),
            $decision->isOutage(),
            $decision->bindingPart(),
        ]);
    }
}
