<?php

declare(strict_types=1);

namespace Weir\Tests\Chaos;

use Closure;
use Generator;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** One fault under load: nginx and eight FPM workers serve while it starts, lasts and ends. */
final class Trial
{
    private const LIMIT = 20;
    private const MOST_REQUESTS_A_SECOND = 4000;

    public readonly Redis $redis;
    public int $workersKilled = 0;
    public ?float $mendedAt = null;
    /** @var list<Http> */
    public array $responses = [];
    private readonly Site $site;
    private readonly Host $host;
    private bool $wasPaused = false;

    /** @param int $limitsAllowed How many times its limit a key may be admitted in this fault. */
    public function __construct(
        private readonly int $limitsAllowed,
        bool $usesRedis = true,
        bool $lingers = false,
    ) {
        $this->redis = new Redis();
        $environment = [
            'WEIR_URL' => $usesRedis ? $this->redis->url() : 'local://',
            'WEIR_PREFIX' => Scratch::name(),
            'LINGERS' => $lingers ? '1' : '0',
        ];
        $this->host = new Host();
        $this->site = Site::onFpm(__DIR__ . '/endpoint.php', $environment, 8, $this->host->settings());
    }

    /** @param list<array{float, Closure}> $steps What to do at which second. The last ends the load. */
    public function run(array $steps): void
    {
        $this->responses = Http::inParallel($this->requests($steps), 12);
    }

    /**
     * A third go to one hot key. A third move quickly from key to key, so that there is always something to admit.
     * The rest give twice the limit to each of fifty keys at a time, so that any fault finds some partly used.
     */
    private function requests(array $steps): Generator
    {
        $start = microtime(true);
        for ($sent = 0; $steps !== []; $sent++) {
            usleep((int) max(0, ($start + ($sent / self::MOST_REQUESTS_A_SECOND) - microtime(true)) * 1e6));
            if ((microtime(true) - $start) >= $steps[0][0]) {
                array_shift($steps)[1]($this);
            }
            $key = match ($sent % 3) {
                0 => 'hot',
                1 => 'quick' . intdiv($sent, 12 * self::LIMIT),
                2 => 'slow' . (intdiv($sent, 6 * self::LIMIT) + (intdiv($sent, 3) % 50)),
            };

            yield [$this->site->url('/?limit=' . self::LIMIT . "&key={$key}")];
        }
    }

    /** Kills a worker of our own pool, which names itself in a response. */
    public function killAWorker(): void
    {
        $report = json_decode(Http::send($this->site->url('/?limit=0&key=who'))->headers['x-report'] ?? 'null');
        $this->workersKilled += (int) ($report !== null && posix_kill($report->worker, SIGKILL));
    }

    /** For longer than a store's timeout. */
    public function pauseTheHost(): void
    {
        $this->site->pause(0.3);
        $this->wasPaused = true;
    }

    /** @return array{array<string, int|string>, list<string>} The figures, and the promises that were broken. */
    public function judge(): array
    {
        $served = array_filter($this->responses, static fn(Http $response) => in_array(
            $response->status,
            [200, 429],
            strict: true,
        ));
        $reports = array_map(static fn(Http $response) => json_decode($response->headers['x-report']), $served);
        $admitted = array_intersect_key($reports, array_filter(
            $served,
            static fn(Http $response) => $response->status === 200,
        ));
        $most = max(array_count_values(array_column($admitted, 'key')));
        $degraded = array_filter($reports, static fn($report) => $report->degraded);
        $slowest = max(array_column($reports, 'milliseconds'));
        $back = $this->mendedAt === null ? null : max(0, max([0, ...array_column($degraded, 'at')]) - $this->mendedAt);
        $lost = Http::tally($this->responses)[502] ?? 0;
        $errors = count($this->responses) - count($served) - min($lost, $this->workersKilled);
        $crashes = preg_match_all('/exited (on signal (?!9 )|with code [1-9])/', $this->site->log());

        $figures = [
            'served' => count($served),
            'degraded' => count($degraded),
            'errors' => $errors,
            'killed' => $this->workersKilled,
            'lost' => min($lost, $this->workersKilled),
            'slowest' => sprintf('%.1f ms', $slowest),
            'back after' => $back === null ? '-' : sprintf('%.2f s', $back),
            'most for a key' => "{$most} of " . ($this->limitsAllowed * self::LIMIT),
        ];

        return [
            $figures,
            array_keys(array_filter([
                'a worker crashed' => $crashes > 0,
                'a request failed' => $errors > 0,
                'a key was admitted beyond the bound' => $most > ($this->limitsAllowed * self::LIMIT),
                'a decision outlasted both timeouts' => $slowest > 1250,
                'Redis was not back in use within 2 s' => $back > 2,
                'the fault was never felt' =>
                    $degraded === [] && $this->workersKilled === 0 && !($this->wasPaused && $slowest >= 300),
            ])),
        ];
    }
}
