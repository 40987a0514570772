<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use PHPUnit\Framework\TestCase;
use Throwable;
use Weir\CalendarLimiter;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\Period;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TallyLimiter;
use Weir\TokenBucketLimiter;

abstract class WeirTestCase extends TestCase
{
    /** Friday 15 January 2027, 08:00 UTC. */
    protected const EPOCH = 1_800_000_000;
    /** A window whose edge no test will meet in real time. */
    protected const TEN_YEARS = 315_576_000;
    protected const ALGORITHMS = ['sliding', 'counter', 'fixed', 'fixed-unaligned', 'bucket'];
    /** The limiters that have `charge`. A calendar's window must be an hour. */
    protected const METERED = [...self::ALGORITHMS, 'calendar', 'tally'];
    protected const KINDS = [...self::METERED, 'concurrency'];
    protected const STORES = ['memory', 'local', 'redis'];

    /** The injected clock, in seconds since EPOCH. */
    protected float $now = 0;
    private ?string $log = null;

    public static function stores(): iterable
    {
        return self::product(self::STORES);
    }

    public static function algorithms(): iterable
    {
        return self::product(self::ALGORITHMS);
    }

    public static function storesAndAlgorithms(): iterable
    {
        return self::product(self::STORES, self::ALGORITHMS);
    }

    public static function storesAndMetered(): iterable
    {
        return self::product(self::STORES, self::METERED);
    }

    public static function storesAndKinds(): iterable
    {
        return self::product(self::STORES, self::KINDS);
    }

    protected static function product(array ...$lists): array
    {
        $rows = [[]];
        foreach ($lists as $list) {
            $rows = array_merge(...array_map(static fn($row) => array_map(static fn($item) => [
                ...$row,
                $item,
            ], $list), $rows));
        }

        return array_combine(array_map(static fn($row) => implode(', ', $row), $rows), $rows);
    }

    /** A fresh store on the real clock. */
    protected static function liveStore(string $kind, mixed ...$arguments): Store
    {
        static $segment = null;
        $url = match ($kind) {
            'memory' => 'memory://',
            'local' => $segment ??= Scratch::segment(),
            'redis' => Redis::shared()->url(),
        };

        return new Store(...$arguments + ['url' => $url, 'prefix' => Scratch::name() . ':', 'timeoutSeconds' => 10]);
    }

    /** A fresh store that follows `$this->now`. */
    protected function store(string $kind, mixed ...$arguments): Store
    {
        return self::liveStore($kind, ...$arguments + ['clock' => fn(): float => self::EPOCH + $this->now]);
    }

    protected static function limiter(
        string $algorithm,
        Store $store,
        int $limit,
        float $window,
        mixed ...$more,
    ): Limiter {
        return match ($algorithm) {
            'sliding' => new SlidingWindowLimiter($store, $limit, $window, ...$more),
            'counter' => new SlidingWindowCounterLimiter($store, $limit, $window, ...$more),
            'fixed' => new FixedWindowLimiter($store, $limit, $window, ...$more),
            'fixed-unaligned' => new FixedWindowLimiter($store, $limit, $window, ...$more, aligned: false),
            'bucket' => new TokenBucketLimiter($store, $limit, max($limit, 1) / $window, ...$more),
            'calendar' => new CalendarLimiter($store, $limit, [3600 => Period::Hour][(int) $window], ...$more),
            'tally' => new TallyLimiter($store, $limit, $window, ...$more),
            'concurrency' => new ConcurrencyLimiter($store, $limit, $window, ...$more),
        };
    }

    /** All of them on one key, at a cost of 1. */
    protected static function combine(Limiter ...$limiters): CombinedLimit
    {
        return array_reduce($limiters, static fn($all, $limiter) => $all->add($limiter, 'key'), new CombinedLimit());
    }

    protected static function used(Limiter $limiter, string|int $key = 'key'): int
    {
        return $limiter->peek($key, 0)->used();
    }

    protected static function assertBetween(
        int|float $least,
        int|float $most,
        mixed $actual,
        string $message = '',
    ): void {
        self::assertThat(
            $actual,
            self::logicalAnd(self::greaterThanOrEqual($least), self::lessThanOrEqual($most)),
            $message,
        );
    }

    protected static function residentBytes(): int
    {
        return 1024 * sscanf(strstr(file_get_contents('/proc/self/status'), 'VmRSS:'), 'VmRSS: %d')[0];
    }

    protected static function admitted(Limiter $limiter, int $calls, string|int $key = 'key'): int
    {
        return count(array_filter(range(1, $calls), static fn() => $limiter->allow($key)));
    }

    protected static function assertThrows(string $class, string $message, Closure $call): Throwable
    {
        try {
            $call();
        } catch (Throwable $thrown) {
            self::assertSame($class, $thrown::class, $thrown->getMessage());
            self::assertStringContainsString($message, $thrown->getMessage());

            return $thrown;
        }
        self::fail("No {$class} was thrown.");
    }

    protected static function secondsTaken(Closure $call): float
    {
        $start = hrtime(true);
        $call();

        return (hrtime(true) - $start) / 1e9;
    }

    /** Call first in a test that expects lines in PHP's error log. */
    protected function captureLog(): void
    {
        ini_set('error_log', $this->log = Scratch::folder() . '/error.log');
        touch($this->log);
    }

    protected function logged(string $text): int
    {
        return substr_count(file_get_contents($this->log), $text);
    }
}
