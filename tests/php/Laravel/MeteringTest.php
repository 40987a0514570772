<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Closure;
use DateTimeImmutable;
use DateTimeZone;
use Illuminate\Support\Carbon;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Period;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;

/** True costs, calendar quotas, shadow limits and leases. */
final class MeteringTest extends LaravelTestCase
{
    public function testSettleReachesEveryLimitOfThatName(): void
    {
        RateLimiter::for('ai', static fn() => [
            Limit::perMinute(1000)->named('tokens')->cost(100),
            Limit::perMonth(5000)->named('tokens')->cost(100),
            Limit::perHour(10),
        ]);
        RateLimiter::for('site', static fn() => Limit::perDay(9000)->named('tokens')->cost(100));
        $path = $this->route(['weir:site', 'weir:ai'], static fn() => response()->stream(static function (): void {
            Weir::settle('tokens', request()->integer('cost'));
            Weir::settle('tokens', 1);
        }));
        $used = static fn() => array_map(static fn($part) => $part->used(), [
            ...Weir::peek('ai')->parts(),
            Weir::peek('site'),
        ]);

        $this->get("{$path}?cost=30")->streamedContent();
        self::assertSame([30, 30, 1, 30], $used());
        $this->get("{$path}?cost=1200")->streamedContent();
        self::assertSame([1230, 1230, 2, 1230], $used());
        $this->get($path)->assertStatus(429);
    }

    public function testSettleRefusesANameThatThisRequestLacks(): void
    {
        RateLimiter::for('ai', static fn() => Limit::perMinute(9)->named('tokens'));
        $settle = static fn(string $name, int $cost) => static fn() => Weir::settle($name, $cost);
        self::assertStringContainsString(
            '[tokns]',
            $this->get($this->route('weir:ai', $settle('tokns', 5)))->exception->getMessage(),
        );
        self::assertInstanceOf(
            ValueError::class,
            $this->get($this->route('weir:ai', $settle('tokens', -5)))->exception,
        );
        self::assertInstanceOf(
            ConfigurationException::class,
            $this->get($this->route([], $settle('tokens', 5)))->exception,
        );
        self::assertSame(2, Weir::peek('ai')->used());
    }

    public function testSettleReachesEverySubjectOnce(): void
    {
        RateLimiter::for('ai', static fn(int $user) => Limit::perDay(1000)->by($user)->named('tokens')->cost(100));
        Weir::attempt('ai', 1);
        Weir::attempt('ai', 2);
        Weir::settle('tokens', 900);
        Weir::attempt('ai', 3);
        Weir::settle('tokens', 7);
        self::assertSame([900, 900, 7], array_map(static fn($user) => Weir::peek('ai', $user)->used(), [1, 2, 3]));
    }

    public function testAnExemptSubjectHasNoEarlierOnesDecision(): void
    {
        RateLimiter::for('ai', static fn(int $user) => $user === 9 ? Limit::none() : Limit::perDay(9)->named('tokens'));
        Weir::attempt('ai', 1);
        Weir::attempt('ai', 9);
        self::assertNull(Weir::decision('tokens'));
    }

    public function testARequestSeesItsOwnDecision(): void
    {
        RateLimiter::for('api', static fn() => [Limit::perMinute(5), Limit::perDay(90)->named('daily')]);
        $show = static fn() => [
            Weir::decision()?->remaining,
            Weir::decision('daily')?->remaining,
            Weir::decision('other'),
        ];
        self::assertSame([4, 89, null], $this->get($this->route('weir:api', $show))->json());
        self::assertSame([null, null, null], $this->get($this->route([], $show))->json());
    }

    public function testARequestsAttributesShowNoKey(): void
    {
        RateLimiter::for('api', static fn() => Limit::perMinute(5)->by('sk-secret')->after(static fn() => true));
        $this->get($this->route('weir:api'));
        $attributes = request()->attributes->all();
        self::assertNotEmpty($attributes);
        self::assertStringNotContainsString(
            'sk-secret',
            print_r($attributes, return: true) . serialize($attributes) . json_encode($attributes),
        );
    }

    public static function quotas(): iterable
    {
        yield 'the zone of the application' => [static fn() => Limit::perMonth(2), '2027-02-01 00:00 Asia/Tokyo'];
        yield 'a zone by name' => [
            static fn() => Limit::perMonth(2, timezone: 'America/New_York'),
            '2027-02-01 00:00 America/New_York',
        ];
        yield 'a zone' => [
            static fn() => Limit::perPeriod(Period::Day, 2, new DateTimeZone('+02:00')),
            '2027-01-16 00:00 +02:00',
        ];
        yield 'a billing day' => [
            static fn() => Limit::perMonth(2, 'UTC', new DateTimeImmutable('2026-03-25 10:00 UTC')),
            '2027-01-25 10:00 UTC',
        ];
        yield 'a week' => [static fn() => Limit::perPeriod(Period::Week, 2, 'UTC'), '2027-01-18 00:00 UTC'];
    }

