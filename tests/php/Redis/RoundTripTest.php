<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\ConcurrencyLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\OutageTestCase;

/** How often Redis is asked. */
final class RoundTripTest extends OutageTestCase
{
    public function testLimitsOfEveryKindAreOneCall(): void
    {
        $store = $this->storeOn();
        $limiters = array_map(static fn($kind) => self::limiter($kind, $store, 2, 3600), self::KINDS);
        $all = self::combine(new SlidingWindowLimiter($store, 1, 60, shadow: true), ...$limiters);
        self::assertTrue($all->attempt()->allowed);
        foreach ([true, false] as $allowed) {
            self::assertSame(1, $this->scriptsRunBy(static fn() => self::assertSame(
                $allowed,
                $all->attempt()->allowed,
            )));
        }
        self::assertSame(array_fill(0, count($limiters), 2), array_map(self::used(...), $limiters));
    }

    public function testWhatACallsKeysOweTravelsWithIt(): void
    {
        $store = $this->storeOn();
        $limiters = array_map(static fn($kind) => self::limiter($kind, $store, 5, 3600), self::KINDS);
        $all = self::combine(...$limiters);
        $held = [$all->attempt()];
        $this->breakRedis();
        $held[] = $all->attempt();
        $this->mendRedis($store);
        self::assertSame(1, $this->scriptsRunBy(static fn() => self::assertFalse($all->attempt()->degraded)));
        self::assertSame(array_fill(0, count($limiters), 3), array_map(self::used(...), $limiters));
    }

    public function testTakingAndReleasingASlotAreOneCallEachAmongAThousandHolders(): void
    {
        $limiter = new ConcurrencyLimiter($this->storeOn(), 2000, 60);
        $held = array_map(static fn() => $limiter->attempt('key'), range(1, 1000));
        self::assertSame([1, 1, 1000], [
            $this->scriptsRunBy(static fn() => $limiter->allow('key')),
            $this->scriptsRunBy($held[500]->release(...)),
            self::used($limiter),
        ]);
    }
}
