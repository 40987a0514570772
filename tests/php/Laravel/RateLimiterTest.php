<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use DateInterval;
use Illuminate\Cache\ArrayStore;
use Illuminate\Cache\RateLimiter as LaravelRateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\Repository;
use Illuminate\Queue\Middleware\RateLimited;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\TestWith;
use Random\Engine\Mt19937;
use Random\Randomizer;
use RuntimeException;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Laravel's own RateLimiter on Weir. */
final class RateLimiterTest extends LaravelTestCase
{
    private const ON = ['weir.replace_rate_limiter' => true];
    private const BOTH = ['weir.replace_throttle' => true] + self::ON;

    public function testEveryMethodAnswersAsLaravelsDoes(): void
    {
        $this->reboot(self::ON);
        [$weir, $laravel] = [RateLimiter::getFacadeRoot(), new LaravelRateLimiter(new Repository(new ArrayStore()))];
        self::assertNotSame($laravel::class, $weir::class);
        $random = new Randomizer(new Mt19937(12));
        $pick = static fn(array $choices) => $choices[$random->getInt(0, count($choices) - 1)];
        foreach (range(1, 4000) as $step) {
            // Laravel's array cache ends a window a moment late, so no step lands on the end of one.
            $this->travel($pick([0, 0, 0, 0, 7, 14]))->seconds();
            [$key, $most] = [$pick(['a', 'é', 'e', 7, '7']), $pick([0, 1, 3, '3', 2.5, 10, PHP_INT_MAX])];
            $window = $pick([10, 60, 30, new DateInterval('PT20S'), now()->addSeconds(45)]);
            $call = $pick([
                ['hit', $key],
                ['hit', $key, $window],
                ['increment', $key, $window, $pick([0, 2, 5, -3])],
                [
                    'attempt',
                    $key,
                    max(1, $most),
                    $pick([static fn() => null, static fn() => 'ran', static fn() => 0]),
                    $window,
                ],
                ['tooManyAttempts', $key, $most],
                ['tooManyAttempts', $key, $most],
                ['attempts', $key],
                [$pick(['remaining', 'retriesLeft']), $key, $most],
                ['availableIn', $key],
                [$pick(['clear', 'attempts', method_exists($laravel, 'decrement') ? 'decrement' : 'hit']), $key],
            ]);
            $method = array_shift($call);
            // Laravel takes a count that comes back to the amount for a new one, and starts it again beside the old timer.
            $amount = ['hit' => 1, 'attempt' => 1, 'decrement' => -1, 'increment' => $call[2] ?? 0][$method] ?? null;
            if (
                $amount !== null
                && $laravel->availableIn($key) > 0
                && in_array($laravel->attempts($key), [0, 1 - $amount], strict: true)
            ) {
                array_map(static fn($limiter) => $limiter->clear($key), [$laravel, $weir]);
            }
            self::assertSame($laravel->{$method}(...$call), $weir->{$method}(...$call), "{$method} in step {$step}");
        }
    }

    public function testEdgesKeepTheirMeaning(): void
    {
        $this->reboot(self::ON);
        $this->assertThrows(
            static fn() => RateLimiter::attempt('key', 1, static fn() => throw new RuntimeException()),
            RuntimeException::class,
        );
        self::assertSame([0, true], [
            RateLimiter::attempts('key'),
            RateLimiter::attempt('key', 1, static fn() => null),
        ]);
        self::assertSame([true, 0], [RateLimiter::resetAttempts('key'), RateLimiter::attempts('key')]);
        self::assertSame([1, 1, 0], [
            RateLimiter::hit('brief', 0),
            RateLimiter::hit('brief', -5),
            RateLimiter::attempts('brief'),
        ]);
        self::assertSame([1, 2], [RateLimiter::hit('open'), RateLimiter::hit('open', 0)]);
        self::assertSame(
            [true, false],
            array_map(static fn() => RateLimiter::attempt('zero', 0, static fn() => true), [1, 2]),
        );

        RateLimiter::shouldReceive('tooManyAttempts')->once()->andReturn(true);
        self::assertTrue(RateLimiter::tooManyAttempts('other', 5));
    }

    public function testANullDecayIsForEverAndAnyOtherMustBeATime(): void
    {
        $this->reboot(self::ON);
        $attempt = static fn() => RateLimiter::attempt('otp', 2, static fn() => true, null);
        self::assertSame([1, true], [RateLimiter::hit('otp', null), $attempt()]);
        $this->travel(9)->years();
        self::assertFalse($attempt());
        foreach (['', 'an hour', false, []] as $decay) {
            $this->assertThrows(static fn() => RateLimiter::hit('key', $decay), ConfigurationException::class, 'decay');
        }
    }

