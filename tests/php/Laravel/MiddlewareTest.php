<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Illuminate\Cookie\Middleware\EncryptCookies;
use Illuminate\Http\Request;
use Illuminate\Routing\Exceptions\MissingRateLimiterException;
use Illuminate\Routing\Middleware\SubstituteBindings;
use Illuminate\Session\Middleware\StartSession;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\TestWith;
use RuntimeException;
use WeakReference;
use Weir\Laravel\Algorithm;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Laravel\Middleware\RateLimit;
use Weir\Laravel\Middleware\RateLimitEarly;
use Weir\Tests\Support\LaravelTestCase;

final class MiddlewareTest extends LaravelTestCase
{
    public function testATestThatTravelsAheadFindsTheLimitReset(): void
    {
        $path = $this->route('weir:2,1');
        self::assertSame([200, 200, 429], $this->statuses($path, 3));
        $this->travel(59)->seconds();
        $this->get($path)->assertHeader('Retry-After', '1');
        $this->travel(61)->seconds();
        $this->get($path)->assertOk();
    }

    public function testDifferentNumbersCountSeparately(): void
    {
        $this->statuses($this->route('weir:100,1'), 5);
        self::assertSame([200, 200, 200, 429], $this->statuses($this->route('weir:3,1'), 4));
    }

    public function testOptionsSetTheCostAndTheAlgorithm(): void
    {
        RateLimiter::for('api', static fn() => Limit::perMinute(25));
        self::assertSame([200, 200, 429], $this->statuses($this->route('weir:api,cost=10'), 3));
        $this->get($this->route('weir:api'))->assertHeader('X-RateLimit-Remaining', '4');

        $path = $this->route('weir:60,1, Algorithm = Token_Bucket ,cost=60');
        $this->get($path)->assertOk();
        $this->get($this->route(RateLimit::of(60, algorithm: Algorithm::TokenBucket)))->assertHeader(
            'Retry-After',
            '1',
        );
        self::assertSame(RateLimitEarly::class . ':api,cost=10', RateLimitEarly::limiter('api', cost: 10));
    }

    #[TestWith(['weir:apii', '[apii]'])]
    #[TestWith(['throttle:apii', '[apii]'])]
    #[TestWith(['weir:60,1,cots=2', '[cots]'])]
    #[TestWith(['weir:60,1,cost=two', '[two]'])]
    #[TestWith(['weir:60,1,algorithm=leaky', '[leaky]'])]
    #[TestWith(['weir:60,one', '[one]'])]
    #[TestWith(['weir:60,1,prefix,extra', '[extra]'])]
    #[TestWith(['weir:api,2', 'such as cost=2, not [api,2]'])]
    public function testAMisspellingThrowsAndNamesItself(string $middleware, string $named): void
    {
        $this->reboot(['weir.replace_throttle' => true]);
        RateLimiter::for('api', static fn() => Limit::perMinute(9));
        $exception = $this->get($this->route($middleware))->exception;
        $isLaravels = $middleware === 'throttle:apii' && class_exists(MissingRateLimiterException::class);
        self::assertInstanceOf(
            $isLaravels ? MissingRateLimiterException::class : ConfigurationException::class,
            $exception,
        );
        self::assertStringContainsString($named, $exception->getMessage());
    }

    #[TestWith([[SubstituteBindings::class]])]
    #[TestWith([[EncryptCookies::class, StartSession::class, SubstituteBindings::class]])]
    public function testAnEarlyLimitRunsBeforeAuthenticationInTheStockGroups(array $group): void
    {
        Route::middlewareGroup('stock', $group);
        $path = $this->route(['stock', 'weir.early:ip', 'auth', 'weir:plan']);
        $this->withToken('wrong');
        self::assertSame([401 => 100, 429 => 50], array_count_values($this->statuses($path, 150)));
    }

    public function testTheAliasRunsAfterAuthenticationWhereverItIsListed(): void
    {
        self::assertSame([401, 401], $this->statuses($this->route(['weir:1,1', 'auth']), 2));
    }

    public function testWhatOtherPackagesToldTheRouterIsKept(): void
    {
        $this->app->make(\Illuminate\Contracts\Http\Kernel::class);
        Route::pushMiddlewareToGroup('api', 'from-a-package');
        Route::aliasMiddleware('auth', 'Overridden');
        $this->app->register(\Weir\Laravel\WeirServiceProvider::class, force: true);
        self::assertContains('from-a-package', Route::getMiddlewareGroups()['api']);
        self::assertSame('Overridden', Route::getMiddleware()['auth']);
    }

