<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use Closure;
use InvalidArgumentException;
use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\MockClock;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Symfony\Component\RateLimiter\Exception\ReserveNotSupportedException;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\Reservation;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Symfony\App\Kernel;
use Weir\Tests\Symfony\App\Limiters;

/** One configuration in two kernels, with the bundle and without, on one clock. */
abstract class DifferentialTestCase extends SymfonyTestCase
{
    private const LIMITERS = '
        fixed: {policy: fixed_window, limit: 7, interval: "60 seconds", storage_service: storage},
        sliding: {policy: sliding_window, limit: 7, interval: "1 minute", storage_service: storage},
        bucket: {policy: token_bucket, limit: 7, rate: {interval: "10 seconds"}, storage_service: storage},
        batches: {policy: token_bucket, limit: 7, rate: {interval: "10 seconds", amount: 2}, storage_service: storage},
        cap: {policy: token_bucket, limit: 10, rate: {interval: "5 seconds", amount: 10}, storage_service: storage},
        generous: {policy: token_bucket, limit: 7, rate: {interval: "10 seconds", amount: 50}, storage_service: storage},
        hugeCap: {policy: token_bucket, limit: 2000000, rate: {interval: "5 seconds", amount: 2000000}, storage_service: storage},
        huge: {policy: sliding_window, limit: 2000000, interval: "1 minute", storage_service: storage},
        small: {policy: fixed_window, limit: 2, interval: "60 seconds", storage_service: storage},
        none: {policy: no_limit},
        both: {policy: compound, limiters: [fixed, none, small]}';
    private const STORAGE = 'services: {storage: {class: Symfony\Component\RateLimiter\Storage\InMemoryStorage}}';

    protected Kernel $symfony;

    protected function bootBoth(string $store = 'memory'): void
    {
        static $kernels = [];
        $url = match ($store) {
            'memory' => 'memory://',
            'local' => Scratch::segment(),
            'redis' => Redis::shared()->url(),
        };
        $this->symfony =
            $kernels['symfony'] ??= Kernel::booted(
                'framework: {rate_limiter: {' . self::LIMITERS . "}}\n" . self::STORAGE,
            );
        $weir = 'clock: clock, timeout_seconds: 10, prefix: ' . Scratch::name();
        $this->kernel = $kernels[$store] ??= $this->boot(self::LIMITERS, $weir, rest: self::STORAGE, url: $url);
        $this->moveTo(0);
    }

    protected function moveTo(float $seconds): void
    {
        Time::$now = self::EPOCH + ($this->now = $seconds);
        Clock::set(new MockClock(sprintf('@%.6F', Time::$now)));
    }

    /** @return array{array, array} What Symfony's limiter and Weir's answer. */
    protected function both(string $name, string $key, Closure $call): array
    {
        return array_map(
            static fn(Kernel $kernel) => self::outcome($call, $kernel->service(Limiters::class)->create($name, $key)),
            [$this->symfony, $this->kernel],
        );
    }

    private static function outcome(Closure $call, LimiterInterface $limiter): array
    {
        try {
            $result = $call($limiter);
        } catch (MaxWaitDurationExceededException $refusal) {
            return ['throws' => $refusal::class] + self::figures($refusal->getRateLimit());
        } catch (InvalidArgumentException|ReserveNotSupportedException $refusal) {
            return ['throws' => $refusal::class];
        }

        return match (true) {
            $result instanceof Reservation => ['wait' => round($result->getWaitDuration(), 3)]
                + self::figures($result->getRateLimit()),
            $result instanceof RateLimit => self::figures($result),
            default => [],
        };
    }

    private static function figures(RateLimit $limit): array
    {
        return [
            'accepted' => $limit->isAccepted(),
            'limit' => $limit->getLimit(),
            'remaining' => $limit->getRemainingTokens(),
            'retry' => $limit->getRetryAfter()->getTimestamp() - (int) Time::$now,
        ];
    }
}
