<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Closure;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Laravel\Store\Prefix;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** A limit's count stays with it, whatever changes around it. */
final class CountsTest extends LaravelTestCase
{
    private function limitedBy(Closure $limiter): string
    {
        RateLimiter::for('api', $limiter);

        return $this->route('weir:api');
    }

    private function admitted(int $requests, Closure $send): int
    {
        return count(array_filter(range(1, $requests), static fn($n) => $send($n)->getStatusCode() === 200));
    }

    #[TestWith([false, 'sliding-window'])]
    #[TestWith([true, 'sliding-window'])]
    #[TestWith([false, 'fixed-window'])]
    #[TestWith([false, 'token-bucket'])]
    #[TestWith([true, 'sliding-window-counter'])]
    public function testAComputedWindowHoldsUntilTheFirstEnds(bool $besideAnEqualKey, string $algorithm): void
    {
        $this->reboot(['weir.algorithm' => $algorithm]);
        $end = now()->addMinutes(65)->getTimestamp();
        $path = $this->limitedBy(static fn() => [
            ...($besideAnEqualKey ? [LaravelLimit::perMinute(50)->by(7)] : []),
            LaravelLimit::perMinutes(max(1, intdiv($end - now()->getTimestamp(), 60)), 3)->by(7),
        ]);
        self::assertSame(3, $this->admitted(10, function () use ($path) {
            $response = $this->get($path);
            $this->travel(1)->minutes();

            return $response;
        }));
        $this->get($path)->assertHeader('Retry-After', (string) (55 * 60));
        self::assertCount($besideAnEqualKey ? 2 : 1, Weir::peek('api')->parts());
        $this->travel(55)->minutes();
        $this->get($path)->assertOk();
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testAWindowThatFallsToZeroLeavesTheOpenOneRunning(bool $both): void
    {
        $this->reboot(['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => $both]);
        $minutes = 60;
        RateLimiter::for('api', static function () use (&$minutes) {
            return LaravelLimit::perMinutes($minutes, 2)->by(7);
        });
        $this->get($path = $this->route('throttle:api'));
        $minutes = 0;
        self::assertSame([200, 429], $this->statuses($path, 2));
        $this->travel(60)->minutes();
        self::assertSame([200, 200, 200], $this->statuses($path, 3));
    }

    public function testAConstantWindowIsNeverHeldToAnothers(): void
    {
        $path = $this->limitedBy(static fn(Request $request) => $request->isMethod('POST')
            ? Limit::perDay(5)->by(7)
            : Limit::perSecond(10)->by(7));
        $this->post($path)->assertOk();
        foreach (range(1, 4) as $_) {
            self::assertSame(5, $this->admitted(5, fn() => $this->get($path)));
            $this->travel(1)->seconds();
        }
        self::assertSame(4, $this->admitted(9, fn() => $this->post($path)));
    }

    public function testALockOutOutlastsAComputedWindow(): void
    {
        $minutes = 3;
        $path = $this->limitedBy(static function () use (&$minutes) {
            return Limit::perMinutes($minutes++, 1)->lockout(900);
        });
        self::assertSame([200, 429], $this->statuses($path, 2));
        $this->travel(10)->minutes();
        $this->get($path)->assertHeader('Retry-After', '300');
    }

    #[TestWith(['sliding-window'])]
    #[TestWith(['token-bucket'])]
    public function testAConditionalLimitMovesNoNeighbour(string $algorithm): void
    {
        $this->reboot(['weir.algorithm' => $algorithm]);
        $path = $this->limitedBy(static fn(Request $request) => [
            $request->boolean('search') ? LaravelLimit::perMinute(100)->by('searches') : LaravelLimit::none(),
            LaravelLimit::perMinute(5)->by($request->ip()),
        ]);
        self::assertSame(5, $this->admitted(20, fn($n) => $this->get("{$path}?search=" . ($n % 2))));
    }

    #[TestWith([5, 100, 5, 20])]
    #[TestWith([100, 5, 0, 5])]
    public function testAConditionalLimitWithAnEqualKeyHoldsOnlyItsOwnCalls(
        int $some,
        int $all,
        int $searches,
        int $others,
    ): void {
        $path = $this->limitedBy(static fn(Request $request) => [
            $request->has('search') ? LaravelLimit::perMinute($some)->by(7) : LaravelLimit::none(),
            LaravelLimit::perMinute($all)->by(7),
            LaravelLimit::perDay(1000)->by(7),
        ]);
        self::assertSame($others, $this->admitted(20, fn() => $this->get($path)));
        self::assertSame($searches, $this->admitted(20, fn() => $this->get("{$path}?search")));
    }

    public function testANewPlansMinuteIsNotHeldToTheOldPlansDay(): void
    {
        $plans = [
            [Limit::perMinute(2)->by(7), Limit::perDay(3)->by(7)],
            [Limit::perMinute(3)->by(7), Limit::perDay(100)->by(7)],
            [Limit::perSecond(50)->by(7), Limit::perMinute(4)->by(7)],
        ];
        foreach ($plans as $index => $plan) {
            $path = $this->limitedBy(static fn() => $plan);
            self::assertSame(2 + $index, $this->admitted(9, fn() => $this->get($path)));
            $this->travel(1)->minutes();
        }
    }

    #[TestWith([1_000_000, 2_000_000, false])]
    #[TestWith([2_000_000, 1_000_000, false])]
    #[TestWith([1_000_000, 2_000_000, true])]
    public function testUseIsKeptAcrossAMillion(int $before, int $after, bool $besideAnEqualKey): void
    {
        $plan = static fn(int $size) => static fn() => (
            $besideAnEqualKey
                ? [Limit::perDay($size)->cost(900_000), Limit::perMinute(9)]
                : Limit::perDay($size)->named('daily')->cost(900_000)
        );
        $this->get($this->limitedBy($plan($before)))->assertOk();
        RateLimiter::for('api', $plan($after));
        self::assertSame($after - 900_000, Weir::peek('api')->parts()[0]->remaining);
    }

    public function testAnAttributesUseIsKeptAcrossAMillion(): void
    {
        $this->actingAs($user = new User(['id' => 1, 'quota' => 1_000_000]));
        $this->get($path = $this->route('weir:quota,60,cost=900000'));
        $user->quota = 2_000_000;
        $this->get($path)->assertHeader('X-RateLimit-Remaining', '200000');
    }

    public function testAnAddressInsideAKeyCountsAsItsNetwork(): void
    {
        $path = $this->limitedBy(static fn(Request $request) => LaravelLimit::perMinute(3)->by(strtolower(
            "minute:{$request->ip()}|x",
        )));
        self::assertSame(3, $this->admitted(20, fn($n) => $this->getFrom("2001:DB8::{$n}", $path)));
        self::assertSame(3, $this->admitted(20, fn($n) => $this->getFrom("2001:db8:0:1::{$n}", $path)));
        self::assertSame(3, $this->admitted(6, fn($n) => $this->getFrom(
            ($n % 2 ? '::ffff:' : '') . '203.0.113.1',
            $path,
        )));
    }

    public function testAKeyThatOnlyLooksLikeTheAddressKeepsItsCount(): void
    {
        $path = $this->limitedBy(static fn() => LaravelLimit::perMinute(3)->by('Team::12'));
        self::assertSame(3, $this->admitted(9, fn($n) => $this->getFrom(
            ['::1', '2001:db8::12', '203.0.113.1'][$n % 3],
            $path,
        )));
    }

    public static function computedLimits(): iterable
    {
        $options = [
            'an aligned window' => static fn($limit) => $limit->fixedWindow(),
            'a fixed window' => static fn($limit) => $limit->fixedWindow(aligned: false),
            'a counter' => static fn($limit) => $limit->slidingWindowCounter(),
            'a bucket' => static fn($limit) => $limit->tokenBucket(),
            'a lease' => static fn($limit) => $limit->lease(1),
            'a shadow' => static fn($limit) => $limit->shadow(),
        ];
        foreach ($options as $name => $option) {
            yield $name => [$option];
        }
    }

    #[DataProvider('computedLimits')]
    public function testAWindowUntilMidnightHoldsWithEveryOption(Closure $option): void
    {
        $midnight = now()->addDay()->startOfDay()->getTimestamp();
        RateLimiter::for('api', static fn() => $option(Limit::perSecond(5, $midnight - now()->getTimestamp())));
        $fits = function (): bool {
            $decision = Weir::attempt('api');
            $this->travel(20)->minutes();

            return $decision->allowed && !$decision->wouldDeny;
        };
        self::assertSame(5, count(array_filter(array_map($fits, range(1, 47)))));
        $this->travelTo(now()->setTimestamp($midnight + 1));
        self::assertTrue($fits());
    }

    public function testAComputedWindowHoldsOnRedis(): void
    {
        $this->deploy([
            'weir.url' => Redis::shared()->url(),
            'weir.prefix' => Scratch::name(),
            'weir.timeout_seconds' => 5,
        ]);
        $seconds = 3000;
        RateLimiter::for('api', static function () use (&$seconds) {
            return [Limit::perSecond(4, $seconds--)->tokenBucket()];
        });
        self::assertCount(4, array_filter(range(1, 9), static fn() => Weir::attempt('api')->allowed));
    }

    public function testAHostAsksRedisForAWindowsLengthOnce(): void
    {
        $redis = new Redis();
        $this->deploy([
            'weir.url' => $redis->url(),
            'weir.prefix' => Prefix::INSTALLED . Scratch::name(),
            'weir.timeout_seconds' => 5,
        ]);
        RateLimiter::for('api', static fn() => Limit::perMinutes(10, 100)->fixedWindow());
        Weir::attempt('api');
        Weir::attempt('api');
        $redis->call('CONFIG', 'RESETSTAT');
        array_map(static fn() => Weir::attempt('api'), range(1, 10));
        self::assertStringStartsWith('calls=10,', $redis->info('cmdstat_evalsha', 'commandstats'));
    }

    public function testAWindowThatCouldChangeButDoesNotKeepsItsAlgorithm(): void
    {
        $path = $this->limitedBy(static fn() => Limit::perMinutes(10, 10)->tokenBucket(burst: 15));
        self::assertSame(15, $this->admitted(20, fn() => $this->get($path)));
        $this->travel(3)->minutes();
        $this->get($path)->assertOk()->assertHeader('X-RateLimit-Remaining', '2');
    }

    public function testARouteWithAnotherAlgorithmUsesUpNothingOfTheOthers(): void
    {
        $usual = $this->limitedBy(static fn() => Limit::perMinute(4, 2));
        $both = $this->route(['weir:api', 'weir:api,algorithm=token-bucket']);
        self::assertSame(4, $this->admitted(5, fn() => $this->get($both)));

        $this->travel(3)->minutes();
        $fixed = $this->route('weir:api,algorithm=fixed-window');
        self::assertSame(4, $this->admitted(5, fn() => $this->get($fixed)));
        self::assertSame(4, $this->admitted(5, fn() => $this->get($usual)));
    }

    public function testAChosenAlgorithmKeepsItsMeaning(): void
    {
        $this->travel(59)->seconds();
        $path = $this->limitedBy(static fn() => Limit::perMinute(2)->tokenBucket(burst: 9));
        self::assertSame(9, $this->admitted(12, fn() => $this->get($path)));

        $this->reboot(['weir.algorithm' => 'fixed-window']);
        $path = $this->limitedBy(static fn() => LaravelLimit::perMinute(2));
        self::assertSame([200, 200, 429], $this->statuses($path, 3));
        $this->travel(1)->seconds();
        self::assertSame([200, 200, 429], $this->statuses($path, 3));
    }
}
