<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\Limiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** What one busy key costs its callers and Redis, with a lease and without. */
final class Leases
{
    private const RATE = 10_000;
    private const UNLEASED = 'Weir log, no lease';

    public static function run(Report $report): void
    {
        $server = new Redis();
        $report->table('A busy key', 'µs a call', self::race($server->port, 500), Workload::PEER);

        $relay = new Process([PHP_BINARY, __DIR__ . '/relay.php', $port = Scratch::port(), $server->port, 500]);
        Scratch::waitUntil('the relay', static fn(): bool => $relay->output() !== '');
        $report->table(
            'A busy key, with 0.5 ms added to each round trip',
            'µs a call',
            self::race($port, 50),
            Workload::PEER,
        );
        $relay->stop();

        self::reachingRedis($report, $server);
        self::hosts($report, $server);
    }

    /** @return array<string, Limiter> */
    private static function limiters(Store $store): array
    {
        $limiters = [];
        foreach (Workload::limiters($store, Workload::BUSY_LIMIT, lease: Workload::LEASE) as $name => $limiter) {
            $limiters["{$name}, leased"] = $limiter;
        }

        return $limiters + [self::UNLEASED => Workload::limiters($store, Workload::BUSY_LIMIT)['Weir log']];
    }

    private static function peer(\Redis $redis): SortedSetLimiter
    {
        return new SortedSetLimiter($redis, Workload::BUSY_LIMIT, Workload::WINDOW * 1000);
    }

    /** @return array<string, Sample> */
    private static function race(int $port, int $roundTrips): array
    {
        $limiters = self::limiters(new Store("redis://127.0.0.1:{$port}", Scratch::name(), timeoutSeconds: 10));
        $redis = SortedSetLimiter::connect($port);
        $allows = array_map(static fn(Limiter $limiter): Closure => $limiter->allow(...), $limiters);
        $leased =
            array_diff_key($allows, [self::UNLEASED => true])
            + Workload::attempts(['Weir log, leased, `attempt`' => $limiters['Weir log, leased']]);
        $direct = [
            self::UNLEASED => $allows[self::UNLEASED],
            Workload::PEER => self::peer($redis)->allow(...),
            'phpredis INCR (no limiter)' => $redis->incr(...),
        ];

        return Sample::race([
            ...array_map(
                static fn(Closure $call): Closure => static fn(): float => Workload::timeBusy($call, 200_000),
                $leased,
            ),
            ...array_map(
                static fn(Closure $call): Closure => static fn(): float => Workload::timeBusy($call, $roundTrips),
                $direct,
            ),
        ], rounds: 11);
    }

    private static function reachingRedis(Report $report, Redis $server): void
    {
        $shares = [];
        foreach (self::limiters(Workload::store($server)) as $name => $limiter) {
            $call = static fn(): bool => $limiter->allow('paced');
            self::pace($call, microtime(true) + 0.25);
            $before = $server->scriptCalls();
            $calls = self::pace($call, microtime(true) + 0.5);
            $shares[$name] = (100 * ($server->scriptCalls() - $before)) / $calls;
        }
        $report->table(
            'Calls that reach Redis, of 10,000 a second on one key',
            'percent',
            Sample::once($shares),
            self::UNLEASED,
        );
    }

    private static function hosts(Report $report, Redis $server): void
    {
        $weir = static fn(string $name): Closure => static fn(): Closure => self::limiters(Workload::store(
            $server,
            prefix: 'weir:',
        ))[$name]->allow(...);
        $connectors = [
            'Weir log, leased' => $weir('Weir log, leased'),
            self::UNLEASED => $weir(self::UNLEASED),
            // A persistent connection would be the parent's.
            Workload::PEER => static function () use ($server): Closure {
                ($redis = new \Redis())->connect('127.0.0.1', $server->port);

                return self::peer($redis)->allow(...);
            },
        ];
        $contenders = [];
        foreach ($connectors as $name => $connect) {
            foreach (['1 host' => 1, '4 hosts' => 4] as $label => $count) {
                $contenders["{$name}, {$label}"] = static fn(): float => self::processorTime(
                    $server,
                    Host::several($count),
                    $connect,
                );
            }
        }

        $samples = Sample::race($contenders, rounds: 3);
        $peer = [
            Workload::PEER . ' on as many hosts',
            static fn(string $row): string => Workload::PEER . strrchr($row, ','),
        ];
        $report->table("Redis's CPU for a busy key on several hosts", 'µs for 1,000 admissions', $samples, ...$peer);
    }

    /**
     * Redis's microseconds, its idle work included, for each thousand admissions once every host is under way.
     *
     * @param list<Host> $hosts
     * @param Closure(): (Closure(string): bool) $connect
     */
    private static function processorTime(Redis $server, array $hosts, Closure $connect): float
    {
        // Or Redis would free the last contender's key on this one's time.
        $server->call('FLUSHALL', 'SYNC');
        [[$key], $from, $to] = [Workload::keys(1), microtime(true) + 0.2, microtime(true) + 0.7];
        $workers = array_map(
            static fn(Host $host): Fork => new Fork(static function () use ($host, $connect, $key, $from, $to): int {
                $allow = $host->run($connect);
                self::pace(static fn(): bool => $allow($key), $from);

                return self::pace(static fn(): bool => $allow($key), $to);
            }),
            $hosts,
        );

        $secondsUsedAt = static function (float $time) use ($server): float {
            usleep((int) max(0, ($time - microtime(true)) * 1e6));
            preg_match_all('/^used_cpu_(?:sys|user):([\d.]+)/m', $server->call('INFO', 'cpu'), $seconds);

            return array_sum($seconds[1]);
        };
        [$before, $after] = [$secondsUsedAt($from), $secondsUsedAt($to)];

        return (1e9 * ($after - $before))
        / array_sum(array_map(static fn(Fork $worker): int => $worker->result(), $workers));
    }

    /** Calls at the rate, or as near to it as it can, and returns how often. Every call must be admitted. */
    private static function pace(Closure $call, float $until): int
    {
        for ([$calls, $start] = [0, microtime(true)]; ($now = microtime(true)) < $until; $calls++) {
            usleep((int) max(0, ($start + ($calls / self::RATE) - $now) * 1e6));
            $call() || throw new RuntimeException('A call was denied.');
        }

        return $calls;
    }
}
