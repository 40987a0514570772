<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CombinedLimit;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\WeirTestCase;

final class DenialCacheTest extends WeirTestCase
{
    private Store $store;

    protected function setUp(): void
    {
        $this->store = self::liveStore('redis', denialCacheSeconds: 600);
    }

    private static function callsToRedis(callable $work): int
    {
        $before = Redis::shared()->scriptCalls();
        $work();

        return Redis::shared()->scriptCalls() - $before;
    }

    #[DataProvider('algorithms')]
    public function testEveryWorkerAnswersRepeatsWithoutRedis(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store, 2, self::TEN_YEARS);
        self::admitted($limiter, 2);
        $first = $limiter->attempt('key');
        self::assertSame(0, self::callsToRedis(static fn() => Fork::race(4, static fn() => self::admitted(
            $limiter,
            100,
        ))));
        self::assertSame([401, 400], [$this->store->stats()['denied'], $this->store->stats()['deniedFromCache']]);

        $truth = $limiter->peek('key');
        $cached = $limiter->attempt('key');
        self::assertLessThan($first->retryAfter - 0.04, $cached->retryAfter);
        self::assertEqualsWithDelta($truth->retryAfter, $cached->retryAfter, 0.5);
        self::assertSame($truth->headers()['X-RateLimit-Reset'], $cached->headers()['X-RateLimit-Reset']);
    }

    public function testACombinedDenialIsRepeatedWhileOthersUseASharedPart(): void
    {
        [$everyone, $each] = [
            new SlidingWindowLimiter($this->store, 1000, 3600),
            new SlidingWindowLimiter($this->store, 1, 3600),
        ];
        $attempt = static fn($client) => (new CombinedLimit())
            ->add($everyone, '')
            ->add($each, $client)
            ->attempt();
        [$attempt('flood'), $attempt('flood'), $attempt('other')];
        self::assertSame(0, self::callsToRedis(static fn() => self::assertSame(
            [true, false],
            array_column($attempt('flood')->parts(), 'allowed'),
        )));
        self::assertTrue($everyone->allow(''));
    }

    #[DataProvider('algorithms')]
    public function testItNeverDeniesWhatRedisWouldAdmit(string $algorithm): void
    {
        $plan = fn(int $limit) => self::limiter($algorithm, $this->store, $limit, self::TEN_YEARS, name: 'plan');
        $limiter = $plan(10);
        $charge = $limiter->attempt('key', 8);
        self::assertSame([false, true], [$limiter->allow('key', 5), $limiter->allow('key', 1)], 'a smaller cost');
        self::assertSame(1, $limiter->attempt('key', 5)->remaining);
        self::assertTrue($plan(14)->allow('key', 5), 'a raised limit');

        self::assertFalse($limiter->allow('key', 4));
        $charge->refund();
        self::assertTrue($limiter->allow('key', 4), 'a refund');
        self::assertFalse($limiter->allow('key'));
        (new Fork(static fn() => $limiter->reset('key')))->result();
        self::assertTrue($limiter->allow('key'), "another worker's reset");
    }

    #[DataProvider('algorithms')]
    public function testAClientThatWaitsAsToldIsAdmitted(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store, 1, 0.05);
        foreach (range(1, 3) as $_) {
            do {
                $limiter->allow('key');
                $denied = $limiter->attempt('key');
            } while ($denied->allowed);
            usleep((int) ceil($denied->retryAfter * 1e6));
            self::assertTrue($limiter->allow('key'));
        }
    }

    public function testAFloodOfMixedCostsOnASpentLogIsAnsweredOnTheHost(): void
    {
        $limiter = new SlidingWindowLimiter($this->store, 100, 3600);
        self::admitted($limiter, 98);
        $flood = static fn() => array_map(
            static fn($call) => $limiter->attempt('key', 3 + (($call * 7) % 50)),
            range(1, 2000),
        );
        self::assertLessThanOrEqual(10, self::callsToRedis($flood));

        $cached = $limiter->attempt('key', 20);
        self::assertFalse($cached->allowed);
        self::assertBetween($truth = $limiter->peek('key', 20)->retryAfter, $truth + (3600 / 8), $cached->retryAfter);
        self::assertTrue($limiter->allow('key', 2), 'a cost that fits');
    }

    public function testAnotherHostsResetShowsWithinTheSetTime(): void
    {
        $store = self::liveStore('redis', denialCacheSeconds: 0.1);
        $limiter = new SlidingWindowLimiter($store, 1, 3600);
        self::admitted($limiter, 3);
        Redis::shared()->call('DEL', $store->describe()['prefix'] . '{:key}1s:3600:1');
        usleep(100_000);
        self::assertTrue($limiter->allow('key'));
    }

    public function testACachedDenialHidesNoLockOut(): void
    {
        $limiter = new SlidingWindowLimiter($this->store, 1, 60, lockoutSeconds: 600);
        $limiter->allow('key');
        $limiter->wait('key', 0);
        self::assertGreaterThan(500, $limiter->attempt('key')->retryAfter);
        $limiter->block('key', 6000);
        self::assertGreaterThan(5000, $limiter->attempt('key')->retryAfter);
    }

    public function testZeroSecondsOrAnInjectedClockTurnsItOff(): void
    {
        foreach ([self::liveStore('redis', denialCacheSeconds: 0), $this->store('redis')] as $store) {
            self::assertSame(10, self::callsToRedis(static fn() => self::admitted(
                new SlidingWindowLimiter($store, 1, 60),
                10,
            )));
        }
    }

    public function testASprayOfKeysCrowdsOutNothing(): void
    {
        $closed = new SlidingWindowLimiter($this->store, 0, 60);
        $before = $this->store->stats()['bytesUsed'];
        self::assertSame([], array_filter(range(1, 20_000), $closed->allow(...)));
        // Other programs of this user share the segment, so it is less than a byte for each key, not nothing.
        self::assertLessThan($before + 20_000, $this->store->stats()['bytesUsed']);

        $briefer = new SlidingWindowLimiter(self::liveStore('redis', denialCacheSeconds: 60), 0, 60);
        $flood = static fn() => array_map($briefer->allow(...), range(1, 300));
        $flood();
        self::assertLessThan(15, self::callsToRedis($flood), 'nor does it keep newer denials out of the cache');
    }
}
