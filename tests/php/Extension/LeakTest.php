<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\TestWith;
use stdClass;
use ValueError;
use WeakReference;
use Weir\CombinedLimit;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\WeirTestCase;

final class LeakTest extends WeirTestCase
{
    /** Each round makes ten calls. */
    #[TestWith(['local', 100_000])]
    #[TestWith(['redis', 20_000])]
    public function testCallsLeakNothing(string $kind, int $rounds): void
    {
        ['url' => $url, 'prefix' => $prefix] = self::liveStore($kind)->describe();
        $round = static function (int $number) use ($url, $prefix): void {
            $store = new Store($url, $prefix, ($number % 2) === 0 ? null : static fn() => microtime(true), 10);
            $limiter = new FixedWindowLimiter($store, 5, 0.01, "plan {$prefix}");
            $decision = (new CombinedLimit())->add($limiter, str_repeat('k', 200))->attempt();
            $decision->parts()[0]->headers();
            $decision->refund();
            $limiter->allow($number % 10);
            try {
                $limiter->attempt('key', -1);
            } catch (ValueError) {
                return;
            }
        };
        $resident = static fn() => 4096 * sscanf(file_get_contents('/proc/self/statm'), '%d %d')[1];

        for ($number = 0; $number < 5000; $number++) {
            $round($number);
        }
        [$php, $process] = [memory_get_usage(), $resident()];
        for ($number = 0; $number < $rounds; $number++) {
            $round($number);
        }
        self::assertLessThan(1024, memory_get_usage() - $php);
        self::assertLessThan(16 * $rounds, $resident() - $process, 'less than the smallest allocation for each round');
    }

    public function testACycleThroughTheClockIsCollected(): void
    {
        $owner = new stdClass();
        $owner->store = new Store('memory://', clock: static fn() => $owner->now);
        $owner->limiter = new SlidingWindowLimiter($owner->store, 1, 1);
        $owner->combined = (new CombinedLimit())->add($owner->limiter, 'key');
        $watch = WeakReference::create($owner);
        unset($owner);
        gc_collect_cycles();
        self::assertNull($watch->get());
    }
}
