<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Illuminate\Foundation\Http\FormRequest;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\AssertionFailedError;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Decision;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Scratch;

/** Limiters from an application's code, and from its tests. */
final class FacadeTest extends LaravelTestCase
{
    public function testALimiterRunsForAnySubject(): void
    {
        RateLimiter::for('export', static fn(User $user) => [
            Limit::perMinute(2)->by($user->id),
            Limit::perDay(100)->by($user->id)->named('rows'),
        ]);
        [$ann, $bob] = [new User(['id' => 1]), new User(['id' => 2])];
        $allowed = static fn(User $user) => Weir::attempt('export', $user)->allowed;
        self::assertSame([true, true, false, true], array_map($allowed, [$ann, $ann, $ann, $bob]));

        Weir::charge('export', 40, $bob, only: 'rows');
        self::assertTrue(Weir::block('export', 500, $bob));
        self::assertSame(500.0, Weir::peek('export', $bob)->retryAfter);
        self::assertTrue(Weir::unblock('export', $bob));
        self::assertSame([1, 59], array_column(Weir::peek('export', $bob)->parts(), 'remaining'));

        Weir::charge('export', 500, $bob, only: 'rows');
        self::assertSame([false, 541], [$allowed($bob), Weir::peek('export', $bob, only: 'rows')->used()]);
        self::assertTrue(Weir::reset('export', request: $bob));
        self::assertSame([true, false], [$allowed($bob), $allowed($ann)]);
        $this->assertThrows(static fn() => Weir::charge('export', -1, $bob), \ValueError::class);
    }

    public function testASubjectHasOneKeyWhoeverNamesIt(): void
    {
        RateLimiter::for('lookup', static fn(string $address) => Limit::perMinute(1)->by($address));
        RateLimiter::for('action', static fn(string $action) => Limit::perMinute(1)->byIp());
        $ask = fn(string $limiter) => $this->route([], static fn() => Weir::attempt($limiter, '203.0.113.1')->allowed
            ? ''
            : abort(429));
        foreach (['lookup' => [200, 429, 429], 'action' => [200, 200, 429]] as $limiter => $expected) {
            $path = $ask($limiter);
            $from = fn(int $host) => $this->getFrom("203.0.113.{$host}", $path)->getStatusCode();
            self::assertSame($expected, array_map($from, [1, 2, 1]));
        }
    }

