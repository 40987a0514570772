<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Closure;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;

/** What limits mean, and whose state they use. */
final class LimitTest extends LaravelTestCase
{
    private function limitedBy(Closure $limiter): string
    {
        RateLimiter::for('api', $limiter);

        return $this->route('weir:api');
    }

    public static function limits(): iterable
    {
        yield 'per second' => [static fn() => Limit::perSecond(2), 2, 1.0];
        yield 'per several seconds' => [static fn() => Limit::perSecond(2, 7), 2, 7.0];
        yield 'a sliding window' => [static fn() => Limit::perMinute(2)->slidingWindow(), 2, 60.0];
        yield 'a counter' => [static fn() => Limit::perMinute(2)->slidingWindowCounter(), 2, 50.000_001];
        yield 'a fixed window' => [static fn() => Limit::perMinute(2)->fixedWindow(), 2, 50.0];
        yield 'an unaligned window' => [static fn() => Limit::perMinute(2)->fixedWindow(aligned: false), 2, 60.0];
        yield 'a bucket' => [static fn() => Limit::perMinute(120)->tokenBucket(burst: 3), 3, 0.5];
        yield 'a lock-out' => [static fn() => Limit::perMinute(2)->lockout(900), 2, 900.0];
        yield 'a cost' => [static fn() => Limit::perMinute(9)->cost(4), 2, 60.0];
        yield 'a negative cost' => [static fn() => Limit::perMinute(2)->cost(-5), 2, 60.0];
        yield 'a huge cost' => [static fn() => Limit::perMinute(2)->cost(PHP_INT_MAX), 0, null];
        yield 'a negative limit' => [static fn() => LaravelLimit::perMinute(-1), 0, null];
        yield 'an empty bucket' => [static fn() => Limit::perMinute(0)->tokenBucket(burst: 5), 0, null];
        yield 'a huge limit' => [static fn() => LaravelLimit::perMinute(PHP_INT_MAX), 6, 0.0];
        yield 'a huge bucket' => [static fn() => Limit::perSecond(PHP_INT_MAX)->tokenBucket(), 6, 0.0];
        yield 'a huge burst' => [static fn() => Limit::perDay(1)->tokenBucket(burst: PHP_INT_MAX), 6, 0.0];
        yield 'a huge window' => [static fn() => LaravelLimit::perDay(2, 36_500), 2, 315_576_000.0];
        yield 'a negative window' => [static fn() => LaravelLimit::perMinutes(-1, 2), 6, 0.0];
        yield 'equal keys' => [
            static fn() => [LaravelLimit::perMinute(3)->by('a'), LaravelLimit::perMinute(3)->by('a')],
            3,
            60.0,
        ];
        yield 'equal names' => [
            static fn() => [Limit::perMinute(3)->named('a'), Limit::perMinute(4)->named('a')],
            3,
            60.0,
        ];
        yield 'an awkward name' => [static fn() => Limit::perMinute(2)->named(str_repeat("é\0", 99)), 2, 60.0];
        yield 'a huge binary key' => [static fn() => Limit::perMinute(2)->by(str_repeat("\xff\0", 1 << 20)), 2, 60.0];
        yield 'an array as the key' => [static fn() => Limit::perMinute(2)->by([random_bytes(4)]), 2, 60.0];
    }

    #[DataProvider('limits')]
    public function testALimitAdmitsWhatItSays(Closure $limiter, int $admitted, ?float $wait): void
    {
        $this->travel(10)->seconds();
        self::assertSame(
            array_pad(array_fill(0, $admitted, 200), 6, 429),
            $this->statuses($this->limitedBy($limiter), 6),
        );
        self::assertSame($wait, Weir::peek('api')->retryAfter);
    }

    public function testTheDefaultAlgorithmIsASetting(): void
    {
        $this->reboot(['weir.algorithm' => 'Token Bucket']);
        $this->statuses($path = $this->route('weir:2,1'), 2);
        $this->get($path)->assertHeader('Retry-After', '30');
    }

