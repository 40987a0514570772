<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\WeirTestCase;

final class UnblockTest extends WeirTestCase
{
    #[DataProvider('storesAndKinds')]
    public function testItLiftsALockOutAndKeepsTheUse(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600, lockoutSeconds: 900);
        $first = $limiter->attempt('key', 6);
        foreach ([static fn() => $limiter->block('key', 500), static fn() => $limiter->allow('key', 5)] as $lockOut) {
            $lockOut();
            self::assertFalse($limiter->peek('key')->allowed);
            $limiter->unblock('key');
            self::assertSame([true, 4], [$limiter->peek('key')->allowed, $limiter->peek('key', 0)->remaining]);
        }
        $first->refund();
        self::assertSame(0, self::used($limiter), 'it is no reset, so an earlier charge can still be refunded');
    }

    #[DataProvider('storesAndKinds')]
    public function testItTouchesNoOtherKey(string $kind, string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store($kind), 10, 3600);
        $limiter->block(1, 500);
        $limiter->block(2, 500);
        $limiter->unblock('1');
        $limiter->unblock('unknown');
        self::assertSame(
            [10, 0, 10],
            array_map(static fn($key) => $limiter->peek($key, 0)->remaining, [1, 2, 'unknown']),
        );
    }

    public function testItReachesThisHostsCachedDenialAndLeavesNothingInRedis(): void
    {
        $store = self::liveStore('redis', denialCacheSeconds: 600);
        foreach (self::ALGORITHMS as $algorithm) {
            $limiter = self::limiter($algorithm, $store, 10, 3600);
            $limiter->unblock('unknown');
            $limiter->block('key', 500);
            self::assertSame(0, self::admitted($limiter, 2));
            (new Fork(static fn() => $limiter->unblock('key')))->result();
            self::assertTrue($limiter->allow('key'), $algorithm);
        }
        self::assertSame([], Redis::shared()->call('KEYS', $store->describe()['prefix'] . '*unknown*'));
    }
}
