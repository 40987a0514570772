<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\ConcurrencyLimiter;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Bound;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** Whatever happens to a segment, nobody gets a new limit. */
final class SegmentFaultsTest extends WeirTestCase
{
    protected function setUp(): void
    {
        $this->captureLog();
    }

    public function testAWorkerStoppedInsideTheLockFreesNoKeyAndHoldsUpOneCall(): void
    {
        $host = new Host('2M');
        $store = $host->store(timeoutSeconds: 0.1);
        $limiters = array_map(static fn($algorithm) => self::limiter(
            $algorithm,
            $store,
            10,
            self::TEN_YEARS,
        ), self::ALGORITHMS);
        foreach ($limiters as $limiter) {
            $limiter->allow('spent', 10);
            $limiter->allow('partly', 6);
            $limiter->block('blocked', 600);
        }
        $busy = self::combine(...array_map(
            static fn($name) => new FixedWindowLimiter($store, 10 ** 12, self::TEN_YEARS, "{$name}"),
            range(1, 32),
        ));
        $worker = new Fork(static function () use ($busy): never {
            while (true) {
                $busy->attempt();
            }
        });
        $admitted = static fn(string $key) => array_map(static fn($limiter) => self::admitted(
            $limiter,
            20,
            $key,
        ), $limiters);
        try {
            Scratch::waitUntil('a stop under the lock', static function () use ($worker, $limiters): bool {
                posix_kill($worker->id, SIGSTOP);
                pcntl_waitpid($worker->id, $status, WUNTRACED);

                return $limiters[0]->peek('key')->degraded || !posix_kill($worker->id, SIGCONT);
            });
            // To wait out the timeout each time, these would take 30 s.
            self::assertLessThan(3, self::secondsTaken(static fn() => self::assertSame(
                [array_fill(0, 5, 0), array_fill(0, 5, 0), array_fill(0, 5, 4)],
                array_map($admitted, ['spent', 'blocked', 'partly']),
            )));
        } finally {
            $worker->kill();
        }
        self::assertSame(array_fill(0, 5, 0), $admitted('partly'), 'what was admitted meanwhile still counts');
    }

    public function testAFileThatWasCutShortIsRefusedAndThePolicyAnswers(): void
    {
        $host = new Host('1M');
        (new Fork(static fn() => (new FixedWindowLimiter($host->store(), 1, 60))->allow('key')))->result();
        ftruncate(fopen($file = $host->store()->describe()['segment'], 'r+'), filesize($file) - 4096);

        $store = $host->store();
        $limiter = new SlidingWindowLimiter($store, 3, 60);
        self::assertSame(
            array_fill(0, 200, 3),
            array_map(static fn($key) => self::admitted($limiter, 5, $key), range(1, 200)),
        );
        self::assertStringContainsString('damaged', $store->describe()['segmentProblem']);
        self::assertSame(1, $this->logged($file));
        self::assertTrue($limiter->attempt('key')->degraded);
        self::assertThrows(
            StoreException::class,
            'damaged',
            static fn() => (new SlidingWindowLimiter($store, 3, 60, onFailure: OnFailure::Throw))->allow('key'),
        );
    }

    #[DataProvider('algorithms')]
    public function testNoScanMakesAnybodyUnlimited(string $algorithm): void
    {
        $host = new Host('256K');
        $store = $host->store(clock: fn() => self::EPOCH + $this->now);
        $limiter = self::limiter($algorithm, $store, 5, self::TEN_YEARS);
        $limiter->allow('known', 2);
        $admitted = array_fill_keys(['known', ...array_map(static fn($number) => "client {$number}", range(1, 50))], 0);
        $admitted['known'] = 2;
        // Scans of many times the segment's room, between the clients' calls.
        foreach (range(1, 4) as $round) {
            $this->now += 1;
            array_map(static fn($number) => $limiter->allow("{$round} {$number}"), range(1, 10_000));
            foreach ($admitted as $key => $before) {
                $admitted[$key] = $before + self::admitted($limiter, 3, $key);
            }
        }
        self::assertSame([5, 5], [$admitted['known'], max($admitted)]);
    }

    /** A small segment whose spill is at least as full as a million keys leave the default one. */
    private function crowded(): Store
    {
        $host = new Host('256K');
        $store = fn() => $host->store('memory://', clock: fn() => self::EPOCH + $this->now);
        [$trial, $scan] = [$store(), static fn(Store $store) => new FixedWindowLimiter($store, 5, self::TEN_YEARS)];
        for ($room = 0; $scan($trial)->allow($room);) {
            $room++;
        }
        array_map($scan($crowded = $store())->allow(...), range(1, (int) (0.8 * $room)));

        return $crowded;
    }

