<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\CombinedLimit;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

final class SharedMemoryTest extends WeirTestCase
{
    protected function tearDown(): void
    {
        ini_restore('weir.local_size');
    }

    public function testStateOutlivesTheProcessThatMadeIt(): void
    {
        $url = Scratch::segment();
        $code = "echo (new Weir\\SlidingWindowLimiter(new Weir\\Store('{$url}'), 5, 60))->attempt('key')->remaining;";
        self::assertSame(['4', '3'], [
            Process::run([PHP_BINARY, '-r', $code]),
            Process::run([PHP_BINARY, '-r', $code]),
        ]);
        self::assertSame(0o600, fileperms((new Store($url))->describe()['segment']) & 0o777);
    }

    public function testConstructingCreatesNothing(): void
    {
        $store = new Store(Scratch::segment());
        new SlidingWindowLimiter($store, 1, 1);
        self::assertFalse($store->describe()['segmentExists']);
        $store->ping();
        self::assertTrue($store->describe()['segmentExists']);
    }

    public function testEachMemoryStoreIsItsOwn(): void
    {
        $attempt = static fn() => (new SlidingWindowLimiter(new Store('memory://'), 1, 60))->allow('key');
        self::assertSame([true, true], [$attempt(), $attempt()]);
    }

    public static function capacities(): iterable
    {
        return [
            ['counter', 200_000, 1],
            ['bucket',  200_000, 1],
            ['sliding', 15_000,  100],
            ['sliding', 1,       1_000_000],
        ];
    }

    #[DataProvider('capacities')]
    public function testTheDefaultSizeHoldsWhatIsStated(string $algorithm, int $clients, int $limit): void
    {
        $limiter = self::limiter($algorithm, $this->store('memory'), $limit, 3600, onFailure: OnFailure::Throw);
        // A log that has slid no longer starts at the edge of a block.
        $rounds = $algorithm === 'sliding' ? [[0, 5], [1800, $limit - 5], [3600, 6]] : [[0, 2]];
        $admitted = 0;
        foreach ($rounds as [$this->now, $calls]) {
            for ($client = 0; $client < $clients; $client++) {
                $admitted += self::admitted($limiter, $calls, $client);
            }
        }
        self::assertSame($clients * ($algorithm === 'sliding' ? $limit + 5 : 1), $admitted);
    }

    #[DataProvider('algorithms')]
    public function testAFullSegmentEvictsNothingAndKeepsLimiting(string $algorithm): void
    {
        $this->captureLog();
        ini_set('weir.local_size', '1M');
        $store = $this->store('memory');
        $limiter = self::limiter($algorithm, $store, 30, 3600);
        [$spent, $half] = [self::admitted($limiter, 30, 'spent'), self::admitted($limiter, 10, 'half')];
        foreach (range(1, 9000) as $invented) {
            self::limiter('fixed', $store, 30, 3600)->allow($invented);
        }

        self::assertSame($store->stats()['bytesTotal'], $store->stats()['bytesUsed']);
        self::assertSame([30, false, false], [$spent, $limiter->allow('spent'), $limiter->attempt('spent')->degraded]);
        self::assertThat(
            $half + self::admitted($limiter, 100, 'half'),
            self::logicalAnd(self::greaterThan(10), self::lessThan(31)),
        );
        self::assertThat(
            self::admitted($limiter, 100, 'new'),
            self::logicalAnd(self::greaterThan(0), self::lessThan(31)),
        );
        self::assertTrue($limiter->attempt('new')->degraded);
        self::assertSame(1, $this->logged('shared memory is full'));

        $strict = self::limiter($algorithm, $store, 30, 3600, onFailure: OnFailure::Throw);
        self::assertThrows(StoreException::class, 'weir.local_size', static fn() => $strict->allow('another'));
        self::assertThrows(StoreException::class, 'full', static fn() => $limiter->block('another', 5));
        $this->now = 7200;
        self::assertTrue($limiter->allow('new'));
    }

    public function testExpiredStateMakesRoom(): void
    {
        ini_set('weir.local_size', '256K');
        $store = new Store('memory://');
        $brief = new FixedWindowLimiter($store, 1, 0.05, onFailure: OnFailure::Throw, aligned: false);
        $room = intdiv($store->stats()['bytesTotal'], 128);
        foreach (range(1, 3) as $round) {
            self::assertCount($room, array_filter(range(1, $room), static fn($key) => $brief->allow(
                "{$round} {$key}",
            )));
            usleep(60_000);
        }
        self::assertSame(0, $store->stats()['bytesUsed']);
    }

