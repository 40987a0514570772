<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use Weir\FixedWindowLimiter;
use Weir\Store;

/** Each test has a Redis and a host of its own, and may take that Redis away without losing its data. */
abstract class OutageTestCase extends WeirTestCase
{
    protected const FAULTS = ['refusing', 'unreachable', 'frozen'];

    protected Redis $redis;
    protected Host $host;
    private ?string $fault = null;

    public static function metered(): iterable
    {
        return self::product(self::METERED);
    }

    protected function setUp(): void
    {
        $this->captureLog();
        $this->redis = new Redis([Redis::SAVES]);
        $this->host = new Host('2M');
    }

    protected function tearDown(): void
    {
        $this->redis->kill();
        unset($this->host);
    }

    /** A store that follows `$this->now`. Pass `clock: null` for the real one, and a short timeout to meet a freeze. */
    protected function storeOn(?Host $host = null, mixed ...$arguments): Store
    {
        return ($host ?? $this->host)->store(
            ...$arguments
            + [
                'url' => $this->redis->url(),
                'clock' => fn(): float => self::EPOCH + $this->now,
                'timeoutSeconds' => 10,
            ],
        );
    }

    protected static function timeoutFor(string $fault): float
    {
        return $fault === 'frozen' ? 0.15 : 10;
    }

    protected function breakRedis(string $fault = 'refusing'): void
    {
        match ($this->fault = $fault) {
            'refusing' => $this->redis->demote(),
            'unreachable' => $this->redis->shutDownAndSave(),
            'frozen' => $this->redis->freeze(),
        };
    }

    /** These stores use it again at once, without waiting for a probe. */
    protected function mendRedis(Store ...$stores): void
    {
        match ($this->fault) {
            'refusing' => $this->redis->call('REPLICAOF', 'NO', 'ONE'),
            'unreachable' => $this->redis->start(),
            'frozen' => $this->redis->thaw(),
        };
        $this->redis->call('PING');
        foreach ($stores as $store) {
            $store->ping();
        }
    }

    protected function scriptsRunBy(Closure $work): int
    {
        $before = $this->redis->scriptCalls();
        $work();

        return $this->redis->scriptCalls() - $before;
    }

    protected static function serveOtherKeys(Store $store, int $calls = 1): void
    {
        self::admitted(new FixedWindowLimiter($store, 1_000_000, 60, 'other'), $calls);
    }

    protected function elsewhere(mixed ...$arguments): Store
    {
        return $this->storeOn(new Host('1M'), ...$arguments);
    }
}
