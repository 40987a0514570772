<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use ValueError;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\TallyLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\WeirTestCase;

final class TallyTest extends WeirTestCase
{
    #[DataProvider('stores')]
    public function testTheCountBelongsToTheKeyWhateverTheLimitAndWindow(string $kind): void
    {
        $store = $this->store($kind);
        $admitted = 0;
        // A window of "the rest of the hour" is shorter at each call.
        foreach (range(0, 540, 60) as $this->now) {
            $admitted += (int) (new TallyLimiter($store, 3, 3600 - $this->now))->allow('key');
        }
        self::assertSame(3, $admitted);
        self::assertSame(1, (new TallyLimiter($store, 5, 1))->attempt('key')->remaining);
        self::assertSame([0, 0], [
            self::used(new TallyLimiter($store, 3, 3600, 'other')),
            self::used(new FixedWindowLimiter($store, 3, 3600, aligned: false)),
        ]);
    }

    #[DataProvider('stores')]
    public function testARefundCountsBelowZeroToo(string $kind): void
    {
        $tally = new TallyLimiter($this->store($kind), 5, 60);
        $tally->add('key', -3);
        $tally->attempt('key', 2)->refund();
        self::assertSame(8, self::admitted($tally, 10));
    }

    #[DataProvider('stores')]
    public function testTheFirstHitsWindowHoldsUntilItEnds(string $kind): void
    {
        $store = $this->store($kind);
        [$minute, $hour] = [new TallyLimiter($store, 2, 60), new TallyLimiter($store, 2, 3600)];
        self::assertSame(0.0, $hour->peek('key', 0)->resetAfter);
        $this->now = 7;
        $minute->allow('key');
        $this->now = 27;
        self::assertSame([40.0, 40.0], [$hour->attempt('key')->resetAfter, $hour->attempt('key')->retryAfter]);
        $this->now = 67;
        self::assertSame([0, 0.0], [self::used($hour), $hour->peek('key', 0)->resetAfter]);
        self::assertSame([3600.0, 3600.0], [$hour->attempt('key')->resetAfter, $minute->attempt('key')->resetAfter]);
    }

    #[DataProvider('stores')]
    public function testAddGoesUpAndDownByAnyAmount(string $kind): void
    {
        $limiter = new TallyLimiter($this->store($kind), 5, 60);
        self::assertSame([0, 60.0], [($opened = $limiter->add('key', 0))->used(), $opened->resetAfter]);
        $this->now = 20;
        self::assertSame(40.0, $limiter->peek('key', 0)->resetAfter, 'the window is open, though the count is 0');
        self::assertSame([9, 2, 0, -3], array_map(static fn($amount) => $limiter->add('key', $amount)->used(), [
            9,
            -7,
            -2,
            -3,
        ]));
        self::assertSame([-3, 40.0], [self::used($limiter), $limiter->peek('key', 0)->resetAfter]);
        self::assertSame(8, self::admitted($limiter, 20));

        self::assertSame(-4, $limiter->add('fresh', -4)->used());
        $this->now = 80;
        self::assertSame([0, 0], [self::used($limiter), self::used($limiter, 'fresh')]);
    }

    #[DataProvider('stores')]
    public function testExtremeAmountsNeverWrap(string $kind): void
    {
        $limiter = new TallyLimiter($this->store($kind), 5, 60);
        foreach ([1, 2] as $_) {
            self::assertGreaterThan(10 ** 11, $limiter->add('up', PHP_INT_MAX)->used());
            self::assertLessThan(-10 ** 11, $limiter->add('down', PHP_INT_MIN)->used());
        }
        self::assertSame([false, true], [$limiter->allow('up'), $limiter->allow('down')]);
    }

    #[DataProvider('stores')]
    public function testADenialOpensNoWindowAndAResetClosesIt(string $kind): void
    {
        $store = $this->store($kind);
        $limiter = new TallyLimiter($store, 5, 60);
        self::assertFalse(self::combine($limiter, new SlidingWindowLimiter($store, 0, 60))->attempt()->allowed);
        $this->now = 10;
        self::assertSame(60.0, $limiter->attempt('key')->resetAfter);
        $limiter->reset('key');
        self::assertSame([0, 0.0], [self::used($limiter), $limiter->peek('key', 0)->resetAfter]);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testEachRacingAddSeesACountOfItsOwn(string $kind): void
    {
        $limiter = new TallyLimiter(self::liveStore($kind), 5, 3600);
        $counts = array_merge(...Fork::race(4, static fn() => array_map(
            static fn() => $limiter->add('key', 1)->used(),
            range(1, 100),
        )));
        sort($counts);
        self::assertSame(range(1, 400), $counts);
    }

    public function testLoweringTheCountLiftsACachedDenial(): void
    {
        $limiter = new TallyLimiter(self::liveStore('redis', denialCacheSeconds: 600), 2, 3600);
        self::assertSame(2, self::admitted($limiter, 5));
        $limiter->add('key', -1);
        self::assertSame(1, self::admitted($limiter, 5));
    }

    public function testBadInputIsNamed(): void
    {
        $store = $this->store('memory');
        self::assertThrows(ValueError::class, '$limit', static fn() => new TallyLimiter($store, -1, 60));
        self::assertThrows(ValueError::class, '$windowSeconds', static fn() => new TallyLimiter($store, 1, 0));
        self::assertThrows(
            ValueError::class,
            'same state',
            static fn() => self::combine(new TallyLimiter($store, 1, 60), new TallyLimiter($store, 2, 30)),
        );
    }
}
