<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** What a call costs the Redis server, in instructions, time and memory. */
final class RedisLoad
{
    public static function run(Report $report): void
    {
        $server = new Redis();
        $redis = SortedSetLimiter::connect($server->port);
        self::instructions($report);
        $samples = (new Clients($server, Clients::QUIET))->race(static fn(Closure $calls): float => self::timeInScripts(
            $server,
            $calls,
        ), rounds: 21);
        $report->table("Redis's time for " . Clients::QUIET, 'µs a call', $samples, Workload::PEER);
        self::memory($report, $server, $redis);
        self::longLog($report, $server);
    }

    /** By Redis's own account: the microseconds that it spent in each script call that `$work` made. */
    private static function timeInScripts(Redis $server, Closure $work): float
    {
        $server->call('CONFIG', 'RESETSTAT');
        $work();
        [$calls, $micros] = sscanf($server->info('cmdstat_evalsha', 'commandstats'), 'calls=%d,usec=%d');

        return $micros / $calls;
    }

    private static function instructions(Report $report): void
    {
        [$file, $dumps] = [Scratch::folder() . '/counts', 0];
        $callgrind = ['valgrind', '--tool=callgrind', "--callgrind-out-file={$file}", '--dump-before=echoCommand'];
        $server = new Redis(['hz 1'], wrapper: $callgrind);
        $count = static function (Closure $calls) use ($server, $file, &$dumps): float {
            // The garbage of setting the clients up is not theirs.
            $server->call('EVAL', 'collectgarbage() collectgarbage()', 0);
            $server->call('ECHO', 'start');
            $calls();
            $server->call('ECHO', 'end');

            return preg_match('/^totals: (\d+)/m', file_get_contents("{$file}." . ($dumps += 2)), $total) === 1
                ? $total[1] / Clients::COUNT
                : throw new RuntimeException('Callgrind wrote no total.');
        };
        foreach ([Clients::QUIET, Clients::SLIDING, Clients::NEW] as $kind) {
            $samples = (new Clients($server, $kind))->race($count, rounds: 1);
            $report->table("Redis's instructions for {$kind}", 'instructions', $samples, Workload::PEER);
        }
    }

    private static function memory(Report $report, Redis $server, \Redis $redis): void
    {
        $calls = array_map(
            static fn($limiter): Closure => $limiter->allow(...),
            Workload::limiters(Workload::store($server, prefix: 'weir:'), 10_000, 3600),
        );
        $bytes = [];
        foreach ([
            ...$calls,
            'sorted set' => (new SortedSetLimiter($redis, 10_000, 3_600_000))->allow(...),
        ] as $name => $call) {
            $server->call('FLUSHALL');
            Workload::time($call, Workload::keys(1), passes: 10_000);
            $bytes[$name] = $server->call('MEMORY', 'USAGE', $server->call('RANDOMKEY'), 'SAMPLES', 0);
        }
        $report->table(
            'Redis memory after 10,000 admissions on a key of 15 bytes',
            'bytes',
            Sample::once($bytes),
            'sorted set',
        );
    }

    /** Writes a log of evenly spread admissions as Stored formats describes it. Calling for each would take a minute. */
    private static function fill(Redis $server, string $key, int $entries, int $microsApart): void
    {
        $bytes = static fn(int $count, int ...$numbers): string => implode('', array_map(
            static fn(int $number): string => substr(pack('P', $number), 0, $count),
            $numbers,
        ));
        $timeOf = static fn(int $total): int => 1_800_000_000_000_000 + (($total - 1) * $microsApart);
        $log = implode('', array_map(
            static fn(int $total): string => $bytes(7, $timeOf($total)) . $bytes(3, $total),
            range(1, $entries),
        ));
        $chunks = str_split($log, 150);
        $header =
            $bytes(7, $timeOf(1), $timeOf($entries))
            . $bytes(3, 0, $entries, 0, $entries)
            . $bytes(2, 0)
            . $bytes(7, 0);
        $tail = $header . (($entries % 15) === 0 ? '' : array_pop($chunks));
        $server->call('DEL', $key);
        $server->call('RPUSH', $key, ...[...$chunks, $tail]);
    }

    private static function longLog(Report $report, Redis $server): void
    {
        $second = 0.0;
        $store = Workload::store($server, clock: static function () use (&$second): float {
            return 1_800_000_000 + $second;
        });
        $entries = Sample::$isQuick ? 10_000 : 1_000_000;
        $log = new SlidingWindowLimiter($store, $entries, 1000, onFailure: OnFailure::Throw);
        $log->allow('full');
        [$full] = $server->call('KEYS', '*{:full}*');
        self::fill($server, $full, $entries - 1, intdiv(1_000_000_000, $entries));

        $cases = [
            'admit' => [999.999, 1, true],
            'deny, a cost of half the limit' => [999.999, intdiv($entries, 2), false],
            'admit, after half expire' => [1500, 1, true],
            'admit, after all expire' => [3000, 1, true],
        ];
        $contenders = [];
        foreach ($cases as $name => [$at, $cost, $expected]) {
            $contenders[$name] = static function () use ($server, $log, $full, &$second, $at, $cost, $expected): float {
                $server->call('COPY', $full, str_replace('{:full}', '{:copy}', $full), 'REPLACE');
                $second = $at;

                return self::timeInScripts(
                    $server,
                    static fn(): bool => (
                        $log->allow('copy', $cost) === $expected
                        || throw new RuntimeException('Wrong answer.')
                    ),
                );
            };
        }
        $samples = Sample::race($contenders, rounds: 11);
        $report->table(
            "Redis's time for a log of " . number_format($entries) . ' entries',
            'µs a call',
            $samples,
            'admit',
        );
        $slowest = max(array_merge(...array_column($samples, 'values')));
        $report->note('The slowest call of any round took ' . Report::number($slowest / 1000) . ' ms.');
    }
}
