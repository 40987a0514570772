<?php

declare(strict_types=1);

namespace Weir\Tests\Manual;

use App\User;
use Illuminate\Support\Carbon;
use Illuminate\Support\Facades\DB;
use Weir\Laravel\Facades\Weir;
use Weir\Store;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;

/** The guide's recipes for quotas and for operating do what their text says. */
final class QuotaGuideTest extends LaravelTestCase
{
    public function testAFirstPaymentInMidMonthGivesOneQuota(): void
    {
        $user = $this->sellAQuota();
        self::assertSame([200 => 60, 429 => 1], array_count_values($this->statuses('/search', 61)));
        $this->get('/search')->assertHeader('X-RateLimit-Resource', 'rate');
        $this->travel(1)->minutes();
        self::assertSame([200 => 40, 429 => 1], array_count_values($this->statuses('/search', 41)));
        $this->get('/search')->assertHeader('X-RateLimit-Resource', 'quota');

        $this->travelTo(Carbon::parse('2027-03-20 12:00 UTC'));
        $user->update(['first_paid_at' => now()]);
        $this->get('/usage')->assertJsonPath('1.remaining', 10_000);
        Weir::charge('api', 10_000, $user, only: 'quota');
        foreach (['04-01 00:00:00' => 429, '04-20 11:59:59' => 429, '04-20 12:00:00' => 200] as $time => $status) {
            $this->travelTo(Carbon::parse("2027-{$time} UTC"));
            $this->get('/search')->assertStatus($status);
        }
    }

    public function testANoticeAGrantAndAnErasure(): void
    {
        $user = $this->sellAQuota();
        $imports = 'use App\User, Weir\Laravel\Facades\Weir, stdClass as QuotaNearlyUsed;';
        $notified = new class($user->getAttributes()) extends \Illuminate\Foundation\Auth\User {
            public int $notices = 0;
            protected $guarded = [];

            public function notify(): void
            {
                $this->notices++;
            }
        };
        $run = static fn(string $recipe, object $user) => require Manual::script($recipe, $imports);

        foreach ([[79, 0], [1, 1], [20, 1]] as [$calls, $notices]) {
            Weir::charge('api', $calls, $user, only: 'quota');
            $run('docs/guide/recipes.md#sell-a-monthly-quota php 2', $notified);
            self::assertSame($notices, $notified->notices);
        }

        $this->get('/search')->assertStatus(429);
        $run('docs/guide/recipes.md#sell-a-monthly-quota php 3', $user);
        $this->get('/usage')->assertJsonPath('1.remaining', 500);
        $this->travelTo(Carbon::parse('2027-04-01 00:00 UTC'));
        $this->get('/usage')->assertJsonPath('1.remaining', 100);

        Weir::charge('api', 100, $user);
        $this->get('/search')->assertStatus(429);
        self::assertCount(2, app(Store::class)->denied());
        $run('docs/guide/recipes.md#sell-a-monthly-quota php 4', $user);
        self::assertSame([[], []], [app(Store::class)->denied(), app(Store::class)->top()]);
        $this->get('/usage')->assertJsonPath('1.used', 0);
    }

    public function testAQuotaInPlainPhp(): void
    {
        $host = new Host('2M');
        $call = static fn(string $firstPaid) => self::runOn($host, Manual::script(
            'docs/guide/recipes.md#keep-a-quota-in-plain-php php',
            "\$customerId = 7; \$firstPaid = {$firstPaid};",
        ));
        $paid = Carbon::createFromTimestampUTC(time() - 60);

        self::assertStringStartsWith('You have used 1 of 100 calls. They renew on 1 ', $call('null'));
        foreach ([1, 2] as $used) {
            self::assertSame(
                "You have used {$used} of 10000 calls. They renew on {$paid
     ->copy()
     ->addMonthNoOverflow()
     ->format('j F')}",
                $call("new DateTimeImmutable('@{$paid->timestamp}')"),
            );
        }
    }

    public function testAScriptWaitsForItsTurn(): void
    {
        $script = Manual::script(
            'docs/guide/recipes.md#keep-a-script-under-a-vendors-cap php',
            '$start = microtime(true); for ($call = 0; $call < 6; $call++) {',
            '} echo microtime(true) - $start >= 0.99 ? " Waited." : " Too fast.";',
        );

        self::assertSame(str_repeat('Call the vendor here.', 6) . ' Waited.', self::runOn(new Host('2M'), $script));
    }

    public function testTheGuidesAndTheExamplesRoutesShowTheApplicationsOwnStore(): void
    {
        $redis = new Redis();
        $app = new LaravelApp([
            'WEIR_CONNECTION' => 'limits',
            'MONITORING_TOKEN' => 'watch',
            'WEIR_TIMEOUT_SECONDS' => '10',
        ]);
        $app->boot("config(['database.redis.limits' => ['host' => '127.0.0.1', 'port' => {$redis->port}]]);");
        $routes = Manual::script('docs/guide/production.md#metrics-and-a-health-check php');
        // As sessions in a Redis that is down would, this group fails every request.
        $app->boot("Route::middlewareGroup('web', ['broken']); Route::middleware('web')->group('{$routes}');");
        $get = static fn(string $path, string $token = 'watch') => Http::send($app->url($path, 1), [
            "Authorization: Bearer {$token}",
        ]);
        $health = static fn() => [$get('/api/health/weir')->status, $get('/health')->status];

        self::assertSame([200, 200], $health());
        $get('/api/reports', 'free-token');
        foreach ([$get('/api/metrics'), $get('/metrics')] as $metrics) {
            self::assertStringStartsWith('text/plain; version=0.0.4', $metrics->headers['content-type']);
            self::assertStringContainsString('{limit="plan/rows",outcome="admitted"} 1', $metrics->body);
        }
        foreach (['/metrics', '/health', '/api/metrics', '/api/health/weir'] as $path) {
            self::assertSame([401, 401], [$get($path, '')->status, $get($path, 'guess')->status], $path);
        }
        self::assertStringStartsWith("Store: redis://127.0.0.1:{$redis->port}/", $get('/api/health/weir')->body);
        $redis->kill();
        self::assertSame([503, 503], $health());
    }

    private function sellAQuota(): User
    {
        require Manual::script('docs/guide/recipes.md#sell-a-monthly-quota php');
        // Never committed, as other tests share the database.
        DB::beginTransaction();
        $this->beforeApplicationDestroyed(static fn() => DB::rollBack());
        DB::statement('alter table users add extra_calls integer default 0');
        $this->travelTo(Carbon::parse('2027-03-10 00:00 UTC'));
        $this->actingAs($user = User::find(1));

        return $user;
    }

    private static function runOn(Host $host, string $script): string
    {
        return Process::run([PHP_BINARY, ...$host->options(), $script]);
    }
}
