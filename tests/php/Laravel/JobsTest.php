<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Closure;
use Illuminate\Queue\Events\JobProcessed;
use Illuminate\Queue\Jobs\SyncJob;
use Illuminate\Queue\WorkerOptions;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\Queue;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Sleep;
use PDO;
use PHPUnit\Framework\Attributes\TestWith;
use RuntimeException;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Jobs\RateLimited;
use Weir\Laravel\Limit;
use Weir\Store;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

final class JobsTest extends LaravelTestCase
{
    private static function job(): object
    {
        return new class {
            public ?int $releasedFor = null;

            public function release(int $seconds): void
            {
                $this->releasedFor = $seconds;
            }
        };
    }

    public function testAJobThatCannotWaitIsReleasedForJustAsLongAsNeeded(): void
    {
        RateLimiter::for('vendor', static fn() => Limit::perMinute(1));
        $middleware = unserialize(serialize(new RateLimited('vendor')));
        self::assertSame('ran', $middleware->handle($job = self::job(), static fn() => 'ran'));
        $this->travel(20_500)->milliseconds();
        self::assertSame([null, 40], [$middleware->handle($job, static fn() => 'ran'), $job->releasedFor]);
    }

    public function testADeniedJobIsDroppedOrReleasedAsTold(): void
    {
        RateLimiter::for('vendor', static fn() => Limit::perMinute(0));
        $handle = static fn(RateLimited $middleware) => [
            unserialize(serialize($middleware))->handle($job = self::job(), static fn() => 'ran'),
            $job->releasedFor,
        ];
        self::assertSame([false, null], $handle((new RateLimited('vendor'))->dontRelease()));
        self::assertSame([null, 45], $handle((new RateLimited('vendor'))->releaseAfter(45)));
        self::assertSame([null, 60], $handle((new RateLimited('vendor'))->releaseAfter(0)));

        ini_set('error_log', Scratch::folder() . '/error.log');
        $redis = new Redis();
        $redis->kill();
        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => 'deny']);
        RateLimiter::for('vendor', static fn() => Limit::perMinute(9));
        self::assertSame([null, 1], $handle((new RateLimited('vendor'))->dontRelease()), 'an outage drops no job');
    }

    public function testAJobThatTheFirstReleaseQueuedStillRuns(): void
    {
        RateLimiter::for('vendor', static fn() => Limit::perMinute(0));
        $class = RateLimited::class;
        $queued = unserialize(
            "O:29:\"{$class}\":2:{s:38:\"\0{$class}\0limiter\";s:6:\"vendor\";s:42:\"\0{$class}\0waitSeconds\";d:2;}",
        );
        $queued->handle($job = self::job(), static fn() => 'ran');
        self::assertSame(60, $job->releasedFor);
    }

    #[TestWith([true])]
    #[TestWith([false])]
    public function testAJobDoesNotSleepWhileTimeIsFaked(bool $isFrozen): void
    {
        if (!$isFrozen) {
            $this->travelBack();
            Sleep::fake();
        }
        RateLimiter::for('vendor', static fn() => Limit::perSecond(1, 20));
        $run = static fn(object $job) => (new RateLimited('vendor', waitSeconds: 30))->handle(
            $job,
            static fn() => 'ran',
        );
        $start = microtime(true);
        self::assertSame(['ran', null], [$run(self::job()), $run($job = self::job())]);
        Sleep::fake(false);
        self::assertEqualsWithDelta(20, $job->releasedFor, 5);
        self::assertLessThan(15, microtime(true) - $start);
    }

    public function testAVendorsRetryAfterHoldsEveryJob(): void
    {
        RateLimiter::for('vendor', static fn() => Limit::perSecond(5));
        $middleware = new RateLimited('vendor');
        $middleware->handle(self::job(), static fn($job) => Weir::block('vendor', 120, $job));
        $middleware->handle($job = self::job(), static fn() => 'ran');
        self::assertSame(120, $job->releasedFor);
    }

    public function testAJobWaitsForASlotOnlyIfItIsToldTo(): void
    {
        $this->travelBack();
        // By this clock a slot is taken when a job first asks, and has run out once it has asked a few times.
        $ran = function (RateLimited $middleware): bool {
            $times = array_fill(0, 6, 1000.0);
            $this->app->instance(Store::class, new Store('memory://', clock: static function () use (&$times): float {
                return array_shift($times) ?? 1001.0;
            }));
            self::assertTrue(Weir::attempt('slot')->allowed);

            return $middleware->handle(self::job(), static fn() => true) === true;
        };
        RateLimiter::for('slot', static fn() => Limit::concurrent(1, holdSeconds: 0.5));
        self::assertSame([false, true], [
            $ran(new RateLimited('slot')),
            $ran(new RateLimited('slot', waitSeconds: 30)),
        ]);
    }

    public function testAJobsSlotAndDecisionEndWithIt(): void
    {
        RateLimiter::for('slot', static fn() => Limit::concurrent(1));
        RateLimiter::for('ai', static fn() => Limit::perMinute(1000)->named('tokens')->cost(100));
        $run = static fn(object $job, Closure $work) => (new RateLimited(
            'ai',
        ))->handle($job, static fn() => (new RateLimited('slot'))->handle($job, $work));

        $run(self::job(), static function () use ($run): void {
            $run($second = self::job(), static fn() => self::fail('two ran at once'));
            self::assertSame([1, 900], [$second->releasedFor, Weir::decision('tokens')->remaining]);
            Weir::settle('tokens', 7);
        });
        self::assertSame([null, 107], [Weir::decision(), Weir::peek('ai')->used()]);
        $this->assertThrows(
            static fn() => $run(self::job(), static fn() => throw new RuntimeException('failed')),
            RuntimeException::class,
            'failed',
        );
        self::assertSame('ran', $run(self::job(), static fn() => 'ran'));
    }

    public function testAJobWithoutTheMiddlewareHasItsOwnDecisionsAndSlots(): void
    {
        RateLimiter::for('ai', static fn(int $user) => [
            Limit::perMonth(1000)->by($user)->named('tokens')->cost(100),
            Limit::concurrent(1),
        ]);
        $seen = [];
        $this->app->instance('chat', new class($seen) {
            public function __construct(
                public array &$seen,
            ) {}

            public function fire(object $job, int $user): void
            {
                $this->seen[] = [Weir::decision(), Weir::attempt('ai', $user)->allowed];
                match ($user) {
                    1 => null,
                    2 => throw new RuntimeException(),
                    default => Weir::settle('tokens', 7),
                };
            }
        });
        $work = fn(int $user) => $this->app['queue.worker']->process(
            'sync',
            new SyncJob($this->app, json_encode(['job' => 'chat', 'data' => $user]), 'sync', 'default'),
            new WorkerOptions(maxTries: 0),
        );
        $work(1);
        $this->assertThrows(static fn() => $work(2), RuntimeException::class);
        $work(3);
        self::assertSame(array_fill(0, 3, [null, true]), $seen);
        self::assertSame(
            [100, 100, 7],
            array_map(static fn($user) => Weir::peek('ai', $user, 'tokens')->used(), [1, 2, 3]),
        );

        Event::fake([JobProcessed::class]);
        config(['queue.connections.sync' => ['driver' => 'sync']]);
        Queue::connection('sync')->push('chat', 4);
        self::assertSame(
            [59],
            $this->get($this->route('weir:60,1', static fn() => [Weir::decision()->remaining]))->json(),
        );
    }

    public function testAJobThatWaitedItsTurnIsChargedAndSettledInEveryState(): void
    {
        $this->travelBack();
        $window = 1.0;
        RateLimiter::for('vendor', static function () use (&$window) {
            return Limit::perSecond(10, $window)->named('tokens')->cost(10);
        });
        $middleware = new RateLimited('vendor');
        $middleware->handle(self::job(), static fn() => null);
        $middleware->handle(self::job(), static fn() => Weir::settle('tokens', 4));
        self::assertSame(4, Weir::peek('vendor')->used());
        $window = 60;
        self::assertSame(4, Weir::peek('vendor')->used());
    }

    public function testAJobThatWaitedItsTurnRefundsEveryState(): void
    {
        $this->travelBack();
        RateLimiter::for('vendor', static fn() => Limit::perSecond(1, 0.5));
        $middleware = new RateLimited('vendor', waitSeconds: 30);
        $middleware->handle(self::job(), static fn() => null);
        $middleware->handle(self::job(), static fn() => Weir::decision()->refund());
        self::assertTrue(Weir::peek('vendor')->allowed);
    }

    public function testAJobThatIsEndedForItsTimeoutFreesItsSlot(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url(), 'WEIR_TIMEOUT_SECONDS' => '5']);
        $app->write('app/Slow.php', '<?php namespace App;
            class Slow implements \Illuminate\Contracts\Queue\ShouldQueue {
                use \Illuminate\Queue\InteractsWithQueue;
                function middleware() { return [new \Weir\Laravel\Jobs\RateLimited("one")]; }
                function handle() {
                    \Illuminate\Support\Facades\Artisan::call("weir:inspect one --ip=::1");
                    echo \Illuminate\Support\Facades\Artisan::output();
                    pcntl_alarm(1);
                    sleep(60);
                }
            }');
        $app->boot(
            '
            config([
                "queue.default" => "jobs",
                "queue.failed.driver" => "null",
                "queue.connections.jobs" => ["driver" => "database", "table" => "jobs", "queue" => "default"],
            ]);
            Illuminate\Support\Facades\RateLimiter::for("one", fn () => \Weir\Laravel\Limit::concurrent(1));
            Illuminate\Support\Facades\Artisan::command("push", fn () => app("queue")->push(new App\Slow()) * 0);',
        );
        (new PDO("sqlite:{$app->folder}/database/database.sqlite"))->exec(
            'create table jobs (id integer primary key, queue, payload, attempts int, reserved_at int, available_at int, created_at int)',
        );
        $app->mustRun('push');
        [$status, $output] = $app->artisan('queue:work', '--stop-when-empty');
        self::assertNotSame(0, $status);
        self::assertMatchesRegularExpression('/1 of 1 used; must wait for a slot, at most [45] min/', $output);
        self::assertStringContainsString('0 of 1 used', $app->mustRun('weir:inspect', 'one', '--ip=::1'));
    }

    public function testACostlyJobIsNotStarvedByCheapOnes(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url(), 'WEIR_TIMEOUT_SECONDS' => '5']);
        $app->boot('
            Illuminate\Support\Facades\RateLimiter::for("vendor", fn ($job) => \Weir\Laravel\Limit::perSecond(4, 0.4)->cost($job->cost));
            Illuminate\Support\Facades\Artisan::command("work {cost} {jobs}", function ($cost, $jobs) {
                $job = new class((int) $cost) { function __construct(public int $cost) {} function release() { echo "released "; } };
                for (; $jobs > 0; $jobs--, usleep(30_000)) {
                    (new \Weir\Laravel\Jobs\RateLimited("vendor", 3))->handle($job, fn () => print("ran "));
                }
            });');
        $cheap = array_map(static fn() => $app->start('work', '1', '200'), range(1, 3));
        Scratch::waitUntil(
            'the cheap jobs',
            static fn() => (
                array_filter($cheap, static fn($worker) => substr_count($worker->output(), 'ran') < 2) === []
            ),
            30,
        );
        self::assertSame('ran ran ran ', $app->mustRun('work', '4', '3'));
    }

    public function testAMisspeltLimiterThrows(): void
    {
        $this->expectExceptionMessage('[vendr]');
        (new RateLimited('vendr'))->handle(self::job(), static fn() => 'ran');
    }

    public function testFourWorkersHoldFortyJobsToFiveASecond(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url()]);
        $app->write('app/CallVendor.php', '<?php namespace App;
            class CallVendor implements \Illuminate\Contracts\Queue\ShouldQueue {
                use \Illuminate\Queue\InteractsWithQueue;
                function middleware() { return [new \Weir\Laravel\Jobs\RateLimited("vendor")]; }
                function retryUntil() { return now()->addMinutes(5); }
                function handle() { file_put_contents(base_path("calls"), microtime(true) . "\n", FILE_APPEND); }
            }');
        // SQLite cannot serve one queue to several workers, so each has a database of its own.
        $app->boot('
            config([
                "database.connections.jobs" => ["driver" => "sqlite", "database" => base_path("jobs" . env("WORKER"))],
                "queue.default" => "jobs",
                "queue.failed.driver" => "null",
                "queue.connections.jobs" => ["driver" => "database", "connection" => "jobs", "table" => "jobs", "queue" => "default"],
            ]);
            Illuminate\Support\Facades\RateLimiter::for("vendor", fn () => \Weir\Laravel\Limit::perSecond(5));
            Illuminate\Support\Facades\Artisan::command("push", function () {
                app("queue")->bulk(array_fill(0, 10, new App\CallVendor()));
            });');
        foreach (range(1, 4) as $worker) {
            $app->environment['WORKER'] = "{$worker}";
            (new PDO("sqlite:{$app->folder}/jobs{$worker}"))->exec(
                'create table jobs (id integer primary key, queue, payload, attempts int, reserved_at int, available_at int, created_at int)',
            );
            $app->mustRun('push');
        }
        $workers = array_map(
            static function (int $worker) use ($app) {
                $app->environment['WORKER'] = "{$worker}";

                return $app->start('queue:work', '--sleep=0', '--max-time=60');
            },
            range(1, 4),
        );
        $calls = static fn() => (
            is_file("{$app->folder}/calls") ? array_map(floatval(...), file("{$app->folder}/calls")) : []
        );
        Scratch::waitUntil('forty jobs', static fn() => count($calls()) === 40, 60);

        $times = $calls();
        sort($times);
        foreach (range(5, 39) as $index) {
            // A job notes the time a little after it was admitted.
            self::assertGreaterThan(0.9, $times[$index] - $times[$index - 5]);
        }
        self::assertStringNotContainsString('FAIL', implode('', array_map(
            static fn($worker) => $worker->output(),
            $workers,
        )));
        self::assertLessThan(14, $times[39] - $times[0], 'no job slept longer than it had to');
    }
}
