<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\Tests\Support\Build;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** What this build costs beside the last release. */
final class Release
{
    private const ALGORITHMS = ['log', 'counter', 'fixed window', 'bucket'];
    /** The worker's other calls, each an `attempt` and a `report`. */
    private const REPORTED = ['admitted', 'a flood on one key', 'a flood of new labels'];
    private const OLD = 'the last release';

    public static function isAtHand(): bool
    {
        return Build::hasLastRelease();
    }

    public static function run(Report $report): void
    {
        $server = new Redis();
        // One PHP cannot load both, so each is a worker of its own.
        $sides = ['this build' => [], self::OLD => Build::lastRelease()->environment()];
        self::time($report, 'An admitted call on Redis', $server->url(), self::ALGORITHMS, $sides);
        self::time($report, '`attempt` and `report` on Redis', $server->url(), self::REPORTED, $sides);
        self::time($report, '`attempt` and `report` on local://', 'local://', self::REPORTED, $sides);
        self::time($report, 'An admitted call on local://', 'local://', self::ALGORITHMS, $sides);
        self::crowd($report, $sides);
        // In new segments, or the first calls would pay for sweeping what the timed rounds have left.
        $builds = ['this build' => Build::current(), self::OLD => Build::lastRelease()];
        self::instructions($report, $server, array_map(
            static fn(Build $build): array => $build->environment(),
            $builds,
        ));
    }

    private static function crowd(Report $report, array $sides): void
    {
        $code = '$limiter = new Weir\FixedWindowLimiter(new Weir\Store(timeoutSeconds: 30), 10 ** 12, 60);
            $limiter->allow("key");
            usleep((int) max(0, ($argv[1] - hrtime(true)) / 1000));
            for ($call = 0; $call < 200_000; $call++) $limiter->allow("key");
            echo hrtime(true);';
        $race = static fn(array $environment): Closure => static function () use ($code, $environment): float {
            $start = hrtime(true) + 400_000_000;
            $begin = static fn(): Process => new Process([PHP_BINARY, '-r', $code, "{$start}"], $environment);
            $end = static fn(Process $worker): int => $worker->wait() === 0
                ? (int) $worker->output()
                : throw new RuntimeException($worker->output());

            return ((max(array_map($end, array_map($begin, range(1, 8)))) - $start) / 1000) / (8 * 200_000);
        };
        $samples = Sample::race(array_map($race, $sides), rounds: 9);
        $report->table('Eight processes on one key of local://', 'µs a call', $samples, self::OLD);
    }

    private static function time(Report $report, string $title, string $url, array $kinds, array $sides): void
    {
        $sides['the same again (noise)'] = $sides[self::OLD];
        $workers = array_map(static fn(array $environment): Closure => self::worker($url, $environment), $sides);
        $contenders = [];
        foreach ($kinds as $kind) {
            foreach ($workers as $side => $worker) {
                $contenders["{$kind}, {$side}"] = static fn(): float => $worker($kind);
            }
        }

        $samples = Sample::race($contenders, rounds: 401);
        $report->table($title, 'µs a call', $samples, self::OLD, self::peer(...));
    }

    /** @return Closure(string): float Times a batch of that kind of call. The worker ends with the closure. */
    private static function worker(string $url, array $environment): Closure
    {
        $listener = stream_socket_server($address = 'unix://' . Scratch::folder() . '/worker.sock');
        $process = new Process([PHP_BINARY, __DIR__ . '/worker.php', $url, $address], $environment);
        $stream = stream_socket_accept($listener, 30);

        return static function (string $kind) use ($process, $stream): float {
            fwrite($stream, "{$kind}\n");
            $micros = fgets($stream);

            return $micros === false ? throw new RuntimeException($process->output()) : (float) $micros;
        };
    }

    private static function instructions(Report $report, Redis $server, array $sides): void
    {
        foreach ([['local://', 'local://', '`allow`'], ['Redis', $server->url(), '`attempt`']] as [
            $store,
            $url,
            $call,
        ]) {
            $counts = array_map(static fn(array $environment): array => self::count($url, $environment), $sides);
            // The list takes so many new labels a second, so their share of the work would go by Callgrind's pace.
            $reported = array_diff(self::REPORTED, ['a flood of new labels']);
            foreach ([$call => self::ALGORITHMS, '`attempt` and `report`' => $reported] as $title => $kinds) {
                $figures = [];
                foreach ($kinds as $kind) {
                    foreach ($counts as $side => $count) {
                        $figures["{$kind}, {$side}"] = $count[$kind];
                    }
                }
                $report->table(
                    "Instructions for {$title} on {$store}",
                    'in PHP\'s process',
                    Sample::once($figures),
                    self::OLD,
                    self::peer(...),
                );
            }
        }
    }

    /** @return array<string, float> For one call of each kind, the loop around it included. */
    private static function count(string $url, array $environment): array
    {
        $file = Scratch::folder() . '/counts';
        $callgrind = ['valgrind', '--tool=callgrind', "--callgrind-out-file={$file}", '--dump-before=getppid'];
        $calls = (int) Process::run([
            ...$callgrind,
            '--quiet',
            PHP_BINARY,
            __DIR__ . '/worker.php',
            $url,
        ], $environment);

        // The worker calls getppid before and after each batch, so every second dump is one.
        $kinds = [...self::ALGORITHMS, ...self::REPORTED];

        return array_combine($kinds, array_map(
            static fn(int $dump): float => preg_match('/^totals: (\d+)/m', file_get_contents("{$file}.{$dump}"), $total)
                === 1
                    ? $total[1] / $calls
                    : throw new RuntimeException('Callgrind wrote no total.'),
            range(2, 2 * count($kinds), 2),
        ));
    }

    private static function peer(string $row): string
    {
        return strstr($row, ',', before_needle: true) . ', ' . self::OLD;
    }
}
