<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Weir\Tests\Support\Redis;

/** What a call on Redis costs the caller. */
final class RedisCalls
{
    public static function run(Report $report): void
    {
        $server = new Redis();
        foreach ([Clients::QUIET, Clients::NEW] as $kind) {
            $samples = (new Clients($server, $kind))->race(static fn(Closure $calls): float => $calls(), rounds: 31);
            $report->table("An admitted call on {$kind}", 'µs a call', $samples, Workload::PEER);
        }
        self::flooded($report, $server);
    }

    private static function flooded(Report $report, Redis $server): void
    {
        $peer = new SortedSetLimiter(SortedSetLimiter::connect($server->port), Workload::LIMIT, 3_600_000);
        $log = Workload::limiters(Workload::store($server), window: 3600)['Weir log'];
        $keys = Workload::keys(100);
        Workload::time($peer->allow(...), $keys);
        Workload::time($log->allow(...), $keys);

        [$calls, $reached] = [0, 0];
        $counted = static function (Closure $call) use ($server, $keys, &$calls, &$reached): float {
            $before = $server->scriptCalls();
            $micros = Workload::time($call, $keys, passes: 1000, expected: false);
            [$calls, $reached] = [$calls + (1000 * count($keys)), $reached + $server->scriptCalls() - $before];

            return $micros;
        };
        $samples = Sample::race([
            'Weir allow' => static fn(): float => $counted($log->allow(...)),
            'Weir attempt' => static fn(): float => $counted(static fn(string $key): bool => $log->attempt(
                $key,
            )->allowed),
            Workload::PEER => static fn(): float => Workload::time(
                $peer->allow(...),
                $keys,
                passes: 10,
                expected: false,
            ),
        ], rounds: 11);

        $report->table('Denied in a flood', 'µs a call', $samples, Workload::PEER);
        $report->note(Report::number((100 * $reached) / $calls) . "% of Weir's calls reached Redis.");
    }
}