    #[DataProvider('quotas')]
    public function testAQuotaEndsWithItsPeriod(Closure $limiter, string $end): void
    {
        config(['app.timezone' => 'Asia/Tokyo']);
        RateLimiter::for('quota', $limiter);
        self::assertSame([200, 200, 429], $this->statuses($path = $this->route('weir:quota'), 3));
        $this->travelTo(Carbon::parse($end)->subSecond());
        $this->get($path)->assertHeader('Retry-After', '1');
        $this->travel(1)->seconds();
        $this->get($path)->assertOk();
    }

    public static function mistakes(): iterable
    {
        yield [static fn() => Limit::perMonth(9, 'Mars/Olympus'), 'Mars/Olympus'];
        yield [static fn() => Limit::concurrent(3, holdSeconds: 0), 'holdSeconds'];
        yield [static fn() => Limit::concurrent(3, holdSeconds: -1), 'holdSeconds'];
        yield [static fn() => Limit::perMinute(3)->lease(-1), 'leaseSeconds'];
        yield [static fn() => Limit::perMonth(9)->tokenBucket(), 'algorithm'];
        yield [static fn() => Limit::concurrent(3)->lease(0.05), 'lease'];
    }

    #[DataProvider('mistakes')]
    public function testAMistakeIsNamedAndChargesNothing(Closure $wrong, string $named): void
    {
        RateLimiter::for('api', static fn() => [Limit::perHour(9), $wrong()]);
        self::assertStringContainsString($named, $this->get($this->route('weir:api'))->exception->getMessage());
        RateLimiter::for('api', static fn() => Limit::perHour(9));
        self::assertSame(0, Weir::peek('api')->used());
    }

    public function testAShadowLimitOnlyTellsWhomItWouldDeny(): void
    {
        Event::fake([RateLimitWouldExceed::class, RateLimitExceeded::class]);
        $define = static fn(bool $shadow) => RateLimiter::for('api', static fn() => [
            Limit::perMinute(2)->by('sk-secret')->named('trial')->shadow($shadow),
            Limit::perMinute(10)->by('sk-secret')->after(static fn() => true),
        ]);
        $define(true);
        self::assertSame([200, 200, 200, 200], $this->statuses($path = $this->route('weir:api'), 4));
        $this->get($path)->assertHeader('X-RateLimit-Limit', '10')->assertHeader('X-RateLimit-Remaining', '5');
        Event::assertNotDispatched(RateLimitExceeded::class);
        Event::assertDispatchedTimes(RateLimitWouldExceed::class, 3);
        [[$event]] = Event::dispatched(RateLimitWouldExceed::class)->values()->all();
        self::assertSame(['api', 'trial', 2, true], [
            $event->limiter,
            $event->limit->name,
            $event->decision->used(),
            $event->decision->wouldDeny,
        ]);
        self::assertStringNotContainsString('sk-secret', $event->limit->key);

        $define(false);
        $this->get($path)->assertStatus(429);
    }

    public function testARouteRunsItsWholeLimiterInShadow(): void
    {
        Event::fake([RateLimitWouldExceed::class]);
        self::assertSame(RateLimit::class . ':1,1,shadow=true', RateLimit::of(1, shadow: true));
        foreach (['weir:1,1,a, Shadow = TRUE', 'weir.early:1,1,b,shadow=1'] as $middleware) {
            $this->get($path = $this->route([$middleware, 'weir:9,1']));
            $this->get($path)->assertOk()->assertHeader('X-RateLimit-Limit', '9');
            $this->get($this->route($middleware))->assertOk()->assertHeaderMissing('X-RateLimit-Limit');
        }
        Event::assertDispatchedTimes(RateLimitWouldExceed::class, 4);
        $this->get($this->route('weir:1,1,a,shadow=false'))->assertStatus(429);
        self::assertStringContainsString(
            '[maybe]',
            $this->get($this->route('weir:1,1,shadow=maybe'))->exception->getMessage(),
        );
    }

    public function testALeasedLimitSparesRedisAndKeepsItsBound(): void
    {
        $redis = new Redis();
        $this->deploy(['weir.url' => $redis->url(), 'weir.on_failure' => 'throw', 'weir.timeout_seconds' => 5]);
        RateLimiter::for('site', static fn() => Limit::perHour(3000)->by('everyone')->lease(1));
        $admitted = count(array_filter(range(1, 3500), static fn() => Weir::attempt('site')->allowed));

        self::assertLessThanOrEqual(3000, $admitted);
        self::assertGreaterThan(2700, $admitted);
        preg_match('/cmdstat_evalsha:calls=(\d+)/', $redis->call('INFO', 'commandstats'), $scripts);
        self::assertLessThan(1000, (int) $scripts[1]);
    }
}
