<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Redis;

/** What a full list of denials costs to read. */
final class Denials
{
    private const FULL = 10_000;

    public static function run(Report $report): void
    {
        $server = new Redis();
        $now = time();
        $store = Workload::store($server, clock: static function () use (&$now): float {
            return $now;
        });
        $limiter = new SlidingWindowLimiter($store, 1, 3600, 'api');
        foreach (Workload::keys(self::FULL) as $index => $key) {
            // A host writes only so many in a second.
            $now += (int) (($index % 50) === 0);
            $limiter->allow($key);
            $limiter->attempt($key)->report("address {$key}");
        }

        $server->call('CONFIG', 'SET', 'slowlog-log-slower-than', 100);
        $server->call('CONFIG', 'SET', 'slowlog-max-len', 100_000);
        $samples = Sample::race([
            'the latest 100' => self::listing($store, null, 100, 100),
            'a search for one label' => self::listing($store, $key, 100, 1),
            'all 10,000' => self::listing($store, null, self::FULL, self::FULL),
        ], rounds: 5);
        $report->table('`denied` on a full list in Redis', 'ms a call', $samples, 'the latest 100');

        $longest = max([0, ...array_column($server->call('SLOWLOG', 'GET', 100_000), 2)]);
        $sizes = array_map(
            static fn(string $key): int => $server->call('MEMORY', 'USAGE', $key, 'SAMPLES', 0),
            $server->call('KEYS', '*{denied}*'),
        );
        $report->note(sprintf(
            'The longest of those commands held Redis for %s ms. The list takes %s MB there.',
            Report::number($longest / 1000),
            Report::number(array_sum($sizes) / 1e6),
        ));
    }

    /** @return Closure(): float Milliseconds. */
    private static function listing(Store $store, ?string $search, int $count, int $expected): Closure
    {
        return static function () use ($store, $search, $count, $expected): float {
            $start = hrtime(true);
            $listed = count($store->denied($search, $count));

            return $listed === $expected
                ? (hrtime(true) - $start) / 1e6
                : throw new RuntimeException("{$listed} entries were listed, not {$expected}.");
        };
    }
}
