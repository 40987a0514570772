<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Redis;

/** What a call costs the Redis server, in time and in memory. */
final class RedisLoad
{
    public static function run(Report $report): void
    {
        $server = new Redis();
        $redis = SortedSetLimiter::connect($server->port);
        self::processorTime($report, $server, $redis);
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

    private static function processorTime(Report $report, Redis $server, \Redis $redis): void
    {
        $race = static fn(array $calls, int $passes): array => Sample::race(array_map(
            static fn(Closure $call): Closure => static fn(): float => self::timeInScripts($server, static fn(): float => Workload::time(
                $call,
                Workload::keys(intdiv(1000, $passes)),
                $passes,
            )),
            $calls,
        ));
        $limiters = Workload::limiters($server->store());
        $filling = $race([
            ...Workload::attempts($limiters),
            Workload::PEER => (new SortedSetLimiter($redis, Workload::LIMIT, 60_000))->allow(...),
        ], Workload::LIMIT);
        $report->table("Redis's time for an admitted call", 'µs a call', $filling, Workload::PEER);
        foreach (array_keys($limiters) as $name) {
            $report->atMost(
                "Redis's time: {$name}, against the sorted set",
                $filling[$name]->against($filling[Workload::PEER]),
                0.75,
            );
        }

        // One key and a window of 2 ms, so that about one entry expires for each that is added.
        $sliding = $race([
            'Weir log' => (new SlidingWindowLimiter($server->store(), 100_000, 0.002))->allow(...),
            Workload::PEER => (new SortedSetLimiter($redis, 100_000, 2))->allow(...),
        ], 1000);
        $report->table("Redis's time while a log slides", 'µs a call', $sliding, Workload::PEER);
        $report->atMost(
            "Redis's time: Weir log while it slides, against the sorted set",
            $sliding['Weir log']->against($sliding[Workload::PEER]),
            0.75,
        );
    }

    private static function memory(Report $report, Redis $server, \Redis $redis): void
    {
        $calls = array_map(
            static fn($limiter): Closure => $limiter->allow(...),
            Workload::limiters(new Store($server->url()), 10_000, 3600),
        );
        $samples = [];
        foreach ([
            ...$calls,
            'sorted set' => (new SortedSetLimiter($redis, 10_000, 3_600_000))->allow(...),
        ] as $name => $call) {
            $server->call('FLUSHALL');
            Workload::time($call, Workload::keys(1), passes: 10_000);
            $samples[$name] = new Sample($name, [$server->call(
                'MEMORY',
                'USAGE',
                $server->call('RANDOMKEY'),
                'SAMPLES',
                0,
            )]);
        }
        $report->table('Redis memory after 10,000 admissions on a key of 15 bytes', 'bytes', $samples, 'sorted set');
        $report->atMost(
            'Redis memory: a log of 10,000, against the sorted set',
            $samples['Weir log']->against($samples['sorted set']),
            0.1,
        );
        $report->atMost(
            'Redis memory: a counter or a bucket',
            max($samples['Weir counter']->median(), $samples['Weir bucket']->median()),
            128,
            ' bytes',
        );
    }

    private static function longLog(Report $report, Redis $server): void
    {
        $second = 0.0;
        $store = $server->store(timeoutSeconds: 30, clock: static function () use (&$second): float {
            return 1_800_000_000 + $second;
        });
        $log = new SlidingWindowLimiter($store, 1_000_000, 1000);
        for ($entry = 0; $entry < 999_999; $entry++) {
            $second = $entry / 1000;
            $log->allow('full');
        }
        [$full] = $server->call('KEYS', '*{:full}*');

        $cases = [
            'admit' => [999.999, 1, true],
            'deny, a cost of 500,000' => [999.999, 500_000, false],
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
        $samples = Sample::race($contenders);
        $report->table("Redis's time for a log of a million entries", 'µs a call', $samples, 'admit');
        $report->atMost(
            'A log of a million entries: the slowest call of any round',
            max(array_merge(...array_column($samples, 'values'))) / 1000,
            5,
            ' ms',
        );
    }
}
