<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\TestWith;
use RuntimeException;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Tests\Support\LaravelTestCase;

/** Concurrent limits in a worker that serves many requests, where no script's end frees a slot. */
final class SlotsTest extends LaravelTestCase
{
    protected function setUp(): void
    {
        parent::setUp();
        RateLimiter::for('one', static fn() => [
            Limit::concurrent(1)->named('slot'),
            Limit::perDay(100)->named('calls'),
        ]);
    }

    private static function held(): int
    {
        return Weir::peek('one', only: 'slot')->used();
    }

    #[TestWith(['weir:one'])]
    #[TestWith(['weir:one,cost=10'])]
    public function testASlotIsHeldUntilTheResponseHasBeenSent(string $middleware): void
    {
        [$kernel, $path] = [$this->app->make(Kernel::class), $this->route($middleware)];
        $response = $kernel->handle($first = Request::create($path));
        $this->get($path)->assertStatus(429)->assertHeader('Retry-After', '1');
        $kernel->terminate($first, $response);
        self::assertSame([200, 200], $this->statuses($path, 2));
        self::assertSame($middleware === 'weir:one' ? 3 : 30, Weir::peek('one', only: 'calls')->used());
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testAStreamHoldsItsSlotUntilItEnds(bool $throws): void
    {
        $during = null;
        $work = static function () use (&$during, $throws) {
            $during = self::held();

            return $throws ? throw new RuntimeException('cut off') : '';
        };
        $path = $this->route('weir:one', static fn() => new StreamedResponse($work));
        $send = $this->app->make(Kernel::class)->handle(Request::create($path))->sendContent(...);
        $throws ? $this->assertThrows($send, RuntimeException::class, 'cut off') : $send();
        self::assertSame([1, 0], [$during, self::held()]);
    }

    public function testAnExceptionOrALaterDenialFreesTheSlot(): void
    {
        $fails = $this->route('weir:one', static fn() => throw new RuntimeException());
        self::assertSame([500, 500], $this->statuses($fails, 2));
        $this->get($this->route(['weir:one', 'weir:0,1']))->assertStatus(429);
        self::assertSame(0, self::held());

        $this->withoutExceptionHandling()->assertThrows(fn() => $this->get($fails), RuntimeException::class);
        self::assertSame([0, 4], [self::held(), Weir::peek('one', only: 'calls')->used()]);
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testASubRequestHasItsOwnSlotsAndDecisions(bool $fakesEvents): void
    {
        $fakesEvents && Event::fake();
        RateLimiter::for('ai', static fn() => [Limit::perDay(1000)->named('tokens'), Limit::concurrent(1)]);
        $inner = $this->route('weir:one', static fn() => Weir::settle('calls', 5));
        $status = static fn() => app()->handle(Request::create($inner))->getStatusCode();
        $outer = $this->route([], static function () use ($status) {
            $isAllowed = Weir::attempt('ai')->allowed;
            $statuses = [$status(), $status()];
            Weir::settle('tokens', 30);

            return [$isAllowed, ...$statuses];
        });
        self::assertSame([[true, 200, 200], [true, 200, 200]], [
            $this->get($outer)->json(),
            $this->get($outer)->json(),
        ]);
        self::assertSame([60, 20], [
            Weir::peek('ai', only: 'tokens')->used(),
            Weir::peek('one', only: 'calls')->used(),
        ]);

        $stream = $this->route(
            'weir:one',
            static fn() => new StreamedResponse(static function (): void {
                Weir::settle('calls', 5);
                Weir::settle('tokens', 30);
            }),
        );
        $this->get($this->route('weir:ai', static fn() => app()->handle(Request::create($stream))))->streamedContent();
        self::assertSame([90, 25], [
            Weir::peek('ai', only: 'tokens')->used(),
            Weir::peek('one', only: 'calls')->used(),
        ]);
    }

    public function testASubRequestThroughTheRouterHasItsOwnSlotsAndDecisions(): void
    {
        RateLimiter::for('ai', static fn(Request $request) => [
            Limit::perDay(1000)->by($request->query('team'))->named('tokens')->cost(10),
            Limit::concurrent(2),
        ]);
        $inner = $this->route('weir:ai', static fn() => Weir::settle('tokens', 1));
        $outer = $this->route('weir:ai', static function () use ($inner) {
            foreach (range(1, 3) as $_) {
                Route::dispatch(Request::create("{$inner}?team=inner"));
            }
            Weir::settle('tokens', 500);
        });
        $this->get("{$outer}?team=outer")->assertOk();
        $used = static fn(string $team) => Weir::peek('ai', Request::create("/?team={$team}"), 'tokens')->used();
        self::assertSame([3, 500], [$used('inner'), $used('outer')]);
    }

    public function testTerminatingASubRequestLeavesTheOuterOnesSlot(): void
    {
        $inner = $this->route([]);
        $outer = $this->route('weir:one', static function () use ($inner) {
            $kernel = app(Kernel::class);
            $kernel->terminate($request = Request::create($inner), $kernel->handle($request));

            return [self::held()];
        });
        self::assertSame([[1], 0], [$this->get($outer)->json(), self::held()]);
    }

    public function testALimitBeyondTheRangeIsCutToIt(): void
    {
        RateLimiter::for('any', static fn() => Limit::concurrent(PHP_INT_MAX, holdSeconds: PHP_INT_MAX));
        $this->get($this->route('weir:any'))->assertOk()->assertHeader('X-RateLimit-Limit', '100000');
    }

    public function testSlotsThatCodeTookEndWithTheRequest(): void
    {
        RateLimiter::for('two', static fn() => Limit::concurrent(2));
        $path = $this->route([], static fn() => array_map(static fn() => Weir::attempt('two')->allowed, range(1, 3)));
        self::assertSame([true, true, false], $this->get($path)->json());
        self::assertSame([true, true, false], $this->get($path)->json());
    }
}
