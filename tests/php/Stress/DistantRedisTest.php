<?php

declare(strict_types=1);

namespace Weir\Tests\Stress;

use Weir\FixedWindowLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\SlowLink;

/** Leases on a Redis that is some milliseconds away. The workers keep real time, so these need a quiet machine. */
final class DistantRedisTest extends OutageTestCase
{
    /** Each worker makes its calls at even times, and catches up after a wait. Returns how many were admitted. */
    private function drive(float $delay, float $lease, int $workers, int $calls, float $gap): int
    {
        $link = new SlowLink($this->redis, $delay);
        $store = $this->storeOn(url: $link->url, clock: null);
        $limiter = new FixedWindowLimiter($store, 1_000_000_000, self::TEN_YEARS, leaseSeconds: $lease);

        return array_sum(Fork::race($workers, static function (int $worker) use (
            $limiter,
            $workers,
            $calls,
            $gap,
        ): int {
            $start = microtime(true) + (($gap * $worker) / $workers);
            for ($call = $admitted = 0; $call < $calls; $call++) {
                usleep((int) max(0, ($start + ($call * $gap) - microtime(true)) * 1e6));
                $admitted += (int) $limiter->allow('key');
            }

            return $admitted;
        }));
    }

    public function testAtMostTwoCallsInAHundredReachIt(): void
    {
        $scripts = $this->scriptsRunBy(fn() => self::assertSame(9600, $this->drive(0.005, 0.05, 32, 300, 32 / 3000)));
        self::assertLessThanOrEqual(9600 * 0.02, $scripts);
    }

    public function testNoSliceIsTakenOrWaitedForWhileARoundTripOutlastsTheLease(): void
    {
        self::assertSame(32 * 40, $this->drive(0.02, 0.01, 32, 40, 0));
        // A call writes once, and so does each slice that goes back unspent.
        $writes = sscanf($this->redis->info('cmdstat_set', 'commandstats'), 'calls=%d')[0];
        self::assertLessThanOrEqual((32 * 40) + 3, $writes);
    }
}