    public function testADenialChargesNoLimitEvenBeyondOneCall(): void
    {
        $path = $this->limitedBy(static fn() => array_map(
            static fn($n) => LaravelLimit::perMinute($n === 40 ? 2 : 100),
            range(1, 40),
        ));
        self::assertSame([200 => 2, 429 => 8], array_count_values($this->statuses($path, 10)));
        RateLimiter::for('api', static fn() => LaravelLimit::perMinute(100));
        self::assertSame(98, Weir::peek('api')->remaining);
    }

    public function testAChangeOfPlanKeepsWhatWasUsed(): void
    {
        $plan = static fn(int $size) => static fn() => [
            LaravelLimit::perMinute($size)->by(7),
            LaravelLimit::perDay(10 * $size)->by(7),
        ];
        $this->statuses($this->limitedBy($plan(3)), 5);
        RateLimiter::for('api', $plan(50));
        self::assertSame([47, 497], array_column(Weir::peek('api')->parts(), 'remaining'));
    }

    public function testAnExemptionMovesNoOtherLimit(): void
    {
        $path = $this->limitedBy(static fn(Request $request) => [
            $request->has('export') ? Limit::perDay(9) : Limit::none(),
            Limit::perMinute(1),
        ]);
        $this->get($path)->assertOk();
        $this->get("{$path}?export")->assertStatus(429);
    }

    public function testPostingSomeonesAddressDrainsNothingOfTheirs(): void
    {
        $limiters = [
            static fn(Request $request) => [
                Limit::perMinute(1)->by($request->input('email')),
                Limit::perMinute(1)->by($request->ip()),
            ],
            static fn(Request $request) => Limit::perHour(1)->by($request->input('email', $request->ip())),
        ];
        foreach ($limiters as $limiter) {
            $path = $this->limitedBy($limiter);
            $this->getFrom('198.51.100.9', "{$path}?email=203.0.113.1")->assertOk();
            $this->getFrom('203.0.113.1', $path)->assertOk();
            // A key's first window holds, also against another definition.
            $this->travel(1)->minutes();
        }
    }

    public function testAddressesAreGroupedAndUnusableOnesShareAKey(): void
    {
        RateLimiter::for('by', static fn(Request $request) => LaravelLimit::perMinute(5)->by($request->ip()));
        RateLimiter::for('byIp', static fn() => Limit::perMinute(5)->byIp());
        RateLimiter::for('throttled', static fn() => Limit::perMinute(5)->byIp());
        foreach (['weir:by', 'weir:byIp', 'weir:5,1', 'throttle:throttled'] as $middleware) {
            $path = $this->route($middleware);
            foreach (['2001:db8::%x', 'unknown-%d'] as $pattern) {
                $statuses = array_map(
                    fn($n) => $this->getFrom(sprintf($pattern, $n), $path)->getStatusCode(),
                    range(1, 20),
                );
                self::assertSame([200 => 5, 429 => 15], array_count_values($statuses), $middleware);
            }
            $this->getFrom('2001:db8:0:1::1', $path)->assertOk();
        }
    }

    /** These names are stored state: a later release must find them. */
    public function testKeysReachRedisAsDigestsUnderStableNames(): void
    {
        $redis = new Redis();
        $this->deploy(['weir.url' => $redis->url(), 'app.key' => 'fixed', 'app.name' => 'Shop']);
        $this->get($this->limitedBy(static fn() => [
            Limit::perMinute(9)->byIp(),
            Limit::perDay(9)->by('sk-secret')->named('daily')->tokenBucket(),
        ]));
        $this->get($this->route('weir:10|60,1,x'));

        $prefix = 'weir:' . substr(hash('sha256', "Shop\0fixed"), 0, 10) . ':';
        $key = static fn(string $text, string $state) => (
            $prefix . '{:' . substr(hash('sha256', $text), 0, 32) . '}' . $state
        );
        self::assertEqualsCanonicalizing(
            [
                "{$prefix}{:0.4}1t@weir/first-run",
                $key('address:127.0.0.1', '1s:60@api#1'),
                $key('key:sk-secret', '1b@api/daily~86400000'),
                $key('key:x|guest||127.0.0.1', '1s:60@10%257C60,#1'),
            ],
            $redis->call('KEYS', '*'),
        );
    }
}
