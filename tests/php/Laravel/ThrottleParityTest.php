<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Http\Exceptions\ThrottleRequestsException;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Support\LaravelTestCase;

/** Sends the same requests through Laravel's `throttle` and through its replacement. */
final class ThrottleParityTest extends LaravelTestCase
{
    public static function forms(): iterable
    {
        $numeric = [
            '',
            ':3',
            ':3,1',
            ':3,1,prefix',
            ':3,1,a=b',
            ':2|4,1',
            ':2|quota,1',
            ':3,0.5',
            ':3,10',
            ':3,0',
            ':5000000,1',
        ];
        foreach ($numeric as $arguments) {
            yield "throttle{$arguments}" => ["throttle{$arguments}", null];
        }
        yield 'with()' => [ThrottleRequests::with(3, 1, 'prefix'), null];
        yield 'using()' => [ThrottleRequests::using('named'), static fn() => Limit::perMinute(3)];

        $named = [
            'by' => static fn($request) => Limit::perMinute(3)->by($request->user()->id ?? $request->ip()),
            'an array' => static fn($request) => [
                Limit::perMinute(3)->by("m{$request->ip()}"),
                Limit::perHour(500)->by('all'),
            ],
            'none' => static fn() => Limit::none(),
            'none in an array' => static fn() => [Limit::none()->by('a'), Limit::perMinute(3)->by('b')],
            'forty limits' => static fn() => array_map(
                static fn($n) => Limit::perMinute($n === 1 ? 3 : 500)->by($n),
                range(1, 40),
            ),
            'null' => static fn() => null,
            'an empty array' => static fn() => [],
            'a response' => static fn() => response('closed', 403),
            'a response callback' => static fn() => Limit::perMinute(3)->response(static fn(
                $request,
                array $headers,
            ) => response(['wait' => $headers['Retry-After']], 418, $headers)),
        ];
        if (method_exists(Limit::class, 'after')) {
            $named['a collection'] = static fn() => collect([Limit::perMinute(3)]);
            $named['after'] = static fn() => Limit::perMinute(3)->after(
                static fn() => request()->ip() === '203.0.113.1',
            );
        }
        foreach ($named as $name => $limiter) {
            yield $name => ['throttle:named', $limiter];
        }
    }

    #[DataProvider('forms')]
    public function testTheAnswersAreTheSame(string $middleware, ?\Closure $limiter): void
    {
        [$laravel, $weir] = [
            $this->transcript(false, $middleware, $limiter),
            $this->transcript(true, $middleware, $limiter),
        ];
        self::assertNotContains(500, array_column($laravel, 'status'));
        // The documented differences: Weir always sends Reset, and no headers for a window of no length.
        foreach ($laravel as $index => $answer) {
            if (str_ends_with($middleware, ',0')) {
                $laravel[$index] = array_replace($answer, ['limit' => null, 'remaining' => null]);
            } elseif ($answer['limit'] !== null && $answer['reset'] === null) {
                self::assertNotNull($weir[$index]['reset']);
                $weir[$index]['reset'] = null;
            }
        }
        // Above a million the counter takes over, which still weighs the previous window.
        $compared = str_contains($middleware, '5000000') ? 24 : null;
        self::assertSame(array_slice($laravel, 0, $compared), array_slice($weir, 0, $compared));
    }

    private function transcript(bool $replaced, string $middleware, ?\Closure $limiter): array
    {
        $this->reboot(['weir.replace_throttle' => $replaced]);
        RateLimiter::for('named', $limiter ?? static fn() => null);
        $path = $this->route($middleware);
        $answers = [];
        foreach ([0, 61, 700] as $second) {
            $this->travelTo(now()->setTimestamp(1_800_000_000 + $second));
            foreach ([['203.0.113.2', null], ['203.0.113.1', null], ['203.0.113.1', 7], ['203.0.113.3', 8]] as [
                $address,
                $id,
            ]) {
                $id === null
                    ? $this->app['auth']->forgetGuards()
                    : $this->actingAs(new User(['id' => $id, 'quota' => 5]));
                foreach (range(1, 6) as $_) {
                    $response = $this->getFrom($address, $path);
                    $answers[] = [
                        'status' => $response->getStatusCode(),
                        'body' => $response->getContent(),
                        'exception' => $response->exception instanceof ThrottleRequestsException,
                        'limit' => $response->headers->get('X-RateLimit-Limit'),
                        'remaining' => $response->headers->get('X-RateLimit-Remaining'),
                        'reset' => $response->headers->get('X-RateLimit-Reset'),
                        'wait' => $response->headers->get('Retry-After'),
                    ];
                }
            }
        }

        return $answers;
    }

    public function testItIsOffByDefaultAndOnAsPeopleTypeIt(): void
    {
        $onWeir = fn(string $middleware) => $this->get($this->route($middleware))->headers->has('X-RateLimit-Reset');
        self::assertFalse($onWeir('throttle:3,1'));
        $this->reboot(['weir.replace_throttle' => ' ON ']);
        self::assertTrue($onWeir('throttle:3,1'));
        self::assertTrue($onWeir(ThrottleRequestsWithRedis::with(3, 1)));

        $subclass = new class($this->app->make(\Illuminate\Cache\RateLimiter::class)) extends ThrottleRequests {};
        class_alias($subclass::class, 'OwnThrottle');
        self::assertFalse($onWeir('OwnThrottle:3,1'));
    }

    public function testTheExceptionAlwaysHasARetryAfter(): void
    {
        $this->reboot(['weir.replace_throttle' => true]);
        self::assertSame(60, $this->get($this->route('throttle:0,1'))->exception->getHeaders()['Retry-After']);
        $this->get($this->route('weir:0,1'))->assertStatus(429)->assertHeaderMissing('Retry-After');
    }

    public function testAnEmptyAttributeIsAnErrorOnlyWhereLaravelMakesItOne(): void
    {
        foreach (['throttle:quota', 'throttle:10|quota', 'throttle:quota,1'] as $middleware) {
            $fails = array_map(function (bool $replaced) use ($middleware): bool {
                $this->reboot(['weir.replace_throttle' => $replaced]);

                return $this
                    ->actingAs(new User(['id' => 1, 'quota' => null]))
                    ->get($this->route($middleware))
                    ->isServerError();
            }, [false, true]);
            self::assertSame($fails[0], $fails[1], $middleware);
        }
    }

    public function testWithoutMiddlewareStillWorks(): void
    {
        $this->reboot(['weir.replace_throttle' => true]);
        Route::get('/exempt', static fn() => 'ok')->middleware('throttle:1,1')->withoutMiddleware('throttle:1,1');
        self::assertSame([200, 200], $this->statuses('/exempt', 2));
        $path = $this->route('throttle:1,1');
        self::assertSame([200, 429], $this->statuses($path, 2));
        $this->withoutMiddleware(ThrottleRequests::class)->get($path)->assertOk();
    }
}
