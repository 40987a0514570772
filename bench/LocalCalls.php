<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\OnFailure;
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
        self::keptCalls($report);
        self::keptKeys($report);
    }

    private static function keptCalls(Report $report): void
    {
        [$store, $calls] = [new Store(Scratch::segment()), []];
        foreach (['a minute' => 60, 'a day' => 86_400] as $span => $window) {
            foreach (Workload::limiters($store, window: $window) as $name => $limiter) {
                $calls["{$name}, {$span}"] = $limiter->allow(...);
            }
        }
        $peer = static fn(string $row): string => strstr($row, ',', before_needle: true) . ', a minute';
        $report->table('`allow` on a limit that is kept', 'µs a call', Workload::race($calls, 50), 'a minute', $peer);
    }

    private static function keptKeys(Report $report): void
    {
        $rows = [];
        foreach (Sample::$isQuick ? [2000, 20_000] : [200_000, 2_000_000] as $keys) {
            $rows[number_format($keys) . ' keys'] = self::keep($keys);
        }
        $units = [
            'Keeping a new key' => 'µs a call',
            'The longest of those calls' => 'ms',
            'The file of kept counts' => 'bytes a key',
            'The first call after a reboot' => 'µs a key',
        ];
        foreach (array_keys($units) as $column => $title) {
            $figures = array_map(static fn(array $row): float => $row[$column], $rows);
            $report->table($title, $units[$title], Sample::once($figures), array_key_first($rows));
        }
    }

    /** The table grows from nothing, and the file is rewritten each time that it has doubled. */
    private static function keep(int $keys): array
    {
        $url = Scratch::segment();
        ini_set('weir.local_size', '320M');
        $store = new Store($url);
        ini_restore('weir.local_size');
        $limiter = new FixedWindowLimiter($store, 1, 86_400, onFailure: OnFailure::Throw, aligned: false);
        $store->ping();
        for ([$key, $longest, $start] = [0, 0, $before = hrtime(true)]; $key < $keys; $key++, $before = $after) {
            $limiter->allow($key);
            $longest = max($longest, ($after = hrtime(true)) - $before);
        }
        $segment = $store->describe()['segment'];
        $bytes = array_sum(array_map(
            filesize(...),
            glob(ini_get('weir.data_directory') . '/' . basename($segment) . '+kept*'),
        ));

        unlink($segment);
        usleep(1_050_000);
        $restore = Workload::time($limiter->allow(...), ['0'], passes: 1, expected: false);

        return [(($before - $start) / 1000) / $keys, $longest / 1e6, $bytes / $keys, $restore / $keys];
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
            $limiter = Workload::limiters($newStore(), limit: 1000, window: 1800)['Weir counter'];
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
