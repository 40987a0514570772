<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Support\Facades\RateLimiter;
use PDO;
use Weir\Laravel\Jobs\RateLimited;
use Weir\Laravel\Limit;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;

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
        \Weir\Tests\Support\Scratch::waitUntil('forty jobs', static fn() => count($calls()) === 40, 60);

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
