<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\MockClock;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** A bucket that is filled whole each interval runs as a window. */
final class CapTest extends SymfonyTestCase
{
    private const CAP = 'cap: {policy: token_bucket, limit: 10, rate: {interval: 100 seconds, amount: 10}}';

    private MockClock $clock;

    private function bootCap(string $store, string $options = ''): void
    {
        $url = $store === 'redis' ? Redis::shared()->url() : 'memory://';
        $weir = "clock: clock, timeout_seconds: 10, limiters: {cap: {{$options}}}, prefix: " . Scratch::name();
        $this->boot(self::CAP, $weir, url: $url);
        Clock::set($this->clock = new MockClock());
    }

    public static function bothBackends(): iterable
    {
        return self::product(['memory', 'redis']);
    }

    #[DataProvider('bothBackends')]
    public function testItIsGivenBackSettledAndReset(string $store): void
    {
        $this->bootCap($store);
        $limiter = $this->create('cap');
        $limiter->consume(8);
        self::assertSame(7, $limiter->consume(-5)->getRemainingTokens());
        $limiter->reserve(7);
        $limiter->decision()->settle(1);
        self::assertSame(6, $this->accepted('cap', 20));

        self::assertEqualsWithDelta(100, $limiter->reserve(10)->getWaitDuration(), 1);
        $limiter->decision()->settle(1);
        $this->clock->sleep(100);
        self::assertSame(9, $this->accepted('cap', 20));
        $limiter->reset();
        self::assertSame(10, $this->accepted('cap', 20));
    }

    #[DataProvider('bothBackends')]
    public function testABookingThatIsTooFarOffTakesNothing(string $store): void
    {
        $this->bootCap($store);
        $this->accepted('cap', 10);
        // A plain bucket could book this.
        self::assertThrows(MaxWaitDurationExceededException::class, '', fn() => $this->create('cap')->reserve(5, 60));
        $this->clock->sleep(100);
        self::assertSame(10, $this->accepted('cap', 20));
    }

    #[DataProvider('bothBackends')]
    public function testALockoutIsOneEntryAndIsLiftedWhole(string $store): void
    {
        $this->bootCap($store, 'lockout_seconds: 900');
        self::assertSame(10, $this->accepted('cap', 11));
        $this->clock->sleep(100);
        self::assertSame(0, $this->accepted('cap', 1));
        self::assertSame(1, $this->kernel->service(Store::class)->unblockLabel('no request'));
        self::assertSame(10, $this->accepted('cap', 10));
    }

    public function testNamingTheAlgorithmGivesAPlainBucket(): void
    {
        $this->bootCap('memory', 'algorithm: token_bucket');
        $this->accepted('cap', 10);
        $this->clock->sleep(55);
        self::assertSame(5, $this->accepted('cap', 20));
    }

    public function testItHoldsThroughAnOutageAndUnderALease(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $limiters = str_replace('10,', '1000,', str_replace('10}', '1000}', self::CAP));
        $this->boot($limiters, 'timeout_seconds: 10, limiters: {cap: {lease_seconds: 5}}', url: $redis->url());
        self::assertSame(600, $this->accepted('cap', 600));
        self::assertLessThan(300, $redis->scriptCalls());
        $redis->kill();
        self::assertBetween(300, 400, $this->accepted('cap', 600));
        // The fallback makes no bookings, so without a longest wait this would sleep.
        self::assertThrows(MaxWaitDurationExceededException::class, '', fn() => $this->create('cap')->reserve(500, 80));
    }
}