    public function testADenialLogThatCannotBeWrittenLeavesThe429(): void
    {
        ini_set('error_log', $log = \Weir\Tests\Support\Scratch::folder() . '/error.log');
        $this->reboot(['weir.log_channel' => 'denials', 'logging.channels.denials.path' => '/dev/null/denials.log']);
        $this->get($this->route('weir:0,1'))->assertStatus(429);
        self::assertStringContainsString('cannot write the denial log', file_get_contents($log));
    }

    public function testNestedMiddlewareShowsTheTightestLimit(): void
    {
        foreach ([
            ['weir:60,1,a', 'weir:2,1,a'],
            ['weir:2,1,b',  'weir:60,1,b'],
        ] as $nested) {
            $this->get($this->route($nested))->assertHeader('X-RateLimit-Limit', '2')->assertHeader(
                'X-RateLimit-Remaining',
                '1',
            );
        }
        $path = $this->route(['weir:2,1,c', 'weir:15,1,cost=10']);
        $this->get($path);
        $this->get($path)->assertStatus(429)->assertHeader('X-RateLimit-Limit', '15');
    }

    #[TestWith([['throttle:api', 'weir:api'], 6])]
    #[TestWith([['weir.early:api', 'throttle:api'], 6])]
    #[TestWith([['throttle:6,1', 'weir:6,1'], 6])]
    #[TestWith([['throttle:api', 'weir:api,cost=2'], 2])]
    #[TestWith([['throttle:api', 'weir:api,shadow=true'], 6])]
    #[TestWith([['throttle:api', 'weir:api,cost=5,shadow=true'], 6])]
    #[TestWith([['weir:api,shadow=true', 'throttle:api'], 6])]
    #[TestWith([['weir:api,cost=2,shadow=true', 'weir:api'], 6])]
    public function testMiddlewareThatARouteHasTwiceChargesOnce(array $middleware, int $admitted): void
    {
        $this->reboot(['weir.replace_throttle' => true]);
        RateLimiter::for('api', static fn() => [Limit::perMinute(6)->byIp(), Limit::perDay(6)->byIp()]);
        self::assertSame($admitted, array_count_values($this->statuses($this->route($middleware), 9))[200]);
    }

    public function testAnotherKeyASubRequestAndTheFacadeAllCharge(): void
    {
        RateLimiter::for('api', static fn() => Limit::perMinute(9));
        $inner = $this->route('weir:api');
        $this->get($this->route('weir:api', static function () use ($inner) {
            Route::dispatch(Request::create($inner));
            app()->handle(Request::create($inner));

            return (string) Weir::attempt('api')->remaining;
        }))->assertContent('5');

        $calls = 0;
        RateLimiter::for('api', static function () use (&$calls) {
            return Limit::perMinute(1)->by($calls++ % 2 ? 'user' : 'guest');
        });
        $this->get($this->route(['weir.early:api', 'weir:api']))->assertOk();
        self::assertSame([0, 0], [Weir::peek('api')->remaining, Weir::peek('api')->remaining]);
    }

    public function testTheHeadersNameTheirLimitAndShowSlotsLast(): void
    {
        RateLimiter::for('plan', static fn() => [
            Limit::concurrent(1)->named('slots'),
            Limit::perDay(2)->named('daily'),
        ]);
        RateLimiter::for('slots', static fn() => Limit::concurrent(1)->named('slots'));
        $shown = function (string|array $middleware): array {
            $headers = $this->get($this->route($middleware))->headers;

            return [$headers->get('X-RateLimit-Resource'), $headers->get('X-RateLimit-Remaining')];
        };
        self::assertSame(
            [['daily', '1'], ['daily', '0'], ['daily', '0']],
            array_map($shown, array_fill(0, 3, 'weir:plan')),
        );
        self::assertSame(['slots', '0'], $shown('weir:slots'));
        self::assertSame([null, '8'], $shown(['weir:slots', 'weir:9,1']));
        self::assertSame([null, '7'], $shown(['weir:9,1', 'weir:slots']));
    }

