<?php

declare(strict_types=1);

namespace Weir\Tests\Stress;

use Closure;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;

/** What is stated of sizes that take too long to reach in `make test`. */
final class CapacityTest extends OutageTestCase
{
    #[TestWith(['sliding'])]
    #[TestWith(['bucket'])]
    public function testAHostRemembersFiftyThousandKeysThroughAnOutage(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn($host = new Host()), 5, 3600);
        $keys = range(1, 50_000);
        $admitted = static fn(int $cost) => count(array_filter($keys, static fn($key) => $limiter->allow($key, $cost)));
        self::assertSame(50_000, $admitted(3));
        $this->breakRedis();
        self::assertSame([0, 50_000], [$admitted(3), $admitted(2)]);
        self::assertSame(0, $host->store('local://')->stats()['bytesUsed']);
        $this->mendRedis($store);
        self::assertSame(0, $admitted(1));
        self::assertLessThanOrEqual(56 << 20, array_sum(array_map(filesize(...), glob("{$host->directory}/*"))));
    }

    public function testALabelWithOneReportInAHundredIsListedAmongAMillionOthers(): void
    {
        $limiter = new FixedWindowLimiter($store = $this->store('memory'), 0, 60, 'api');
        // The heavy ones come first, last and throughout.
        foreach (['early' => 11_000, 'others' => 1_000_000, 'late' => 11_000] as $who => $reports) {
            for ($report = 0; $report < $reports; $report++) {
                $limiter->attempt('key')->report($who === 'others' ? "client {$report}" : $who);
                if (($report % 90) === 0) {
                    $limiter->attempt('key')->report('steady');
                }
            }
        }
        self::assertEqualsCanonicalizing(['early', 'late', 'steady'], array_column($store->top(3), 'label'));
    }

    #[TestWith(['memory', 49_000])]
    #[TestWith(['redis', 3900])]
    public function testNoCallOnALogOfAMillionTakesFiveMilliseconds(string $kind, int $distance): void
    {
        $store = $kind === 'redis' ? $this->storeOn(url: "unix://{$this->redis->socket}") : $this->store($kind);
        $limiter = new SlidingWindowLimiter($store, $length = 1_000_000, 3600, onFailure: OnFailure::Throw);
        $kept = array_fill_keys([$distance, intdiv($length, 2), $length - $distance], []);
        for ($entry = 0; $entry < $length; $entry++, $this->now += 0.001) {
            $decision = $limiter->attempt('key');
            if (isset($kept[$entry - ($entry % 10)])) {
                $kept[$entry - ($entry % 10)][] = $decision;
            }
        }
        $taken = function (Closure $call) use ($kind): float {
            $before = $this->processorSeconds($kind);
            $call();

            return $this->processorSeconds($kind) - $before;
        };
        $seconds = [];
        foreach ($kept as $entry => $decisions) {
            $seconds["a refund of entry {$entry}"] = min(array_map(static fn($decision) => $taken(
                $decision->refund(...),
            ), $decisions));
        }
        self::assertSame($length - 20, self::used($limiter));

        $this->now = 3600;
        $seconds['a call after 300,000 have expired'] = min(array_map(
            function () use ($taken, $limiter): float {
                $this->now += 300;

                return $taken(static fn() => $limiter->allow('key'));
            },
            range(1, 3),
        ));
        self::assertSame([], array_filter($seconds, static fn(float $each) => $each >= 0.005));
    }

    /** Of the process that does the store's work. A busy machine does not add to it, as it does to the clock's. */
    private function processorSeconds(string $kind): float
    {
        if ($kind === 'redis') {
            return array_sum(array_map(
                fn($mode) => (float) $this->redis->info("used_cpu_{$mode}", 'cpu'),
                ['user', 'sys'],
            ));
        }
        $usage = getrusage();

        return array_sum(array_map(
            static fn($mode) => $usage["ru_{$mode}.tv_sec"] + ($usage["ru_{$mode}.tv_usec"] / 1e6),
            ['utime', 'stime'],
        ));
    }
}
