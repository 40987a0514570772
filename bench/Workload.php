<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\TokenBucketLimiter;

/** The calls that every contender gets: new clients, in turn, until each has used up a limit of 100 a minute. */
final class Workload
{
    public const LIMIT = 100;
    public const WINDOW = 60;
    public const PEER = 'phpredis + Lua';
    public const BUSY_LIMIT = 1_000_000;
    public const LEASE = 0.05;

    /** Patient, so that a stall of the machine spoils one round and does not end the run. */
    public static function store(Redis $server, mixed ...$arguments): Store
    {
        return $server->store(...$arguments, timeoutSeconds: 30, connectTimeoutSeconds: 30);
    }

    /** @return array<string, Limiter> */
    public static function limiters(
        Store $store,
        int $limit = self::LIMIT,
        float $window = self::WINDOW,
        float $lease = 0,
    ): array {
        $options = ['onFailure' => OnFailure::Throw, 'leaseSeconds' => $lease];

        return [
            'Weir log' => new SlidingWindowLimiter($store, $limit, $window, ...$options),
            'Weir counter' => new SlidingWindowCounterLimiter($store, $limit, $window, ...$options),
            'Weir fixed window' => new FixedWindowLimiter($store, $limit, $window, ...$options),
            'Weir bucket' => new TokenBucketLimiter($store, $limit, $limit / $window, ...$options),
        ];
    }

    /** @return list<string> Keys of 15 bytes that no earlier call has had. */
    public static function keys(int $clients): array
    {
        static $next = 0;

        return array_map(
            static fn(int $number): string => sprintf('client-%08d', $number),
            range($next + 1, $next += $clients),
        );
    }

    /**
     * Microseconds for each call. Fails unless every answer is the expected one.
     *
     * @param Closure(string): mixed $call
     * @param list<string> $keys
     */
    public static function time(Closure $call, array $keys, int $passes = self::LIMIT, bool $expected = true): float
    {
        [$wrong, $start] = [0, hrtime(true)];
        for ($pass = 0; $pass < $passes; $pass++) {
            foreach ($keys as $key) {
                if (!$call($key) === $expected) {
                    $wrong++;
                }
            }
        }
        $micros = (((hrtime(true) - $start) / 1000) / $passes) / count($keys);

        return $wrong === 0 ? $micros : throw new RuntimeException("{$wrong} calls got the wrong answer.");
    }

    /** The microseconds that these processes have run for so far, in user and kernel mode. */
    public static function processorTime(int ...$ids): float
    {
        $nanoseconds = static fn(int $id): int => (int) file_get_contents("/proc/{$id}/schedstat");

        return array_sum(array_map($nanoseconds, $ids)) / 1e3;
    }

    /** Microseconds for each call on one new key, once a fifth as many again have made it busy. */
    public static function timeBusy(Closure $call, int $calls): float
    {
        self::time($call, $keys = self::keys(1), intdiv($calls, 5));

        return self::time($call, $keys, $calls);
    }

    /**
     * @param array<string, Closure(string): mixed> $calls
     * @return array<string, Sample>
     */
    public static function race(array $calls, int $clients): array
    {
        return Sample::race(array_map(
            static fn(Closure $call): Closure => static fn(): float => self::time($call, self::keys($clients)),
            $calls,
        ));
    }

    /**
     * @param array<string, Limiter> $limiters
     * @return array<string, Closure(string): bool>
     */
    public static function attempts(array $limiters): array
    {
        return array_map(
            static fn(Limiter $limiter): Closure => static fn(string $key): bool => $limiter->attempt($key)->allowed,
            $limiters,
        );
    }
}