    public function testErrorsStreamsAndOwnResponsesGetHeaders(): void
    {
        $actions = [
            static fn() => abort(404),
            static fn() => throw new RuntimeException(),
            static fn() => response()->stream(static fn() => null),
        ];
        foreach ($actions as $index => $action) {
            $this->get($this->route('weir:9,1', $action))->assertHeader('X-RateLimit-Remaining', (string) (8 - $index));
        }
        RateLimiter::for('closed', static fn() => Limit::perMinute(0)->response(static fn(
            $request,
            $headers,
        ) => response("{$headers['Retry-After']}", 418)));
        $this
            ->get($this->route('weir:closed'))
            ->assertStatus(418)
            ->assertContent('60')
            ->assertHeader('X-RateLimit-Limit', '0');
    }

    public function testTheProblemBodyIsASetting(): void
    {
        $this->reboot(['weir.problem_json' => 'true']);
        $path = $this->route('weir:1,1');
        $this->get($path);
        $this
            ->get($path)
            ->assertStatus(429)
            ->assertHeader('Content-Type', 'application/problem+json')
            ->assertHeader('Retry-After', '60')
            ->assertJson(['status' => 429, 'retry_after' => 60]);
    }

    public function testAfterRefundsResponsesThatDoNotCount(): void
    {
        RateLimiter::for('misses', static fn() => [
            Limit::perMinute(2)->after(static fn($response) => $response->getStatusCode() === 404),
            Limit::perHour(100),
        ]);
        [$hit, $miss] = [$this->route('weir:misses'), $this->route('weir:misses', static fn() => abort(404))];
        $this->statuses($hit, 5);
        $this->get($hit)->assertOk()->assertHeader('X-RateLimit-Remaining', '2');
        self::assertSame([404, 404, 429], $this->statuses($miss, 3));
        self::assertSame(92, Weir::peek('misses')->parts()[1]->remaining);
    }

    public function testTheEventNamesTheBindingLimitButNotItsKey(): void
    {
        Event::fake([RateLimitExceeded::class]);
        RateLimiter::for('api', static fn() => [
            Limit::perMinute(1)->by('sk-secret'),
            Limit::perDay(1)->by('sk-secret')->named('daily'),
        ]);
        $this->statuses($path = $this->route('weir:api'), 2);
        Event::assertDispatchedTimes(RateLimitExceeded::class, 1);
        [[$event]] = Event::dispatched(RateLimitExceeded::class)->all();
        self::assertSame(['api', 'api/daily', 86_400.0, $path], [
            $event->limiter,
            $event->decision->name,
            $event->decision->retryAfter,
            $event->request->getPathInfo(),
        ]);
        self::assertSame('daily', $event->limit->name);
        self::assertStringNotContainsString('sk-secret', print_r([$event->limit, $event->decision], return: true));
    }

    public function testTheFacadeSharesTheRoutesCount(): void
    {
        RateLimiter::for('api', static fn($request) => [
            Limit::perMinute(2)->byIp()->named('brief'),
            Limit::perDay(9)->byIp(),
        ]);
        RateLimiter::for('open', static fn() => Limit::none());
        $this->get($path = $this->route('weir:api'));
        self::assertSame([1, 0], [Weir::peek('api')->remaining, Weir::attempt('api')->remaining]);
        $this->get($path)->assertStatus(429);
        Weir::reset('api', only: 'brief');
        self::assertSame([2, 7], array_column(Weir::peek('api')->parts(), 'remaining'));
        Weir::reset('api');
        self::assertSame([2, 9], array_column(Weir::peek('api')->parts(), 'remaining'));
        self::assertTrue(Weir::attempt('open')->allowed);

        $this->expectExceptionMessage('[apii]');
        Weir::reset('apii');
    }

    public function testALongLivedWorkerKeepsNothingOfARequest(): void
    {
        $middleware = $this->app->make(RateLimit::class);
        $request = \Illuminate\Http\Request::create('/')->setUserResolver(static fn() => new User([
            'id' => 1,
            'plan' => 'free',
        ]));
        $middleware->handle($request, static fn() => response('ok'), 'plan');
        $watch = WeakReference::create($request);
        $request = $request->duplicate()->setUserResolver(static fn() => new User(['id' => 2, 'plan' => 'pro']));
        self::assertNull($watch->get());
        self::assertSame(
            '19',
            $middleware->handle($request, static fn() => response('ok'), 'plan')->headers->get('X-RateLimit-Remaining'),
        );
    }
}
