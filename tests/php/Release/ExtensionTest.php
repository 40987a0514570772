<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

/** Each release's extension and this one, on the same state. */
final class ExtensionTest extends WeirTestCase
{
    private static Deploy $deploy;

    public static function setUpBeforeClass(): void
    {
        self::$deploy = new Deploy();
    }

    public static function cases(): iterable
    {
        return self::product(Deploy::RELEASES, ['local', 'redis'], self::ALGORITHMS);
    }

    /** The release alone is the judge. Taking turns also shows that a deploy can be rolled back. */
    #[DataProvider('cases')]
    public function testEachCarriesOnWhereTheOtherStopped(string $release, string $kind, string $algorithm): void
    {
        $limiters = [
            self::described($algorithm, 200, 60),
            self::described($algorithm, 200, 60, name: 'plan'),
            self::described($algorithm, 12, 7.5, name: 'login', lockoutSeconds: 4),
        ];
        $history = self::history(1200);
        $job = static fn(array $store, array $calls) => $store
        + ['hasClock' => true, 'limiters' => $limiters, 'calls' => $calls];

        [$expected] = self::work([$release], $job(self::place($kind), $history));
        [$store, $answers] = [self::place($kind), []];
        foreach (array_chunk($history, 200) as $turn => $calls) {
            array_push($answers, ...self::work([[$release, 'new'][$turn % 2]], $job($store, $calls))[0]);
        }

        self::assertCount(2, array_unique(array_column($expected, 0)), 'the history both admits and denies');
        foreach ($expected as $index => $answer) {
            self::assertSame($answer, $answers[$index], "call {$index}: " . json_encode($history[$index]));
        }
    }

    #[DataProvider('cases')]
    public function testOldAndNewWorkersTogetherAdmitExactlyTheLimit(
        string $release,
        string $kind,
        string $algorithm,
    ): void {
        $limiters = [
            self::described($algorithm, 400, self::TEN_YEARS),
            self::described($algorithm, 400, self::TEN_YEARS, name: 'plan'),
        ];
        $targets = [[[0, 'key']], [[1, 'key']], [[0, 'both'], [1, 'and another']]];
        // Neither side's two workers make enough calls to use up a limit without the other's.
        $calls = array_map(static fn($number) => [null, 'attempt', $targets[$number % 3], 1], range(0, (3 * 150) - 1));
        $job = self::place($kind) + ['hasClock' => false, 'limiters' => $limiters, 'calls' => $calls];

        $admitted = [0, 0, 0];
        foreach (self::work([$release, 'new', $release, 'new'], $job) as $answers) {
            foreach ($answers as $number => [$allowed]) {
                $admitted[$number % 3] += (int) $allowed;
            }
        }
        self::assertSame([400, 400, 400], $admitted);
    }

    private static function history(int $length): array
    {
        $random = new Randomizer(new Mt19937(24));
        $pick = static fn(array $choices) => $choices[$random->getInt(0, count($choices) - 1)];
        [$now, $calls] = [self::EPOCH, []];
        while (count($calls) < $length) {
            $now += $pick([0, 0, 0.000_001, 0.013, 0.05, 0.25, $random->getInt(1, 100) === 1 ? 40 : 0]);
            $key = $pick(['busy', 'busy', 'busy', 'busy', 42, "{odd} key\0", str_repeat('long', 40)]);
            $one = [[$pick([0, 1, 2]), $key]];
            $calls[] = [
                $now,
                ...match ($pick([...array_fill(0, 40, 'one'), ...array_fill(0, 20, 'other'), 'rare'])) {
                    'one' => ['attempt', $one, $pick([1, 1, 1, 2, 9])],
                    'other' => $pick([['peek', $one, 1], ['refund', $one, 3], ['attempt', [[0, $key], [1, $key]], 1]]),
                    'rare' => $pick([['block', $one, 5], ['reset', $one, 0]]),
                },
            ];
        }

        return $calls;
    }

    private static function described(string $algorithm, int $limit, float $window, mixed ...$more): array
    {
        [$class, $arguments] = match ($algorithm) {
            'sliding' => [SlidingWindowLimiter::class, [$limit, $window]],
            'counter' => [SlidingWindowCounterLimiter::class, [$limit, $window]],
            'fixed' => [FixedWindowLimiter::class, [$limit, $window]],
            'fixed-unaligned' => [FixedWindowLimiter::class, [$limit, $window, 'aligned' => false]],
            'bucket' => [TokenBucketLimiter::class, [$limit, $limit / $window]],
        };

        return ['class' => $class, 'arguments' => $arguments + $more];
    }

    private static function place(string $kind): array
    {
        return ['url' => $kind === 'redis' ? Redis::shared()->url() : 'local://', 'prefix' => Scratch::name() . ':'];
    }

    /** Gives the same job to a worker of each of these sides, all at once, and returns each one's answers. */
    private static function work(array $sides, array $job): array
    {
        file_put_contents($file = Scratch::folder() . '/job.json', json_encode($job + ['workers' => count($sides)]));
        $command = [PHP_BINARY, __DIR__ . '/worker.php', $file];
        $workers = array_map(static fn($side) => new Process($command, self::$deploy->environment($side)), $sides);

        return array_map(
            static function (Process $worker, string $side): array {
                self::assertSame(0, $worker->wait(), $worker->output());
                $report = json_decode($worker->output(), associative: true);
                self::assertIsArray($report, $worker->output());
                self::assertSame([$side === 'new' ? phpversion('weir') : "{$side}.0", self::$deploy->directory], [
                    $report['version'],
                    dirname($report['segment']),
                ]);

                return $report['answers'];
            },
            $workers,
            $sides,
        );
    }
}