    public function testAnApplicationsOwnSubclassIsNotDroppedSilently(): void
    {
        $this->reboot(self::ON);
        $this->expectException(ConfigurationException::class);
        $this->app->singleton(LaravelRateLimiter::class, static fn() => new class(cache()->store()) extends
            LaravelRateLimiter {});
        $this->app->make(LaravelRateLimiter::class);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    #[TestWith(['cluster'])]
    #[TestWith(['an outage'])]
    public function testTheRateLimiterReachesARouteWithBothOn(string $store): void
    {
        ini_set('error_log', Scratch::folder() . '/error.log');
        $url = match ($store) {
            'local' => Scratch::segment(),
            'redis' => Redis::shared()->url(),
            'cluster' => ($cluster = new Cluster())->store()->describe()['url'],
            'an outage' => 'redis://127.0.0.1:' . Scratch::port(),
        };
        $this->deploy(['weir.url' => $url, 'weir.prefix' => Scratch::name(), 'weir.timeout_seconds' => 5] + self::BOTH);
        RateLimiter::for('login', static fn() => Limit::perMinute(3)->by('ann'));
        [$throttle, $weir] = [$this->route('throttle:login'), $this->route('weir:login')];
        RateLimiter::increment($key = md5('loginann'), amount: 2);
        self::assertSame([[200, 429], 3], [$this->statuses($throttle, 2), RateLimiter::attempts($key)]);
        $this->get($weir)->assertStatus(429);
        self::assertFalse(Weir::peek('login')->allowed);
        foreach (range(1, 2) as $_) {
            RateLimiter::clear($key);
            self::assertSame([200, 200, 200, 429, 429], $this->statuses($throttle, 5));
        }
        RateLimiter::clear($key);
        self::assertSame(3, Weir::peek('login')->remaining);
        Weir::block('login', 30);
        self::assertSame([429, 429], $this->statuses($throttle, 2));
        $this->get($this->route([]));
        Weir::reset('login');
        self::assertSame([0, 3], [RateLimiter::attempts($key), Weir::peek('login')->remaining]);

        RateLimiter::for('login', static fn() => WeirLimit::perMinute(3)->by('ann'));
        $this->get($throttle);
        self::assertSame([0, 2], [RateLimiter::attempts($key), Weir::peek('login')->remaining]);
    }

    #[TestWith(['throttle:api'])]
    #[TestWith(['throttle:10,1'])]
    public function testARouteSlidesAndGroupsANetworkWithBothOn(string $middleware): void
    {
        $this->reboot(self::BOTH);
        RateLimiter::for('api', static fn($request) => Limit::perMinute(10)->by($request->ip()));
        $this->get($path = $this->route($middleware));
        $this->travel(59)->seconds();
        $statuses = $this->statuses($path, 9);
        $this->travel(2)->seconds();
        self::assertSame(10, array_count_values([...$statuses, ...$this->statuses($path, 10)])[200]);

        $status = fn(int $host) => $this->getFrom("2001:db8::{$host}", $path)->getStatusCode();
        self::assertSame(10, array_count_values(array_map($status, range(1, 20)))[200]);
    }

    public function testAHitOfNoLengthFreesNobody(): void
    {
        $this->reboot(self::BOTH);
        RateLimiter::for('api', static fn() => Limit::perMinute(2)->by('ann'));
        $this->get($path = $this->route('throttle:api'));
        $this->travel(59)->seconds();
        $this->get($path);
        $this->travel(2)->seconds();
        RateLimiter::hit(md5('apiann'), 0);
        self::assertSame([200, 429], $this->statuses($path, 2));
    }

    public function testAComputedWindowHoldsANetworkWithBothOn(): void
    {
        $this->reboot(self::BOTH);
        $minutes = 90;
        RateLimiter::for('api', static function ($request) use (&$minutes) {
            return Limit::perMinutes($minutes--, 3)->by($request->ip());
        });
        $path = $this->route('throttle:api');
        $status = fn(int $host) => $this->getFrom("2001:db8::{$host}", $path)->getStatusCode();
        self::assertSame([200, 200, 200, 429, 429], array_map($status, range(1, 5)));
    }

    public function testAShadowLimitLeavesTheCountOfTheLimitBesideIt(): void
    {
        $this->reboot(self::BOTH);
        RateLimiter::for('api', static fn() => [Limit::perDay(2)->by('ann')]);
        $this->statuses($path = $this->route('throttle:api'), 2);
        RateLimiter::for('api', static fn() => [
            Limit::perDay(2)->by('ann'),
            WeirLimit::perDay(1)->by('ann')->named('trial')->shadow(),
        ]);
        $this->get($path)->assertStatus(429);
    }

    public function testOperatorsSeeWhichLimiterDenies(): void
    {
        $this->reboot(self::BOTH);
        RateLimiter::for('api', static fn() => Limit::perMinute(1));
        $this->statuses($this->route('throttle:api'), 4);
        $this->statuses(
            $this->route([], static fn() => (string) RateLimiter::attempt('key', 1, static fn() => 'ok')),
            3,
        );
        RateLimiter::tooManyAttempts('key', 9);
        self::assertSame(
            ['api#1' => 3, 'RateLimiter' => 2],
            array_column($this->app->make(Store::class)->top(), 'denied', 'name'),
        );
    }

    public function testThrottleHasLaravelsKeysHashedOrNot(): void
    {
        $this->reboot(self::BOTH);
        RateLimiter::for('api', static fn() => Limit::perMinute(3)->by('é'));
        $path = $this->route('throttle:api');
        $this->get($path);
        $this->actingAs(new User(['id' => 7]))->get($path);
        ThrottleRequests::shouldHashKeys(false);
        try {
            $this->get($path);
        } finally {
            ThrottleRequests::shouldHashKeys();
        }
        self::assertSame([2, 1], array_map(RateLimiter::attempts(...), [md5('apié'), 'api:é']));
    }

    #[TestWith(['local', ['ran', 'released']])]
    #[TestWith(['allow', ['ran', 'ran']])]
    #[TestWith(['deny', ['released', 'released']])]
    public function testLaravelsJobMiddlewareFollowsThePolicyInAnOutage(string $policy, array $expected): void
    {
        ini_set('error_log', Scratch::folder() . '/error.log');
        $redis = new Redis();
        $redis->kill();
        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => $policy] + self::ON);
        Event::fake([RateLimitDegraded::class]);
        RateLimiter::for('vendor', static fn() => Limit::perMinute(1));
        $job = new class {
            public function release(int $seconds): string
            {
                return $seconds > 3 ? 'released' : 'released too briefly';
            }
        };
        $run = static fn() => (new RateLimited('vendor'))->handle($job, static fn() => 'ran');
        self::assertSame($expected, [$run(), $run()]);
        Event::assertDispatched(RateLimitDegraded::class, static fn($event) => $event->limiter === 'RateLimiter');
        RateLimiter::clear(md5('vendor'));
        self::assertSame($expected[0], $run());
        if ($policy === 'deny') {
            $dropping = (new RateLimited('vendor'))->dontRelease();
            $this->assertThrows(static fn() => $dropping->handle($job, static fn() => 'ran'), StoreException::class);
        }

        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => 'throw'] + self::ON);
        $this->assertThrows(static fn() => RateLimiter::hit('key'), StoreException::class);
        $this->assertThrows(static fn() => RateLimiter::clear('key'), StoreException::class);
    }

    /** Applications judge by these numbers themselves, as the manual's exact login does. */
    #[TestWith(['local', [true, true, false]])]
    #[TestWith(['allow', [true, true, true]])]
    #[TestWith(['deny', [false, false, false]])]
    public function testCountsFollowThePolicyInAnOutage(string $policy, array $admitted): void
    {
        ini_set('error_log', Scratch::folder() . '/error.log');
        $redis = new Redis();
        $redis->kill();
        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => $policy] + self::ON);
        self::assertSame($admitted, array_map(static fn() => RateLimiter::hit('key') <= 2, range(1, 3)));
        self::assertSame($policy !== 'allow', RateLimiter::remaining('key', 3) === 0);
        self::assertSame($policy !== 'allow', RateLimiter::availableIn('key') > 0);
    }

    public function testEachMethodIsOneRoundTrip(): void
    {
        $redis = new Redis();
        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => 'throw', 'weir.timeout_seconds' => 5]
        + self::ON);
        $calls = [
            static fn() => RateLimiter::hit('key'),
            static fn() => RateLimiter::increment('key', 60, -3),
            static fn() => RateLimiter::attempt('key', 9, static fn() => true),
            static fn() => RateLimiter::tooManyAttempts('key', 9),
            static fn() => RateLimiter::remaining('key', 9),
            static fn() => RateLimiter::availableIn('key'),
            static fn() => RateLimiter::clear('key'),
        ];
        array_map(static fn($call) => $call(), $calls);
        $replies = static function (callable $call) use ($redis): int {
            $before = (int) $redis->info('total_writes_processed');
            $call();

            return (int) $redis->info('total_writes_processed') - $before;
        };
        self::assertSame(array_fill(0, count($calls), $replies(time(...)) + 1), array_map($replies, $calls));
    }

    public function testAttemptAndThrottleAreExactUnderParallelClients(): void
    {
        $app = new LaravelApp([
            'WEIR_URL' => Redis::shared()->url(),
            'WEIR_REPLACE_THROTTLE' => 'true',
            'WEIR_REPLACE_RATE_LIMITER' => 'true',
            'WEIR_TIMEOUT_SECONDS' => '5',
        ]);
        $app->boot('
            Route::get("attempt", fn () => Illuminate\Support\Facades\RateLimiter::attempt("key", 20, fn () => usleep(20_000)) ? "" : abort(429));
            Route::get("throttle", fn () => usleep(20_000))->middleware("throttle:20,1");');
        foreach (['attempt', 'throttle'] as $path) {
            $requests = array_map(static fn() => [$app->url("/api/{$path}", 6)], range(1, 36));
            self::assertSame([200 => 20, 429 => 16], Http::tally(Http::inParallel($requests, 6)));
        }
    }
}
