<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** What a whole request pays, through nginx and PHP-FPM: a new store, a new limiter and one decision. */
final class Requests
{
    private const SCRIPT = __DIR__ . '/endpoint.php';
    private const PATHS = [
        'no limiter' => 'none',
        'Weir on local://' => 'local',
        'Weir on Redis' => 'redis',
        Workload::PEER => 'peer',
    ];
    private const WARM_UP = 16;
    private const BATCH = 200;

    public static function run(Report $report): void
    {
        $server = new Redis();
        $environment = ['REDIS_PORT' => "{$server->port}", 'WEIR_SEGMENT' => Scratch::segment()];
        $site = Site::onFpm(self::SCRIPT, $environment, settings: [
            'opcache.file_update_protection' => '0',
        ]);

        $worker = new Instructions($environment);
        $counts = array_map(static fn(string $path): int => $worker->of(
            self::SCRIPT,
            "/?with={$path}&load=admitted",
        ), self::PATHS);
        $report->table("PHP's instructions for a whole request", 'instructions', Sample::once($counts), Workload::PEER);

        $client = new FloodClient($site->port, 1);
        $processes = [...$site->workerIds(), (int) $server->info('process_id')];
        self::race($report, $client, $processes, 'admitted', rounds: 151);
        foreach (self::PATHS as $with) {
            $client->burst("?with={$with}&load=flooded", Workload::LIMIT);
        }
        self::race($report, $client, $processes, 'flooded', rounds: 21);
    }

    /**
     * The rounds are many and short, as the machine's pace changes within a second by more than the contenders differ.
     *
     * @param list<int> $processes Those whose processor time counts.
     */
    private static function race(Report $report, FloodClient $client, array $processes, string $load, int $rounds): void
    {
        [$contenders, $elapsed, $status] = [[], [], $load === 'flooded' ? 429 : 200];
        foreach (self::PATHS as $name => $with) {
            $path = "?with={$with}&load={$load}";
            $contenders[$name] = static function () use ($client, $processes, $name, $path, $status, &$elapsed): float {
                // Another contender's code is in the caches.
                $client->burst($path, self::WARM_UP);
                [$before, $start] = [Workload::processorTime(...$processes), hrtime(true)];
                $statuses = $client->burst($path, self::BATCH);
                $elapsed[$name][] = ((hrtime(true) - $start) / 1000) / self::BATCH;

                return $statuses === [$status => self::BATCH]
                    ? (Workload::processorTime(...$processes) - $before) / self::BATCH
                    : throw new RuntimeException("Unexpected answers from {$name}: " . json_encode($statuses));
            };
        }
        $samples = Sample::race($contenders, $rounds);
        $report->table("PHP-FPM's and Redis's processor time, {$load}", 'µs a request', $samples, Workload::PEER);
        $report->table("Elapsed time, {$load}", 'µs a request', Sample::ofRounds($elapsed), Workload::PEER);
    }
}
