<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use Error;
use Fiber;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\CombinedLimit;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\WeirTestCase;

/** What PHP's engine can do in the middle of a call: switch Fibers, call Weir again, and end the request. */
final class EngineTest extends WeirTestCase
{
    public function testAClockMaySuspendAnyNumberOfFibers(): void
    {
        $limiter = new SlidingWindowLimiter(new Store('memory://', clock: static fn() => Fiber::suspend()), 150, 60);
        $fibers = array_map(static fn() => new Fiber(static fn() => $limiter->allow('key')), range(1, 200));
        foreach ($fibers as $fiber) {
            $fiber->start();
        }
        // Those that are dropped while suspended charge nothing.
        array_splice($fibers, 160);
        foreach ($fibers as $fiber) {
            $fiber->resume(self::EPOCH);
        }
        self::assertSame(
            [...array_fill(0, 150, true), ...array_fill(0, 10, false)],
            array_map(static fn(Fiber $fiber) => $fiber->getReturn(), $fibers),
        );
    }

    #[TestWith(['limiter'])]
    #[TestWith(['combined limit'])]
    #[TestWith(['fiber'])]
    public function testAClockThatCallsItselfThroughSomethingNewThrows(string $through): void
    {
        $clock = static function () use (&$clock, $through): float {
            $limiter = new FixedWindowLimiter(new Store('memory://', clock: $clock), 1, 60);
            match ($through) {
                'limiter' => $limiter->allow('key'),
                'combined limit' => (new CombinedLimit())->add($limiter, 'key')->attempt(),
                'fiber' => (new Fiber($limiter->allow(...)))->start('key'),
            };

            return self::EPOCH;
        };
        self::assertThrows(Error::class, 'keeps calling', $clock);
        self::assertThrows(Error::class, 'keeps calling', static fn() => (new Fiber($clock))->start());
    }

    public function testAClockMayUseAnotherLimiter(): void
    {
        $inner = new FixedWindowLimiter($this->store('memory'), 100, 60);
        $outer = new FixedWindowLimiter(
            new Store('memory://', clock: static fn() => $inner->attempt('key')->used()),
            5,
            60,
        );
        self::assertSame([59.0, 58.0], [$outer->attempt('key')->resetAfter, $outer->attempt('key')->resetAfter]);
    }

    /** A value that a fatal error skipped would keep its store, and so the store's memory, in the worker for good. */
    #[TestWith(['the time limit', 'Maximum execution time'])]
    #[TestWith(['a signal handler', 'Allowed memory size'])]
    #[TestWith(['the clock', 'Allowed memory size'])]
    public function testAFatalErrorInAWaitLeavesNothingInTheWorker(string $cause, string $message): void
    {
        file_put_contents($script = Scratch::folder() . '/index.php', <<<'PHP'
            <?php
            ini_set('display_errors', '1');
            ini_set('memory_limit', '32M');
            $exhaust = fn () => str_repeat('x', 1 << 30);
            if (!isset($_GET['cause'])) {
                exit(json_encode([getmypid(), 4096 * (int) file_get_contents('/proc/self/statm')]));
            }
            // A thread-safe PHP's timer goes by the wall clock, and it ignores that signal from anybody else.
            $isTimerReal = PHP_ZTS && $_GET['cause'] === 'the time limit';
            set_time_limit($isTimerReal ? 1 : 60);
            pcntl_async_signals(true);
            pcntl_signal(SIGUSR1, $exhaust);
            $calls = 0;
            $clock = function () use (&$calls, $exhaust, $isTimerReal) {
                if (++$calls === 2 && $_GET['cause'] !== 'the clock' && !$isTimerReal) {
                    // Sleeping takes no processor time, so the timer's own signal is sent in its place.
                    $signal = $_GET['cause'] === 'the time limit' ? 'PROF' : 'USR1';
                    exec("(sleep 0.05; kill -s {$signal} " . getmypid() . ') >/dev/null 2>&1 &');
                }
                return $calls === 3 ? $exhaust() : 0;
            };
            // A counter's wait tries again, and so reads the clock again.
            [$class, $window] = $_GET['cause'] === 'the clock' ? ['SlidingWindowCounter', 0.01] : ['SlidingWindow', 20];
            $limiter = new ("Weir\\{$class}Limiter")(new Weir\Store('memory://', clock: $clock), 1, $window);
            $limiter->allow('key');
            $limiter->wait('key', 25);
            PHP);
        [$site] = Site::onBuiltInServers($script, [], 1);

        [$worker, $before] = json_decode(Http::send($site->url())->body);
        self::assertStringContainsString($message, Http::send($site->url('/?cause=' . urlencode($cause)))->body);
        [$same, $after] = json_decode(Http::send($site->url())->body);
        self::assertSame($worker, $same);
        self::assertLessThan(16 << 20, $after - $before);
    }

    public function testACombinedLimitSharesItsKeysWithPhp(): void
    {
        $limiter = new FixedWindowLimiter(new Store('memory://'), 1, 60);
        $key = str_repeat('k', 20 << 20);

        $before = self::residentBytes();
        $limits = array_map(static fn() => (new CombinedLimit())->add($limiter, $key), range(1, 20));
        self::assertLessThan(10 << 20, self::residentBytes() - $before);

        $key[0] = 'K';
        self::assertSame([true, false], [$limits[0]->attempt()->allowed, $limits[1]->attempt()->allowed]);
        self::assertTrue($limiter->allow($key), 'the limits kept the key as it was');
    }
}
