<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\Store;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** What a call on shared memory costs, and whether any call's cost grows with the keys or the segment. */
final class LocalCalls
{
    public static function run(Report $report): void
    {
        $limiters = Workload::limiters(new Store(Scratch::segment()));
        $calls = array_map(static fn(Limiter $limiter): Closure => $limiter->allow(...), $limiters);
        $samples = Workload::race(['apcu_inc (no limiter)' => apcu_inc(...), ...$calls], clients: 200);
        $report->table('`allow` on local://', 'µs a call', $samples, 'apcu_inc (no limiter)');

        $servers = [];
        self::scaling($report, 'local://', 50_000, static fn(): Store => new Store(Scratch::segment()));
        self::scaling($report, 'Redis', 1000, static function () use (&$servers): Store {
            return Workload::store($servers[] = new Redis());
        });
        self::fullSegments($report);
    }

    private static function fullSegments(Report $report): void
    {
        $contenders = [];
        foreach (['32M', '320M'] as $size) {
            $store = (new Host($size))->store('memory://');
            $allow = (new FixedWindowLimiter($store, Workload::LIMIT, 86_400))->allow(...);
            $scan = static fn(): float => Workload::time($allow, Workload::keys(2000), passes: 1);
            // A key takes 128 bytes. Half as many keys again touch the spill's pages, which is slow only once.
            for ($keys = ($store->stats()['bytesTotal'] / 128) * 1.5; $keys > 0; $keys -= 2000) {
                $scan();
            }
            $contenders[$size] = $scan;
        }
        $report->table('A new key in a full segment', 'µs a call', Sample::race($contenders), '32M');
    }

    /** @param Closure(): Store $newStore */
    private static function scaling(Report $report, string $store, int $calls, Closure $newStore): void
    {
        $contenders = [];
        foreach (['10,000 keys' => 10_000, '100,000 keys' => 100_000] as $name => $clients) {
            $limiter = Workload::limiters($newStore(), limit: 1000, window: 3600)['Weir counter'];
            $keys = Workload::keys($clients);
            Workload::time($limiter->allow(...), $keys, passes: 1);
            $contenders[$name] = static function () use ($limiter, $keys, $calls): float {
                // Copies, so that reading the keys themselves costs the same for both.
                $chosen = array_map(static fn(): string => strrev(strrev($keys[array_rand($keys)])), range(1, $calls));

                return Workload::time($limiter->allow(...), $chosen, passes: 1);
            };
        }
        $report->table("Number of keys, on {$store}", 'µs a call', Sample::race($contenders), '10,000 keys');
    }
}
