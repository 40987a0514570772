<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** A flood from one address against Laravel, through nginx and PHP-FPM: what each defence costs, and whom it protects. */
final class Flood
{
    private const THROTTLE = "Laravel's throttle";
    private const GUARD = 'the guard on local://';
    private const NGINX = "nginx's limit_req";
    private const EMPTY = 'an empty script';
    private const PATHS = [
        self::THROTTLE => 'throttle',
        "Weir's middleware alone" => 'weir',
        self::GUARD => 'guard',
        'the guard on Redis' => 'guard-redis',
        self::NGINX => 'nginx',
    ];

    private int $clients = 0;

    private function __construct(
        private readonly Site $site,
    ) {}

    public static function run(Report $report): void
    {
        $application = new FloodSite();
        $flood = new self($application->site);
        $flood->deniedRequests($report);
        $flood->honestClient($report);
        $flood->admittedRequests($report);
    }

    private function deniedRequests(Report $report): void
    {
        $withNginx = [];
        $contenders = [];
        foreach (self::PATHS + [self::EMPTY => 'empty'] as $name => $path) {
            $client = $this->spentClient($path);
            $contenders[$name] = function () use ($name, $path, $client, &$withNginx): float {
                $count = in_array($path, ['throttle', 'weir'], strict: true) ? 50 : 500;
                $before = $this->processorTime();
                $statuses = $client->burst($path, $count);
                $after = $this->processorTime();
                // limit_req frees a place every 10 s.
                if (($statuses[$path === 'empty' ? 200 : 429] ?? 0) < ($count - ($path === 'nginx' ? 1 : 0))) {
                    throw new RuntimeException("Unexpected answers from {$name}: " . json_encode($statuses));
                }
                $withNginx[$name][] = (array_sum($after) - array_sum($before)) / $count;

                return ($after['workers'] - $before['workers']) / $count;
            };
        }
        $workers = Sample::race($contenders, rounds: 11);
        unset($workers[self::NGINX]);
        $report->table("A denied request: a PHP worker's processor time", 'µs a request', $workers, self::THROTTLE);
        $report->note(sprintf(
            "On local://, the guard takes %s times less than Laravel's throttle, and %s times an empty script's time.",
            Report::number($workers[self::THROTTLE]->against($workers[self::GUARD])),
            Report::number($workers[self::GUARD]->against($workers[self::EMPTY])),
        ));

        $totals = Sample::ofRounds($withNginx);
        $report->table("A denied request: nginx's and PHP's processor time", 'µs a request', $totals, self::NGINX);
    }

    private function honestClient(Report $report): void
    {
        $start = microtime(true);
        $this->newClient()->burst('open', 400);
        $capacity = 400 / (microtime(true) - $start);

        $contenders = ['no flood' => fn(): float => $this->medianLatency('guard')];
        foreach (self::PATHS as $name => $path) {
            $contenders[$name] = fn(): float => $this->latencyInFlood($path, 2 * $capacity);
        }
        $samples = Sample::race($contenders, rounds: 3);
        $report->table("An honest client's median latency during a flood", 'µs a request', $samples, 'no flood');
        $report->note(sprintf(
            'The application serves %s requests a second, and the flood sends twice that, with at most %d waiting.',
            Report::number($capacity),
            FloodClient::MOST_OPEN,
        ));
    }

    private function admittedRequests(Report $report): void
    {
        $time = fn(string $path) => fn(): float => 1e6 * $this->newClient()->time($path);
        $contenders = ['no limiter' => 'open', self::GUARD => 'guard', 'the guard on Redis' => 'guard-redis'];
        $samples = Sample::race(array_map($time, $contenders), rounds: 501);
        $report->table('An admitted request to Laravel', 'µs a request', $samples, 'no limiter');
    }

    private function latencyInFlood(string $path, float $perSecond): float
    {
        $spent = $this->spentClient($path);
        $flood = Process::php(sprintf(
            'require %s; (new Weir\Bench\FloodClient(%d, %d))->flood("%s", %F, 1.0);',
            var_export(__DIR__ . '/FloodClient.php', return: true),
            $this->site->port,
            $spent->number,
            $path,
            $perSecond,
        ));
        Scratch::waitUntil('the flood', static fn(): bool => $flood->output() !== '');
        // Long enough for a queue to build.
        usleep(300_000);
        $latency = $this->medianLatency($path);

        return $flood->wait() === 0 ? $latency : throw new RuntimeException($flood->output());
    }

    /** Of requests sent for half a second, with a pause after each. */
    private function medianLatency(string $path): float
    {
        $times = [];
        for ($end = microtime(true) + 0.5; microtime(true) < $end; usleep(10_000)) {
            $times[] = 1e6 * $this->newClient()->time($path);
        }

        return (new Sample($path, $times))->median();
    }

    private function newClient(): FloodClient
    {
        return new FloodClient($this->site->port, ++$this->clients);
    }

    private function spentClient(string $path): FloodClient
    {
        $client = $this->newClient();
        for ($sent = 0; $path !== 'empty' && !isset($client->burst($path, 4)[429]); $sent += 4) {
            $sent < 200 || throw new RuntimeException("{$path} limits nothing.");
        }

        return $client;
    }

    /** @return array{workers: float, nginx: float} */
    private function processorTime(): array
    {
        return [
            'workers' => Workload::processorTime(...$this->site->workerIds()),
            'nginx' => Workload::processorTime($this->site->nginxId()),
        ];
    }
}
