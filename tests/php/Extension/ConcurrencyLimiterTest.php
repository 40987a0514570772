<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Random\Engine\Mt19937;
use Random\Randomizer;
use ValueError;
use Weir\ConcurrencyLimiter;
use Weir\Decision;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\WeirTestCase;

final class ConcurrencyLimiterTest extends WeirTestCase
{
    #[DataProvider('stores')]
    public function testSlotsAreHeldUntilTheyAreReleased(string $kind): void
    {
        $limiter = new ConcurrencyLimiter($this->store($kind), 3, 300);
        [$one, $two] = [$limiter->attempt('key'), $limiter->attempt('key', 2)];
        self::assertSame([2, 0], [$one->remaining, $two->remaining]);
        $denied = $limiter->attempt('key');
        self::assertFalse($denied->allowed);
        self::assertBetween(0.000_001, 1, $denied->retryAfter);
        self::assertNull($limiter->attempt('key', 4)->retryAfter);

        $denied->release();
        $limiter->peek('key', 0)->release();
        self::assertSame([3, false], [self::used($limiter), $denied->extend()]);
        $two->release();
        self::assertSame(1, self::used($limiter));
        $one->refund();
        self::assertSame(0, self::used($limiter));
    }

    #[DataProvider('stores')]
    public function testDroppingTheDecisionFreesNothing(string $kind): void
    {
        $limiter = new ConcurrencyLimiter($this->store($kind), 2, 300);
        $limiter->attempt('key');
        $limiter->allow('key');
        gc_collect_cycles();
        self::assertFalse($limiter->allow('key'));
    }

    #[DataProvider('stores')]
    public function testEachHoldEndsInItsOwnTimeUnlessItIsExtended(string $kind): void
    {
        $limiter = new ConcurrencyLimiter($this->store($kind), 7, 10);
        [$extended, $lapsed] = [$limiter->attempt('key', 2), $limiter->attempt('key', 4)];
        $this->now = 9;
        self::assertTrue($extended->extend());
        $this->now = 9.5;
        $last = $limiter->attempt('key', 1);
        $used = [];
        foreach ([9.999, 10, 18.999, 19] as $this->now) {
            $used[] = self::used($limiter);
        }
        self::assertSame([7, 3, 3, 1], $used);
        self::assertSame([false, false, true, 1], [
            $lapsed->extend(),
            $extended->extend(),
            $last->extend(),
            self::used($limiter),
        ]);
    }

    /** Shared memory keeps a key's holds in the order of their admission, as docs/reference/php.md warns. */
    #[DataProvider('stores')]
    public function testAChangedHoldEndsNoEarlierOneSooner(string $kind): void
    {
        $store = $this->store($kind);
        [$long, $brief] = [
            new ConcurrencyLimiter($store, 7, 100, 'jobs'),
            new ConcurrencyLimiter($store, 7, 10, 'jobs'),
        ];
        $long->allow('key', 1);
        $brief->allow('key', 4);
        $brief->attempt('key', 2)->release();
        $used = [];
        foreach ([9.999, 10, 99.999, 100] as $this->now) {
            $used[] = self::used($brief);
        }
        self::assertSame($kind === 'redis' ? [5, 1, 1, 0] : [5, 5, 5, 0], $used);
    }

    #[DataProvider('stores')]
    public function testReleasingTwiceLateOrAfterAResetFreesNobodyElse(string $kind): void
    {
        $limiter = new ConcurrencyLimiter($this->store($kind), 1, 10);
        foreach ([
            'twice' => static fn(Decision $held) => $held->release(),
            'late' => fn() => $this->now += 10,
            'reset' => static fn() => $limiter->reset('reset'),
        ] as $key => $lose) {
            $lose($lost = $limiter->attempt($key));
            $next = $limiter->attempt($key);
            self::assertSame([true, false], [$next->allowed, $lost->extend()], $key);
            $lost->release();
            $lost->refund();
            self::assertSame([1, true], [self::used($limiter, $key), $next->extend()], $key);
            $next->release();
        }
    }

