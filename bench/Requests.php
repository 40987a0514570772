<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** What a whole request pays, through nginx and PHP-FPM: a new store, a new limiter and one decision. */
final class Requests
{
    private const SCRIPT = __DIR__ . '/endpoint.php';

    public static function run(Report $report): void
    {
        $server = new Redis();
        $environment = ['REDIS_PORT' => "{$server->port}", 'WEIR_SEGMENT' => Scratch::segment()];
        $site = Site::onFpm(self::SCRIPT, $environment, settings: [
            'opcache.file_update_protection' => '0',
        ]);
        $paths = [
            'no limiter' => 'none',
            'Weir on local://' => 'local',
            'Weir on Redis' => 'redis',
            Workload::PEER => 'peer',
        ];

        $worker = new Instructions($environment);
        $counts = array_map(static fn(string $path): int => $worker->of(
            self::SCRIPT,
            "/?with={$path}&load=admitted",
        ), $paths);
        $report->table("PHP's instructions for a whole request", 'instructions', Sample::once($counts), Workload::PEER);

        foreach (['admitted' => 7, 'flooded' => 1] as $load => $rounds) {
            $contenders = array_map(
                static fn(string $path) => static fn(): float => self::load(
                    $site->url("/?with={$path}&load={$load}"),
                    $load === 'flooded',
                ),
                $paths,
            );
            $samples = Sample::race($contenders, $rounds);
            $report->table("Whole requests under wrk, {$load}", 'µs a request', $samples, Workload::PEER);
        }
    }

    /** The inverse of the throughput. */
    private static function load(string $url, bool $isFlood): float
    {
        $output = Process::run(['wrk', '--threads', '1', '--connections', '8', '--duration', '1s', $url]);
        $figure = static fn(string $pattern): float => preg_match($pattern, $output, $match) === 1
            ? (float) $match[1]
            : 0;
        $denied = $figure('/Non-2xx or 3xx responses: (\d+)/') / $figure('/(\d+) requests in/');
        // wrk counts an error as it does a denial.
        if ($isFlood ? $denied < 0.9 || Http::send($url)->status !== 429 : $denied > 0) {
            throw new RuntimeException("Unexpected answers from {$url}:\n{$output}");
        }

        return 1e6 / $figure('/Requests\/sec:\s+([\d.]+)/');
    }
}
