<?php

declare(strict_types=1);

namespace Weir\Tests\Stress;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;

/** At the default size, a scan of a million keys denies almost nobody who keeps to their limit. */
final class FullSegmentTest extends WeirTestCase
{
    protected function setUp(): void
    {
        $this->captureLog();
    }

    private static function scan(Limiter $limiter, int $keys): void
    {
        while ($keys-- > 0) {
            $limiter->allow("scan {$keys}");
        }
    }

    #[DataProvider('algorithms')]
    public function testADailyLimitersKeysDoNotHoldUpAnotherLimiter(string $algorithm): void
    {
        $store = $this->store('memory');
        self::scan(new FixedWindowLimiter($store, 100, 86_400), 600_000);
        $this->now = 600;
        $limiter = self::limiter($algorithm, $store, 10, 1);
        $waits = array_map(static fn($client) => $limiter->attempt($client)->retryAfter, range(1, 10_000));
        self::assertLessThan(10, count(array_filter($waits)));
        self::admitted($limiter, 20);
        self::assertLessThanOrEqual(2, max([...$waits, $limiter->attempt('key')->retryAfter]));
    }

    #[DataProvider('algorithms')]
    public function testClientsAtAFifthOfTheirLimitAreHardlyEverDenied(string $algorithm): void
    {
        $store = $this->store('memory');
        self::scan(new FixedWindowLimiter($store, 100, 86_400), 1_000_000);
        $limiter = self::limiter($algorithm, $store, 100, 60);
        for ($calls = $denied = 0; $this->now < 180; $calls++, $this->now += 3 / 5000) {
            $denied += (int) !$limiter->allow($calls % 5000);
        }
        self::assertLessThan($calls / 1000, $denied);
    }

    #[DataProvider('algorithms')]
    public function testAfterAScanNewClientsGetTheirLimitAndNoMore(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store('memory'), 5, 3600);
        self::scan($limiter, 1_000_000);
        $admitted = array_map(static fn($client) => self::admitted($limiter, 8, $client), range(1, 5000));
        self::assertLessThan(50, count(array_keys($admitted, 0, strict: true)));
        self::assertSame(5, max($admitted));
        self::assertLessThanOrEqual(
            4,
            max(array_map(static fn($key) => self::admitted($limiter, 8, "scan {$key}"), range(0, 999_999, 499))),
        );
    }

    public function testAKnownClientOfALogGetsAllThatItHasLeft(): void
    {
        $limiter = new SlidingWindowLimiter($this->store('memory'), 100, 3600);
        array_map($limiter->allow(...), range(1, 100));
        self::scan($limiter, 1_000_000);
        $admitted = array_fill(1, 100, 0);
        for ($call = 0; $call < 15_000; $call++, $this->now += 0.01) {
            $admitted[1 + ($call % 100)] += (int) $limiter->allow(1 + ($call % 100));
        }
        self::assertSame(array_fill(1, 100, 99), $admitted);
    }
}
