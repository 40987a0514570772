<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use RuntimeException;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** What this build costs beside the last release. */
final class Release
{
    private const ALGORITHMS = ['log', 'counter', 'fixed window', 'bucket'];
    private const OLD = 'the last release';

    public static function isAtHand(): bool
    {
        return Deploy::has(Deploy::LAST);
    }

    public static function run(Report $report): void
    {
        [$server, $deploy] = [new Redis(), new Deploy()];
        // One PHP cannot load both, so each is a worker of its own.
        $sides = ['this build' => [], self::OLD => $deploy->environment(Deploy::LAST)];
        self::time($report, $server, $sides);
        self::instructions($report, $server, $sides);
    }

    private static function time(Report $report, Redis $server, array $sides): void
    {
        $sides['the same again (noise)'] = $sides[self::OLD];
        $workers = array_map(static fn(array $environment): Closure => self::worker($server, $environment), $sides);
        $contenders = [];
        foreach (self::ALGORITHMS as $algorithm) {
            foreach ($workers as $side => $worker) {
                $contenders["{$algorithm}, {$side}"] = static fn(): float => $worker($algorithm);
            }
        }

        $samples = Sample::race($contenders, rounds: 401);
        $report->table(
            'An admitted call on Redis',
            'µs a call',
            $samples,
            self::OLD,
            self::peer(...),
        );
    }

    /** @return Closure(string): float Times a batch of that algorithm's calls. The worker ends with the closure. */
    private static function worker(Redis $server, array $environment): Closure
    {
        $listener = stream_socket_server($address = 'unix://' . Scratch::folder() . '/worker.sock');
        $process = new Process([PHP_BINARY, __DIR__ . '/worker.php', $server->url(), $address], $environment);
        $stream = stream_socket_accept($listener, 30);

        return static function (string $algorithm) use ($process, $stream): float {
            fwrite($stream, "{$algorithm}\n");
            $micros = fgets($stream);

            return $micros === false ? throw new RuntimeException($process->output()) : (float) $micros;
        };
    }

    private static function instructions(Report $report, Redis $server, array $sides): void
    {
        foreach (['`allow` on local://' => 'local://', '`attempt` on Redis' => $server->url()] as $title => $url) {
            $counts = array_map(static fn(array $environment): array => self::count($url, $environment), $sides);
            $figures = [];
            foreach (self::ALGORITHMS as $index => $algorithm) {
                foreach ($counts as $side => $count) {
                    $figures["{$algorithm}, {$side}"] = $count[$index];
                }
            }
            $report->table(
                "Instructions for {$title}",
                'in PHP\'s process',
                Sample::once($figures),
                self::OLD,
                self::peer(...),
            );
        }
    }

    /** @return list<float> For one call of each algorithm, the loop around it included. */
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
        return array_map(
            static fn(int $dump): float => preg_match('/^totals: (\d+)/m', file_get_contents("{$file}.{$dump}"), $total)
                === 1
                    ? $total[1] / $calls
                    : throw new RuntimeException('Callgrind wrote no total.'),
            range(2, 2 * count(self::ALGORITHMS), 2),
        );
    }

    private static function peer(string $row): string
    {
        return strstr($row, ',', before_needle: true) . ', ' . self::OLD;
    }
}
