<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Http\Request;
use Illuminate\Queue\Events\JobProcessing;
use Illuminate\Support\Facades\Cache;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use Weir\Decision;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Tests\Support\LaravelTestCase;

final class EventsTest extends LaravelTestCase
{
    public function testAQueuedListenerGetsTheFactsAndNoSecrets(): void
    {
        $listener = new class implements ShouldQueue {
            public static array $heard = [];

            public function handle(object $event): void
            {
                self::$heard[] = $event;
            }
        };
        class_exists('QueuedListener') || class_alias($listener::class, 'QueuedListener');
        config(['queue.default' => 'sync', 'queue.connections.sync' => ['driver' => 'sync']]);
        Event::listen([RateLimitExceeded::class, RateLimitWouldExceed::class], 'QueuedListener');
        $stored = '';
        Event::listen(static function (JobProcessing $event) use (&$stored): void {
            $stored .= $event->job->getRawBody();
        });
        RateLimiter::for('api', static fn() => [
            Limit::perMinute(2)
                ->by('sk-secret')
                ->named('real')
                ->lockout(90)
                ->response(static fn() => response('', 418)),
            Limit::perHour(1)
                ->named('trial')
                ->shadow()
                ->after(static fn() => true),
        ]);
        $path = $this->route('weir:api');
        self::assertSame([200, 200, 418], $this->withToken('sk-secret')->statuses("{$path}?token=sk-secret", 3));

        [$trial, , $real] = $listener::$heard;
        self::assertSame(['trial', true], [Weir::nameOf($trial->decision), $trial->decision->wouldDeny]);
        self::assertSame(['api', 'real', 'address 127.0.0.1', '127.0.0.1', $path, 90.0, true, 2], [
            $real->limiter,
            $real->limit->name,
            $real->label,
            $real->request->ip(),
            $real->request->getPathInfo(),
            $real->decision->retryAfter,
            $real->decision->startedLockout,
            $real->decision->used(),
        ]);
        self::assertEqualsCanonicalizing(
            array_keys(get_class_vars(Decision::class)),
            array_keys(get_object_vars($real->decision)),
        );
        self::assertStringNotContainsString('sk-secret', $stored);
        self::assertEquals($real->decision, unserialize(serialize($real))->decision);
        Weir::labelUsing(static fn() => "\xff");
        $this->get($path)->assertStatus(418);
        self::assertSame('address 127.0.0.1 as ?', end($listener::$heard)->label);
        $garbled = new Request(server: ['HTTP_HOST' => "\xff", 'REQUEST_URI' => "/\xff"]);
        self::assertNotFalse(json_encode(serialize(new RateLimitDegraded('api', $garbled, Decision::unlimited()))));
        self::assertNull(unserialize(serialize(new RateLimitDegraded('api', null, Decision::unlimited())))->request);
    }

    public function testTheReplacedRateLimiterDeniesAndTellsWithNoRequestBound(): void
    {
        $this->reboot(['weir.replace_rate_limiter' => true]);
        $heard = [];
        Event::listen(static function (RateLimitExceeded $event) use (&$heard): void {
            // As a listener that throttles its own alerts does.
            $heard[] = [$event->limiter, $event->label, RateLimiter::attempt('alerts', 1, static fn() => true)];
        });
        $request = $this->app['request'];
        unset($this->app['request']);
        RateLimiter::hit('key');
        $answers = [RateLimiter::tooManyAttempts('key', 1), RateLimiter::attempt('key', 1, static fn() => true)];
        $this->app->instance('request', $request);

        self::assertSame([true, false], $answers);
        self::assertSame(
            [
                ['RateLimiter', 'no request', true],
                ['RateLimiter', 'no request', false],
            ],
            $heard,
        );
    }

    public function testABanGrowsWithEachOffence(): void
    {
        RateLimiter::for('search', static fn() => Limit::perMinute(2)->byIp()->lockout(60));
        Event::listen(static function (RateLimitExceeded $event): void {
            if ($event->limiter === 'search' && $event->decision->startedLockout) {
                $offences = RateLimiter::hit("offences:{$event->limit->key}", 7 * 86_400);
                Weir::block('search', min(60 * (2 ** ($offences - 1)), 86_400), $event->request);
            }
        });
        $path = $this->route('weir:search');
        foreach ([60, 120, 240] as $seconds) {
            self::assertSame([200, 200], $this->statuses($path, 2));
            foreach (range(1, 4) as $_) {
                $this->get($path)->assertStatus(429)->assertHeader('Retry-After', (string) $seconds);
            }
            $this->travel($seconds)->seconds();
        }
    }

    public function testOneCustomerGetsAHigherLimitForAWhile(): void
    {
        RateLimiter::for('api', static fn(Request $request) => Limit::perHour(Cache::get(
            "limit:{$request->user()->id}",
            2,
        ))->by($request->user()->id));
        $path = $this->actingAs(new User(['id' => 42]))->route('weir:api');
        self::assertSame([200, 200, 429], $this->statuses($path, 3));
        Cache::put('limit:42', 3, now()->addDay());
        self::assertSame([200, 429], $this->statuses($path, 2));
        $this->travel(25)->hours();
        self::assertSame([200, 200, 429], $this->statuses($path, 3));
    }
}
