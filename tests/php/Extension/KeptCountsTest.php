<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use Closure;
use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** What comes back from the file of kept counts, once its segment is gone. */
final class KeptCountsTest extends WeirTestCase
{
    private string $memory;
    private string $disk;

    protected function setUp(): void
    {
        // Both in memory, as a test boots hundreds of times.
        $folder = '/dev/shm/' . Scratch::name();
        [$this->memory, $this->disk] = ["{$folder}/memory", "{$folder}/disk"];
        array_map(mkdir(...), [$folder, $this->memory, $this->disk]);
    }

    protected function tearDown(): void
    {
        exec('rm -r ' . escapeshellarg(dirname($this->memory)));
    }

    /** Runs in a process of its own, from nothing but the files on the disk. */
    private function afterABoot(Closure $work): mixed
    {
        array_map(unlink(...), glob("{$this->memory}/*"));

        return (new Fork(function () use ($work): mixed {
            ini_set('weir.local_directory', $this->memory);
            ini_set('weir.data_directory', $this->disk);

            return $work($this->store('local', url: 'local://', prefix: 'kept:'));
        }))->result();
    }

    public static function metered(): iterable
    {
        return self::product(self::METERED);
    }

    #[DataProvider('metered')]
    public function testAHistoryWithRebootsEndsAsOneWithout(string $algorithm): void
    {
        $play = function (Store $store, int $round) use ($algorithm): array {
            [$limiter, $random] = [self::limiter($algorithm, $store, 60, 3600), new Randomizer(new Mt19937($round))];
            [$this->now, $decisions, $seen] = [$round * 1500, [], []];
            for ($step = 0; $step < 150; $step++, $this->now += $random->getInt(0, 9)) {
                $key = $random->getInt(1, 2);
                $seen[] = [$limiter->peek($key)->used(), $limiter->peek($key, 30)->retryAfter];
                $earlier = $decisions === [] ? null : $decisions[$random->getInt(0, count($decisions) - 1)];
                match ($random->getInt(0, 40)) {
                    0 => ($round % 3) === 0 && $limiter->reset($key),
                    1 => $limiter->block($key, 30),
                    2, 3, 4 => $limiter->unblock($key),
                    5, 6, 7, 8, 9, 10 => $earlier?->refund(),
                    11, 12, 13, 14 => $earlier?->allowed && $earlier->settle(1),
                    default => $decisions[] = $limiter->attempt($key, $random->getInt(1, 2)),
                };
            }

            return json_decode(json_encode($seen));
        };
        $unbroken = $this->store('memory');
        foreach (range(0, 7) as $round) {
            self::assertSame($play($unbroken, $round), $this->afterABoot(static fn($store) => $play($store, $round)));
        }
    }

    public function testOnlyWhatLastsAnHourIsKept(): void
    {
        $limiters = static fn(Store $store) => [
            'an hour' => new SlidingWindowLimiter($store, 1, 3600),
            'less' => new SlidingWindowLimiter($store, 1, 3599),
            'a slow bucket' => self::limiter('bucket', $store, 1, 3600),
            'a faster one' => self::limiter('bucket', $store, 1, 3599),
            'a long lock-out' => new SlidingWindowLimiter($store, 1, 60, 'long', lockoutSeconds: 3600),
            'a lifted one' => new SlidingWindowLimiter($store, 1, 60, 'lifted', lockoutSeconds: 3600),
            'a shorter one' => new SlidingWindowLimiter($store, 1, 60, 'short', lockoutSeconds: 3599),
            'a reset' => new FixedWindowLimiter($store, 1, 86_400),
            'slots' => new ConcurrencyLimiter($store, 1, 86_400),
        ];
        $this->afterABoot(static function (Store $store) use ($limiters): void {
            $all = $limiters($store);
            // Held until the process is killed.
            static $decisions;
            $decisions = array_map(static fn($one) => [$one->attempt('key'), $one->attempt('key')], $all);
            $all['a lifted one']->unblock('key');
            $all['a reset']->reset('key');
        });
        $denying = $this->afterABoot(static fn(Store $store) => array_keys(array_filter(
            $limiters($store),
            static fn($limiter) => !$limiter->allow('key'),
        )));
        self::assertSame(['an hour', 'a slow bucket', 'a long lock-out'], $denying);
    }

    public function testAFileThatIsCutOrGarbledAnywhereLosesOnlyWhatWasThere(): void
    {
        $limiters = static fn(Store $store) => [
            new FixedWindowLimiter($store, 99, 86_400),
            new SlidingWindowLimiter($store, 99, 86_400),
        ];
        $this->afterABoot(static function (Store $store) use ($limiters): void {
            foreach ([1, 2, 4] as $cost) {
                array_map(static fn($limiter) => $limiter->allow('key', $cost), $limiters($store));
            }
        });
        [$file] = glob("{$this->disk}/*");
        // The first change is there twice, as a new file starts with all that the table has. The prefix's record follows.
        $whole = substr_replace(substr_replace(file_get_contents($file), '', 64, 88), '', 64 + 88, 88);
        self::assertSame(64 + (6 * 88), strlen($whole), 'a header and six changes');
        $usedAfter = function (string $bytes) use ($file, $limiters): array {
            file_put_contents($file, $bytes);

            return $this->afterABoot(static fn(Store $store) => array_map(self::used(...), $limiters($store)));
        };

        foreach (range(0, strlen($whole)) as $length) {
            $changes = intdiv(max(0, $length - 64), 88);
            $expected = [[0, 1, 3, 7][intdiv($changes + 1, 2)], [0, 1, 3, 7][intdiv($changes, 2)]];
            self::assertSame($expected, $usedAfter(substr($whole, 0, $length)), "cut at {$length}");
        }
        foreach (range(0, strlen($whole) - 1, 7) as $at) {
            $expected = $at < 64 ? [0, 0] : [[7, 7], [7, 6], [7, 7], [7, 5], [3, 7], [7, 3]][intdiv($at - 64, 88)];
            self::assertSame($expected, $usedAfter(substr_replace($whole, ~$whole[$at], $at, 1)), "garbled at {$at}");
        }
        self::assertSame([7, 4], $usedAfter(substr_replace($whole, str_repeat("\0", 300), 70, 300)), 'a hole');
    }

    public function testAFileOfThisFormatOpensForGood(): void
    {
        $this->afterABoot(static fn(Store $store) => (new FixedWindowLimiter($store, 1, 3600))->allow('key'));
        file_put_contents(glob("{$this->disk}/*")[0], gzdecode(file_get_contents(__DIR__ . '/../../cases/kept-1.gz')));
        // Never regenerate it. Each limiter had a cost of 7 at EPOCH, and the first a lock-out too.
        $found = $this->afterABoot(static fn(Store $store) => array_map(static function ($algorithm) use ($store) {
            $decision = self::limiter($algorithm, $store, 100, self::TEN_YEARS)->peek('key');

            return [$decision->used(), $decision->allowed];
        }, self::ALGORITHMS));
        self::assertSame([[7, false], ...array_fill(0, 4, [7, true])], $found);
    }
}
