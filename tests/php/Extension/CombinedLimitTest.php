<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\CombinedLimit;
use Weir\Limiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;

final class CombinedLimitTest extends WeirTestCase
{
    #[DataProvider('storesAndAlgorithms')]
    public function testADenialChargesNoPartInEitherOrder(string $store, string $algorithm): void
    {
        $store = $this->store($store);
        [$day, $minute] = [self::limiter($algorithm, $store, 100, 86_400), self::limiter($algorithm, $store, 2, 60)];
        foreach (['a' => [$day, $minute], 'b' => [$minute, $day]] as $key => [$first, $second]) {
            $both = (new CombinedLimit())->add($first, $key)->add($second, $key);
            self::assertCount(2, array_filter(range(1, 100), static fn() => $both->attempt()->allowed));
            self::assertSame(98, $day->peek($key)->remaining);
        }
    }

    #[DataProvider('stores')]
    public function testTwoLimitsOnOneKeyEachApply(string $store): void
    {
        $store = $this->store($store);
        $both = (new CombinedLimit())->add(new SlidingWindowLimiter($store, 5, 1), 'key')->add(
            new SlidingWindowLimiter($store, 3, 86_400),
            'key',
        );
        $admitted = 0;
        foreach (range(0, 20, 2) as $this->now) {
            $admitted += (int) $both->attempt()->allowed;
        }
        self::assertSame(3, $admitted);
    }

    #[DataProvider('stores')]
    public function testTheDecisionDescribesTheBindingPart(string $store): void
    {
        $store = $this->store($store);
        $all = (new CombinedLimit())->add(
            new SlidingWindowLimiter($store, 50, 60, 'roomy', lockoutSeconds: 1e6),
            'key',
        )->add(new SlidingWindowLimiter($store, 5, 60, 'minute'), 'key', cost: 4)->add(
            new SlidingWindowLimiter($store, 5, 86_400, 'day'),
            'key',
            cost: 3,
        );
        self::assertSame([true, 'minute', 5], [$all->peek()->allowed, $all->peek()->name, $all->peek()->remaining]);
        $allowed = $all->attempt();
        self::assertSame(['minute', 1], [$allowed->name, $allowed->remaining]);

        $denied = $all->attempt();
        self::assertSame(['day', '86400'], [$denied->name, $denied->headers()['Retry-After']]);
        self::assertSame([true, false, false], array_column($denied->parts(), 'allowed'));
        self::assertSame(
            [49, 1, 2],
            array_column($all->peek()->parts(), 'remaining'),
            'no lock-out for a part with room',
        );

        $never = $all->add(new SlidingWindowLimiter($store, 0, 1, 'closed'), 'key')->wait(1e6);
        self::assertSame(['closed', null], [$never->name, $never->retryAfter]);
    }

    #[DataProvider('stores')]
    public function testAPartIsRefundedAloneAndOnce(string $store): void
    {
        [$store, $all] = [$this->store($store), new CombinedLimit()];
        foreach (range(0, 31) as $key) {
            $all->add(self::limiter(self::ALGORITHMS[$key % 5], $store, 10, 60), $key, 2);
        }
        $all->attempt();
        $decision = $all->attempt();
        $decision->parts()[1]->refund();
        self::assertSame([6, 8, ...array_fill(0, 30, 6)], array_column($all->peek()->parts(), 'remaining'));
        $decision->refund();
        self::assertSame(array_fill(0, 32, 8), array_column($all->peek()->parts(), 'remaining'));
        foreach (range(33, 10_000) as $key) {
            $all->add(new SlidingWindowLimiter($store, 1, 1), $key);
        }
        self::assertThrows(
            ValueError::class,
            '1 to 10000, 10001 given',
            static fn() => $all->add(new SlidingWindowLimiter($store, 1, 1), ''),
        );
    }

    public function testWhatCannotBeCombinedIsRefusedAndLeavesTheRest(): void
    {
        $store = $this->store('memory');
        $all = new CombinedLimit();
        self::assertThrows(ValueError::class, '1 to 10000, 0 given', $all->attempt(...));
        $all->add(new SlidingWindowLimiter($store, 5, 60, 'plan'), 42);
        self::assertThrows(
            ValueError::class,
            'same state',
            static fn() => $all->add(new SlidingWindowLimiter($store, 9, 60, 'plan'), '42'),
        );
        self::assertThrows(
            ValueError::class,
            'same Store',
            fn() => $all->add(new SlidingWindowLimiter($this->store('memory'), 1, 1), ''),
        );
        self::assertThrows(
            ValueError::class,
            "Weir's own",
            static fn() => $all->add(self::createStub(Limiter::class), ''),
        );
        self::assertCount(1, $all->attempt()->parts());
    }
}