    public function testACrowdedSpillAdmitsSteadyClientsAndHoldsGreedyOnes(): void
    {
        $limiter = new SlidingWindowLimiter($this->crowded(), 100, 60);
        [$denied, $greedy] = [0, []];
        for ($call = 0; $this->now < 180; $call++, $this->now += 3 / 250) {
            $denied += (int) !$limiter->allow($call % 250);
            if ($limiter->allow($key = 'greedy ' . ($call % 30))) {
                $greedy[$key][] = array_fill(0, 2, Bound::micros($this->now));
            }
        }
        self::assertLessThan($call / 1000, $denied);
        foreach ($greedy as $admissions) {
            self::assertBetween(-2, 0, Bound::excess('sliding', 100, 60, $admissions));
        }
    }

    public function testABucketsDebtIsRepaidInTheSpillToo(): void
    {
        $store = (new Host('256K'))->store('memory://', clock: fn() => self::EPOCH + $this->now);
        $filler = new FixedWindowLimiter($store, 1, self::TEN_YEARS);
        array_map($filler->allow(...), range(1, intdiv($store->stats()['bytesTotal'], 128)));
        $limiter = self::limiter('bucket', $store, 100, 10);
        $limiter->attempt('key')->settle(10_000);
        $this->now = 900;
        self::assertBetween(90, 110, $limiter->attempt('key')->retryAfter);
        $this->now = 1010;
        self::assertSame([100, true], [self::admitted($limiter, 120), $limiter->attempt('key')->degraded]);
    }

    public function testACountThatHasEndedInTheSpillNeverComesBack(): void
    {
        $store = (new Host('256K'))->store('memory://', clock: fn() => self::EPOCH + $this->now);
        $filler = new FixedWindowLimiter($store, 1, self::TEN_YEARS);
        array_map($filler->allow(...), range(0, intdiv($store->stats()['bytesTotal'], 128)));
        $limiter = new SlidingWindowLimiter($store, 2, 60, lockoutSeconds: 60);
        $clients = array_map(static fn($client) => "idle {$client}", range(1, 100));
        self::assertSame(
            [2],
            array_unique(array_map(static fn($client) => self::admitted($limiter, 3, $client), $clients)),
        );
        // The clock of its words wraps around after 286 of these windows.
        for ($denied = 0, $this->now = 70; $this->now < (700 * 60); $this->now += 120) {
            self::assertTrue($limiter->attempt('steady')->degraded);
            $denied += count(array_filter($clients, static fn($client) => !$limiter->peek($client)->allowed));
        }
        self::assertSame(0, $denied);
    }

    public function testACrowdedSpillFreesEachSlotOnceAndOnlyItsOwn(): void
    {
        $limiter = new ConcurrencyLimiter($this->crowded(), 100, 60);
        foreach (range(1, 20) as $key) {
            // Very rarely, a key shares a count with one of the scan's.
            $shared = self::used($limiter, $key);
            for ($held = []; count($held) < 59; $this->now += 1) {
                $held[] = $limiter->attempt($key);
            }
            $late = array_splice($held, 0, 10);
            foreach (array_splice($held, 0, 39) as $released => $decision) {
                $decision->release();
                self::assertSame($shared + 58 - $released, self::used($limiter, $key));
            }
            $this->now += 20;
            array_map(static fn(Decision $decision) => $decision->release(), $late);
            self::assertGreaterThanOrEqual($shared + 10, self::used($limiter, $key));
        }
    }

    #[DataProvider('algorithms')]
    public function testAKeyDoesNotStartAfreshWhenThereIsRoomAgain(string $algorithm): void
    {
        $host = new Host('256K');
        $store = $host->store(clock: fn() => self::EPOCH + $this->now);
        $filler = new FixedWindowLimiter($store, 1, self::TEN_YEARS);
        $keys = range(1, intdiv($store->stats()['bytesTotal'], 128));
        array_map($filler->allow(...), $keys);
        $limiter = self::limiter($algorithm, $store, 5, 3600);
        self::assertSame([2, true], [self::admitted($limiter, 2), $limiter->attempt('key')->degraded]);

        array_map($filler->reset(...), $keys);
        self::assertSame(2, self::admitted($limiter, 9));
    }
}