    #[TestWith(['throttle:3,1', '3,1', false])]
    #[TestWith(['throttle:3,1', '3,1', true])]
    #[TestWith(['weir:either', 'either', false])]
    public function testResetAfterSigningInClearsWhatTheGuestWasCharged(
        string $middleware,
        string $limiter,
        bool $both,
    ): void {
        $this->reboot(['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => $both]);
        RateLimiter::for('either', static fn(Request $request) => Limit::perMinute(3)->by(
            $request->user()->id ?? $request->ip(),
        ));
        $path = $this->route($middleware, static function (Request $request) use ($limiter) {
            abort_unless($request->has('good'), 401);
            Auth::setUser(new User(['id' => 7]));

            return ['reset' => Weir::reset($limiter, $request->has('form') ? FormRequest::createFrom($request) : null)];
        });
        foreach (['good', 'good&form'] as $query) {
            self::assertSame([401, 401], $this->statuses($path, 2));
            $this->get("{$path}?{$query}")->assertJson(['reset' => true]);
            Auth::forgetGuards();
        }
        self::assertSame([401, 401, 401, 429], $this->statuses($path, 4));
    }

    public function testResetForAnotherRequestLeavesThisOnesCount(): void
    {
        RateLimiter::for('email', static fn(Request $request) => Limit::perMinute(1)->by($request->query('email')));
        $path = $this->route('weir:email', static fn(Request $request) => [Weir::reset('email', $request->duplicate([
            'email' => 'a',
        ]))]);
        $status = fn(string $email) => $this->get("{$path}?email={$email}")->getStatusCode();
        self::assertSame([200, 200, 429], array_map($status, ['b', 'a', 'b']));
    }

    public function testTheApplicationCanReadALimitsName(): void
    {
        RateLimiter::for('a/plan', static fn() => [
            Limit::perMinute(5)->tokenBucket()->named('rate'),
            Limit::perDay(9)->named('rows/é #1'),
            Limit::perDay(9)->named('rows/é #1'),
            Limit::perMonth(9)->named('month'),
            Limit::perHour(9),
        ]);
        self::assertSame(
            ['rate', 'rows/é #1', 'rows/é #1', 'month', null],
            array_map(Weir::nameOf(...), Weir::peek('a/plan')->parts()),
        );
        self::assertSame('rate', Weir::nameOf(Weir::attempt('a/plan')));
        self::assertNull(Weir::nameOf(Decision::unlimited()));
    }

    public function testATestSwitchesLimitsOffAndOn(): void
    {
        $this->reboot(['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => true]);
        RateLimiter::for('api', static fn() => Limit::perMinute(1)->named('tokens'));
        $paths = [
            $this->route('weir:api', static fn() => Weir::settle('tokens', 1)),
            $this->route('throttle:1,1'),
            $this->route([], static fn() => abort_unless(RateLimiter::attempt('key', 1, static fn() => true), 429)),
            $this->route([], static fn() => abort_if(RateLimiter::hit('login') > 1, 429)),
        ];
        $twice = fn(string $path) => $this->statuses($path, 2);
        Weir::disable();
        self::assertSame(array_fill(0, 4, [200, 200]), array_map($twice, $paths));
        Weir::enable();
        self::assertSame(array_fill(0, 4, [200, 429]), array_map($twice, $paths));

        RateLimiter::for('usage', static fn() => [Limit::perMinute(1), Limit::perMonth(7)]);
        Weir::attempt('usage');
        Weir::disable();
        self::assertSame([1, 7], array_column(Weir::peek('usage')->parts(), 'remaining'));
        self::assertTrue(Weir::attempt('usage')->allowed);

        $this->deploy(['weir.url' => Scratch::segment()]);
        $this->expectException(ConfigurationException::class);
        Weir::disable();
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testATestExhaustsALimiterForOneClient(bool $both): void
    {
        $this->reboot(['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => $both]);
        $path = $this->route('throttle:60,1');
        Weir::exhaust('60,1', ip: '203.0.113.1');
        $this->getFrom('203.0.113.1', $path)->assertHeader('Retry-After', '60');
        $this->getFrom('203.0.113.2', $path)->assertOk();

        $plan = $this->route('weir:plan');
        Weir::exhaust('plan', only: 'rows', user: $ann = new User(['id' => 1, 'plan' => 'free']));
        $this->actingAs($ann)->get($plan)->assertStatus(429);
        $this
            ->actingAs(new User(['id' => 2, 'plan' => 'free']))
            ->get($plan)
            ->assertOk();
        Weir::exhaust('plan');
        $this->get($plan)->assertStatus(429);

        RateLimiter::for('open', static fn() => Limit::none());
        $this->assertThrows(static fn() => Weir::exhaust('open'), ConfigurationException::class);
    }

    public function testATestAssertsDenials(): void
    {
        Event::fake();
        RateLimiter::for('api', static fn() => [Limit::perMinute(1)->named('brief'), Limit::perDay(9)->named('daily')]);
        $this->get($path = $this->route('weir:api'));
        Weir::assertNotDenied('api');
        Weir::assertNotDenied('60,1');
        $this->assertThrows(static fn() => Weir::assertNotDenied('apy'), AssertionFailedError::class, 'not defined');
        $this->assertThrows(static fn() => Weir::assertDenied('api'), AssertionFailedError::class, 'denied 0 times');
        $this->statuses($path, 2);
        Weir::assertDenied('api');
        Weir::assertDenied('api', times: 2, only: 'brief');
        Weir::assertNotDenied('api', only: 'daily');
        $this->assertThrows(static fn() => Weir::assertDenied('api', times: 1), AssertionFailedError::class);
        $this->assertThrows(static fn() => Weir::assertNotDenied('api'), AssertionFailedError::class);
    }

    public function testATestMocksTheFacade(): void
    {
        Weir::shouldReceive('attempt')->twice()->with('export')->andReturn(Decision::unlimited(), Weir::denial(30));
        $path = $this->route([], static fn() => ['wait' => Weir::attempt('export')->retryAfter]);
        $this->get($path)->assertJson(['wait' => 0]);
        $this->get($path)->assertJson(['wait' => 30]);
    }
}