    #[DataProvider('stores')]
    public function testManyHoldersComeAndGoInAnyOrder(string $kind): void
    {
        $limiter = new ConcurrencyLimiter($this->store($kind), 300, 300);
        $held = array_map(static fn() => $limiter->attempt('key'), range(1, 300));
        self::assertFalse($limiter->allow('key'));
        $used = [];
        foreach ((new Randomizer(new Mt19937(3)))->shuffleArray($held) as $decision) {
            $decision->release();
            $used[] = self::used($limiter);
        }
        self::assertSame(range(299, 0), $used);
    }

    #[DataProvider('stores')]
    public function testInACombinationItIsAllOrNothingAndReleaseLeavesTheOtherPartsCharged(string $kind): void
    {
        $store = $this->store($kind);
        $limiters = [
            new ConcurrencyLimiter($store, 1, 60),
            new SlidingWindowLimiter($store, 2, 60),
            new ConcurrencyLimiter($store, 5, 60),
        ];
        $attempt = static fn() => self::combine(...$limiters)->attempt();
        $used = static fn() => array_map(self::used(...), $limiters);

        $first = $attempt();
        self::assertSame([false, [1, 1, 1], true], [$attempt()->allowed, $used(), $first->extend()]);
        $first->parts()[2]->release();
        self::assertSame([1, 1, 0], $used());
        $first->release();
        self::assertSame([0, 1, 0], $used());
        $attempt()->refund();
        self::assertSame([0, 1, 0], $used());
        $attempt()->release();
        self::assertSame([false, [0, 2, 0]], [$attempt()->allowed, $used()]);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testRacingWorkersNeverHoldMoreThanTheLimit(string $kind): void
    {
        $limiter = new ConcurrencyLimiter(self::liveStore($kind), 3, 60);
        $spans = array_merge(...Fork::race(8, static function () use ($limiter): array {
            for ($spans = []; count($spans) < 15; usleep(200)) {
                if (($decision = $limiter->attempt('key'))->allowed) {
                    $start = hrtime(true);
                    usleep(2000);
                    $spans[] = [$start, hrtime(true)];
                    $decision->release();
                }
            }

            return $spans;
        }));
        $atOnce = static fn(array $at) => count(array_filter(
            $spans,
            static fn($span) => $span[0] <= $at[0] && $at[0] < $span[1],
        ));
        self::assertSame([3, 0], [max(array_map($atOnce, $spans)), self::used($limiter)]);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testAWaitSoonGetsASlotThatAnotherHostFrees(string $kind): void
    {
        ['url' => $url, 'prefix' => $prefix] = ($store = self::liveStore($kind, denialCacheSeconds: 600))->describe();
        $host = new Host('1M');
        $here = new ConcurrencyLimiter($store, 1, 60);
        $there = new ConcurrencyLimiter(
            $kind === 'redis' ? $host->store($url, $prefix, timeoutSeconds: 10) : $store,
            1,
            60,
        );
        $lags = [];
        // The best of a few, since the machine may be busy.
        for ($key = 0; $key < 5 && min([1, ...$lags]) > 0.05; $key++) {
            $held = $there->attempt($key);
            $waiter = new Fork(static fn() => $here->wait($key, 0.9)->allowed ? microtime(true) : 0);
            usleep(230_000);
            $freed = microtime(true);
            $held->release();
            $lags[] = $waiter->result() - $freed;
        }
        self::assertBetween(0, 0.05, min($lags));

        $held = $there->attempt('key');
        self::assertSame([0, false], [self::admitted($here, 2), $here->wait('key', 0.03)->allowed]);
        $held->release();
        self::assertTrue(($held = $here->attempt('key'))->allowed, 'no denial was cached');
        $held->release();
    }

    public static function endings(): iterable
    {
        $endings = [
            'its last line' => '',
            'exit' => 'exit(3);',
            'an exception' => 'throw new Exception();',
            'running out of memory' => 'ini_set("memory_limit", "8M"); for ($a = []; ; $a = [$a, str_repeat("x", 999)]);',
            'a fatal error in a shutdown function' => 'register_shutdown_function(fn () => eval("class stdClass {}"));',
            'a slot taken in a shutdown function' => 'register_shutdown_function(fn () => $limiter->allow("key"));',
            'a slot taken in a destructor' => '$last = new class($limiter) { function __construct(public $l) {} function __destruct() { $this->l->allow("key"); } };',
            'having dropped its store' => 'unset($limiter, $held); gc_collect_cycles();',
        ];
        foreach (self::product(['local', 'redis'], array_keys($endings)) as $case => [$kind, $ending]) {
            yield $case => [$kind, $endings[$ending]];
        }
    }

    #[DataProvider('endings')]
    public function testAScriptsSlotsAreFreedHoweverItEnds(string $kind, string $ending): void
    {
        $limiter = new ConcurrencyLimiter($store = self::liveStore($kind), 10, 300);
        $mine = $limiter->attempt('key');
        $script = self::script(
            $store,
            '$held = $limiter->attempt("key", 2); $limiter->allow("key", 3); echo "<", $limiter->peek("key")->used(), ">";'
            . $ending,
        );
        self::assertContains($script->wait(), [0, 3, 255]);
        self::assertStringContainsString('<6>', $script->output());
        self::assertSame(1, self::used($limiter));
        $mine->release();
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testASlotThatIsTakenAsTheSessionIsWrittenIsFreed(string $kind): void
    {
        $script = self::script($store = self::liveStore($kind), <<<'PHP'
            $yes = fn () => true;
            $write = fn () => $limiter->allow('key') && file_put_contents('php://stdout', '<taken>');
            @session_set_save_handler($yes, $yes, fn () => '', $write, $yes, $yes);
            session_start();
            $_SESSION['name'] = 'ann';
            PHP);
        self::assertSame([0, '<taken>'], [$script->wait(), $script->output()]);
        self::assertSame(0, self::used(new ConcurrencyLimiter($store, 10, 300)));
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testAForkedChildFreesItsOwnSlotsAndNotItsParents(string $kind): void
    {
        $script = self::script(self::liveStore($kind), <<<'PHP'
            $held = $limiter->attempt('key');
            foreach ([fn () => null, $held->release(...), $held->refund(...), fn () => $limiter->allow('key', 4)] as $work) {
                if (pcntl_fork() === 0) {
                    $work();
                    exit;
                }
                pcntl_wait($status);
                echo $limiter->peek('key')->used();
            }
            $held->release();
            echo $limiter->peek('key')->used();
            PHP);
        self::assertSame([0, '11110'], [$script->wait(), $script->output()]);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testAKilledHolderKeepsItsSlotUntilTheHoldEnds(string $kind): void
    {
        $limiter = new ConcurrencyLimiter($this->store($kind), 1, 300);
        self::assertTrue((new Fork(static fn() => $limiter->allow('key')))->result());
        $this->now = 299;
        self::assertFalse($limiter->peek('key')->allowed);
        $this->now = 300;
        self::assertTrue($limiter->peek('key')->allowed);
    }

    public function testAWorkerThatNeverEndsKeepsNothingOfHoldsThatAreOver(): void
    {
        $limiter = new ConcurrencyLimiter(self::liveStore('local'), 100_000, 0.001);
        $work = static function () use ($limiter): void {
            for ($call = 0; $call < 50_000; $call++) {
                $limiter->attempt('released')->release();
                $limiter->allow('left to lapse');
            }
        };
        $work();
        $before = self::residentBytes();
        $work();
        self::assertLessThan(1 << 20, self::residentBytes() - $before);
    }

    public function testBadInputIsNamed(): void
    {
        $store = $this->store('memory');
        foreach ([0, -1, NAN, INF, self::TEN_YEARS + 1] as $hold) {
            self::assertThrows(
                ValueError::class,
                '$holdSeconds',
                static fn() => new ConcurrencyLimiter($store, 1, $hold),
            );
        }
        foreach ([-1, 100_001] as $limit) {
            self::assertThrows(ValueError::class, '$limit', static fn() => new ConcurrencyLimiter($store, $limit, 1));
        }
        $none = new ConcurrencyLimiter($store, 0, 1);
        self::assertThrows(ValueError::class, '$cost', static fn() => $none->allow('key', -1));
        self::assertSame([true, false], [$none->allow('key', 0), $none->allow('key')]);
    }

    private static function script(Store $store, string $code): Process
    {
        ['url' => $url, 'prefix' => $prefix] = $store->describe();

        return Process::php(
            "\$limiter = new Weir\\ConcurrencyLimiter(new Weir\\Store('{$url}', '{$prefix}', timeoutSeconds: 10), 10, 300); {$code}",
        );
    }
}
