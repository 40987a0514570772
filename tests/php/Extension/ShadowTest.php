<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

final class ShadowTest extends WeirTestCase
{
    #[DataProvider('storesAndKinds')]
    public function testItAllowsAllAndCountsAsEnforcingWould(string $kind, string $algorithm): void
    {
        $store = $this->store($kind);
        $shadow = self::limiter($algorithm, $store, 10, 3600, shadow: true);
        $real = self::limiter($algorithm, $store, 10, 3600);
        foreach ([[0, 6], [1, 6], [2, 4], [3, 1], [4, 11], [3600, 5], [3700, 5], [3800, 5]] as [$this->now, $cost]) {
            [$tried, $enforced] = [$shadow->attempt('tried', $cost), $real->attempt('enforced', $cost)];
            self::assertSame([true, !$enforced->allowed, $enforced->used(), [], null], [
                $tried->allowed,
                $tried->wouldDeny,
                $tried->used(),
                $tried->headers(),
                $tried->problem(),
            ]);
            self::assertFalse($enforced->wouldDeny);
        }
        self::assertSame(self::used($real, 'enforced'), self::used($real, 'tried'), 'switching it off keeps the use');
    }

    #[DataProvider('storesAndKinds')]
    public function testEveryWayOfAskingAllowsAndNoneStartsALockOut(string $kind, string $algorithm): void
    {
        $store = $this->store($kind);
        $shadow = self::limiter($algorithm, $store, 2, 3600, lockoutSeconds: 90_000, shadow: true);
        self::assertSame(5, self::admitted($shadow, 5));
        foreach ([$shadow->peek('key'), $shadow->attempt('key'), $shadow->wait('key', 1)] as $decision) {
            self::assertSame([true, true], [$decision->allowed, $decision->wouldDeny]);
            $decision->refund();
        }
        $real = self::limiter($algorithm, $store, 2, 3600)->peek('key');
        self::assertSame([2, true], [$real->used(), $real->retryAfter < 7200]);

        $shadow->block('blocked', 60);
        self::assertSame([true, true], [($blocked = $shadow->attempt('blocked'))->allowed, $blocked->wouldDeny]);
    }

    #[DataProvider('stores')]
    public function testItHoldsNoCallerBack(string $kind): void
    {
        $shadow = new TokenBucketLimiter(self::liveStore($kind), 1, 1 / 20, shadow: true);
        $shadow->allow('key');
        self::assertLessThan(10, self::secondsTaken(static fn() => $shadow->wait('key', 60)));
        self::assertSame([true, 0.0], [($booked = $shadow->reserve('key', 60))->allowed, $booked->delay]);
        self::assertSame([true, true], [($charged = $shadow->charge('key', 5))->allowed, $charged->wouldDeny]);
    }

    #[DataProvider('storesAndKinds')]
    public function testTheOtherPartsGoOnAsIfItWereNotThere(string $kind, string $algorithm): void
    {
        $store = $this->store($kind);
        $shadow = self::limiter($algorithm, $store, 1, 3600, name: 'trial', shadow: true);
        $real = new SlidingWindowLimiter($store, 3, 60, 'real');
        $seen = array_map(
            static function () use ($shadow, $real): array {
                $decision = self::combine($shadow, $real)->attempt();
                self::assertSame(['real', 1, '3'], [
                    $decision->name,
                    $decision->bindingPart(),
                    $decision->headers()['X-RateLimit-Limit'],
                ]);
                self::assertSame([$decision->wouldDeny, false], array_column($decision->parts(), 'wouldDeny'));

                return [$decision->allowed, $decision->wouldDeny, $decision->remaining];
            },
            range(1, 4),
        );
        self::assertSame([[true, false, 2], [true, true, 1], [true, true, 0], [false, true, 0]], $seen);
        self::assertSame(1, self::used($shadow));
    }

    #[DataProvider('stores')]
    public function testARealDenialChargesNoShadow(string $kind): void
    {
        $store = $this->store($kind);
        $shadow = new FixedWindowLimiter($store, 5, 60, shadow: true);
        self::assertFalse(self::combine($shadow, new SlidingWindowLimiter($store, 0, 60))->attempt()->allowed);
        self::assertSame(0, self::used($shadow));
    }

    #[DataProvider('stores')]
    public function testOnlyWhatItAdmittedIsSettled(string $kind): void
    {
        $shadow = new FixedWindowLimiter($this->store($kind), 10, 60, shadow: true);
        [$fits, $doesNot] = [$shadow->attempt('key', 6), $shadow->attempt('key', 6)];
        $fits->settle(8);
        $doesNot->settle(30);
        self::assertSame(8, self::used($shadow));
    }

    public function testItsWouldBeDenialIsNotCachedAsAnotherPartsDenial(): void
    {
        $store = self::liveStore('redis', denialCacheSeconds: 600);
        [$shadow, $real] = [
            new SlidingWindowLimiter($store, 1, 60, shadow: true),
            new SlidingWindowLimiter($store, 9, 60),
        ];
        // An enforcing twin leaves a denial for the same state in the cache.
        self::assertSame(1, self::admitted(new SlidingWindowLimiter($store, 1, 60), 3));
        self::assertCount(9, array_filter(
            range(1, 12),
            static fn() => self::combine($shadow, $real)->attempt()->allowed,
        ));
        self::assertSame(9, self::used($real));
    }
}