    public static function untrustedSegments(): iterable
    {
        yield 'writable by others' => [
            static fn($file) => touch($file) && chmod($file, 0o666),
            'other users can write',
        ];
        yield 'a link' => [static fn($file) => symlink(Scratch::folder() . '/target', $file), 'ymbolic link'];
        yield 'another file' => [
            static fn($file) => file_put_contents($file, str_repeat('x', 65_536)),
            'not a Weir segment',
        ];
        yield 'a later format' => [
            static fn($file) => file_put_contents($file, str_pad("weir.shm\3", 65_536, "\0")),
            'format',
        ];
    }

    #[DataProvider('untrustedSegments')]
    public function testAnUntrustedSegmentIsRefusedAndLimitsHoldInTheProcess(callable $plant, string $cause): void
    {
        $this->captureLog();
        $store = new Store(Scratch::segment());
        $plant($store->describe()['segment']);
        self::assertThrows(StoreException::class, $cause, $store->ping(...));
        $limiter = new SlidingWindowLimiter($store, 3, 60);
        self::assertSame([3, true], [self::admitted($limiter, 9), $limiter->attempt('key')->degraded]);
        self::assertSame(1, $this->logged($cause));
    }

    public function testAFinishedSegmentOpensWithoutItsFileLock(): void
    {
        $store = new Store(Scratch::segment());
        (new Fork($store->ping(...)))->result();
        flock($held = fopen($store->describe()['segment'], 'r'), LOCK_EX);
        self::assertFalse((new SlidingWindowLimiter($store, 1, 60))->attempt('key')->degraded);
    }

    public function testARunningWorkerFollowsWhenTheSegmentIsRemoved(): void
    {
        $store = new Store(Scratch::segment());
        $limiter = new SlidingWindowLimiter($store, 5, 60);
        $limiter->allow('key');
        unlink($store->describe()['segment']);
        usleep(1_050_000);
        self::assertSame(5, (new Fork(static fn() => self::admitted($limiter, 9)))->result());
        self::assertFalse($limiter->allow('key'));
    }

    public function testAStoppedWorkerKeepsTheLockButStallsNobodyForGood(): void
    {
        $this->captureLog();
        $store = new Store(Scratch::segment(), timeoutSeconds: 0.05);
        $store->ping();
        [$busy, $limiter] = [new CombinedLimit(), new SlidingWindowLimiter($store, 2, 60)];
        array_map(
            static fn($key) => $busy->add(new FixedWindowLimiter($store, 10 ** 12, self::TEN_YEARS), $key),
            range(1, 32),
        );
        $worker = new Fork(static function () use ($busy): never {
            while (true) {
                $busy->attempt();
            }
        });
        try {
            Scratch::waitUntil('a stop under the lock', static function () use ($worker, $limiter): bool {
                posix_kill($worker->id, SIGSTOP);
                pcntl_waitpid($worker->id, $status, WUNTRACED);

                return $limiter->peek('key')->degraded || !posix_kill($worker->id, SIGCONT);
            });
            self::assertSame(2, self::admitted($limiter, 4));
            self::assertThrows(StoreException::class, 'stayed locked', $store->ping(...));
        } finally {
            $worker->kill();
        }
        self::assertFalse($limiter->peek('key')->degraded);
    }

    public function testTheSizeIsReadAsPeopleTypeIt(): void
    {
        $total = static function (string $setting): int {
            ini_set('weir.local_size', $setting);

            return (new Store('memory://'))->stats()['bytesTotal'];
        };
        self::assertCount(
            1,
            array_unique(array_map($total, ['2M', ' 2m ', '2 MB', '2048k', '2097152', '2MiB', '2Mi'])),
        );
        self::assertSame([$total('32M'), $total('32M'), $total('1536K')], [$total(''), $total(' '), $total('1.5M')]);
        self::assertLessThan($total('2M'), $total('64K'));
        foreach (['M', 'big', '-1', '32', '2MM', '1,5G', '17G', '99999999999999999999G'] as $wrong) {
            self::assertThrows(ValueError::class, 'weir.local_size must be', static fn() => $total($wrong));
        }
    }
}
