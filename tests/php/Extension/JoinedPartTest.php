<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\TallyLimiter;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\WeirTestCase;

/** Whatever is done to a combined limit is done to all of its states. */
final class JoinedPartTest extends WeirTestCase
{
    #[DataProvider('stores')]
    public function testJoinedStatesAreBookedAllOrNone(string $kind): void
    {
        $store = $this->store($kind);
        [$bucket, $log] = [self::limiter('bucket', $store, 2, 60), self::limiter('sliding', $store, 2, 60)];
        $part = (new CombinedLimit())->add($bucket, 'key')->also($log, 'key');
        self::assertSame([0.0, 0.0], [$part->reserve(0)->delay, $part->reserve(0)->delay]);

        // The bucket alone could book this.
        $refused = $part->reserve(45);
        self::assertSame([false, 0.0, 60.0], [$refused->allowed, $refused->delay, $refused->retryAfter]);
        self::assertSame([2, 2], [self::used($bucket), self::used($log)]);
        $booking = $part->reserve(60);
        self::assertSame([60.0, 3, 3], [$booking->delay, self::used($bucket), self::used($log)]);
        $booking->refund();
        self::assertSame([2, 2], [self::used($bucket), self::used($log)]);

        self::assertFalse($part->also(self::limiter('counter', $store, 9, 60), 'key')->reserve(60)->allowed);
        self::assertThrows(ValueError::class, 'one part only', static fn() => self::combine($bucket, $log)->reserve(1));
    }

    #[DataProvider('stores')]
    public function testChargeBlockUnblockAndResetReachEveryState(string $kind): void
    {
        $store = $this->store($kind);
        // More than one step can take.
        $limiters = array_map(
            static fn($n) => self::limiter(self::ALGORITHMS[$n % 5], $store, 10, 60, name: "n{$n}"),
            range(1, 40),
        );
        $all = new CombinedLimit();
        foreach ($limiters as $index => $limiter) {
            ($index % 2) === 0 ? $all->add($limiter, 'key', 7) : $all->also($limiter, 'key', 7);
        }
        $each = static fn(callable $read) => array_values(array_unique(array_map($read, $limiters)));
        $wait = static fn($limiter) => $limiter->peek('key', 0)->retryAfter;

        $all->charge();
        $second = $all->charge();
        self::assertSame([14], $each(self::used(...)));
        $second->refund();
        $all->block(500);
        self::assertSame([500.0], $each($wait));
        $all->unblock();
        self::assertSame([[0.0], [7]], [$each($wait), $each(self::used(...))]);
        $all->block(500);
        $all->reset();
        self::assertSame([[0.0], [0]], [$each($wait), $each(self::used(...))]);
    }

    public function testEachIsOneRoundTripAndHoldsOnThisHostInAnOutage(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $store = ($host = new Host('2M'))->store($redis->url(), timeoutSeconds: 10);
        $tally = new TallyLimiter($store, 9, 60);
        $all = (new CombinedLimit())->add(new SlidingWindowLimiter($store, 9, 60), 'a')->also($tally, 'b');
        $all->attempt();
        $redis->call('CONFIG', 'RESETSTAT');
        [$all->charge(), $all->block(9), $all->unblock(), $all->reset()];
        self::assertStringContainsString('cmdstat_evalsha:calls=4,', $redis->call('INFO', 'commandstats'));

        $redis->kill();
        $this->expectException(StoreException::class);
        try {
            $all->block(500);
        } finally {
            self::assertFalse($tally->allow('b'));
        }
    }

    public function testBadCallsChangeNothing(): void
    {
        [$store, $all] = [new Store('memory://'), new CombinedLimit()];
        foreach ([$all->charge(...), $all->reset(...), $all->unblock(...), static fn() => $all->wait(1)] as $call) {
            self::assertThrows(ValueError::class, '1 to 10000', $call);
        }
        $all->add($window = new SlidingWindowLimiter($store, 9, 60), 'key');
        $all->add(new ConcurrencyLimiter($store, 1, 60), 'key');
        self::assertThrows(ValueError::class, 'ConcurrencyLimiter', $all->charge(...));
        self::assertThrows(ValueError::class, '$seconds', static fn() => $all->block(-1));
        self::assertSame(9, $window->peek('key', 0)->remaining);
    }

    #[DataProvider('stores')]
    public function testAPartThatWaitedItsTurnIsSettledAndRefundedAsOne(string $kind): void
    {
        // The clock stands still, so nothing expires however slow the test is.
        $store = $this->store($kind);
        $first = new SlidingWindowLimiter($store, 10, 0.05, 'vendor');
        $joined = new TallyLimiter($store, 100, 600, 'joined');
        $first->allow('key', 10);
        $decision = (new CombinedLimit())
            ->add($first, 'key', 10)
            ->also($joined, 'key', 10)
            ->wait(30);
        $this->now = 0.06;
        $used = static fn() => [self::used($first), self::used($joined)];

        self::assertSame([true, 'vendor', 0.0], [$decision->allowed, $decision->name, $decision->delay]);
        self::assertSame([1, [10, 10]], [count($decision->parts()), $used()]);
        $decision->settle(4);
        self::assertSame([4, 4], $used());
        $decision->refund();
        self::assertSame([0, 0], $used());
    }

    public function testATurnIsGivenBackIfAJoinedStateHasFilledMeanwhile(): void
    {
        [$readings, $joined] = [0, null];
        $store = new Store('memory://', clock: static function () use (&$readings, &$joined): float {
            // The third is the booking's.
            ++$readings === 3 && $joined->charge('key', 1);

            return self::EPOCH;
        });
        [$first, $joined] = [new SlidingWindowLimiter($store, 1, 0.05), new TallyLimiter($store, 1, 600)];
        $first->allow('key');
        $decision = (new CombinedLimit())
            ->add($first, 'key')
            ->also($joined, 'key')
            ->wait(30);

        self::assertSame([false, 600.0], [$decision->allowed, $decision->retryAfter]);
        self::assertSame([1, 1], [self::used($first), self::used($joined)]);
    }
}
