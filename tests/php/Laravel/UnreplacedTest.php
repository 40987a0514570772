<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Http\Exceptions\ThrottleRequestsException;
use Illuminate\Queue\Middleware\RateLimited;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\TestWith;
use stdClass;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Tests\Support\LaravelTestCase;

/** A Weir Limit means what it says, also where nothing of Laravel's is replaced. */
final class UnreplacedTest extends LaravelTestCase
{
    #[TestWith([ThrottleRequests::class])]
    #[TestWith([ThrottleRequestsWithRedis::class])]
    public function testThrottleRunsAWeirLimitOnWeir(string $throttle): void
    {
        $this->reboot(['weir.replace_throttle' => false, 'database.redis' => ['default' => []]]);
        $limits = [
            'cost' => [Limit::perMonth(10_000)->cost(4000), [200, 200, 429]],
            'shadow' => [Limit::perMinute(1)->shadow(), [200, 200, 200]],
            'slot' => [Limit::concurrent(1), [200, 200, 200]],
        ];
        foreach ($limits as $name => [$limit, $statuses]) {
            RateLimiter::for($name, static fn() => $limit);
            self::assertSame($statuses, $this->statuses($this->route("{$throttle}:{$name}"), 3), $name);
        }
        self::assertSame(2000, Weir::peek('cost')->remaining);
    }

    public function testLaravelsLimitsBesideItStayInTheCacheAndAllAreChargedOrNone(): void
    {
        $this->reboot(['weir.replace_throttle' => false, 'weir.replace_rate_limiter' => false]);
        $calls = 0;
        RateLimiter::for('api', static function ($request) use (&$calls) {
            $calls++;
            $quota = $request->has('rows') ? [Limit::perDay(10)->by('ann')->cost($request->integer('rows'))] : [];

            return [LaravelLimit::perMinute(2)->by('ann'), ...$quota];
        });
        $path = $this->route('throttle:api');
        $status = fn(string $query) => $this->get("{$path}?{$query}")->getStatusCode();
        self::assertSame([200, 429, 200, 429], array_map($status, ['', 'rows=11', 'rows=4', 'rows=4']));
        self::assertSame([4, 2], [$calls, cache(md5('apiann'))]);
        $this->travel(2)->minutes();
        self::assertSame([200, 429], array_map($status, ['rows=6', 'rows=1']));
    }

    public function testASharedLimitIsNotMadeOneForEachHost(): void
    {
        $this->deploy(['weir.replace_throttle' => false, 'weir.replace_rate_limiter' => false, 'weir.url' => null]
        + ['cache.default' => 'database', 'cache.stores.database' => ['driver' => 'database', 'table' => 'cache']]);
        RateLimiter::for('api', static fn() => Limit::perMinute(1));
        self::assertInstanceOf(ConfigurationException::class, $this->get($this->route('throttle:api'))->exception);
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testLaravelsOtherMiddlewareRefusesAnOptionThatItWouldDrop(bool $replacesRateLimiter): void
    {
        $this->reboot(['weir.replace_rate_limiter' => $replacesRateLimiter]);
        $job = static fn() => (new RateLimited('vendor'))->handle(new stdClass(), static fn() => 'ran');
        $own = new class(RateLimiter::getFacadeRoot()) extends ThrottleRequests {};
        $route = static fn() => $own->handle(request(), static fn() => response('ran'), 'vendor')->getContent();

        RateLimiter::for('vendor', static fn() => Limit::perMinute(5));
        self::assertSame(['ran', 'ran'], [$job(), $route()]);
        foreach ([
            Limit::perMinute(5)->cost(2),
            Limit::perMonth(5),
            Limit::concurrent(1),
            Limit::perDay(5)->shadow(),
        ] as $limit) {
            RateLimiter::for('vendor', static fn() => [$limit]);
            $this->assertThrows($job, ConfigurationException::class, 'Weir\Laravel\Jobs\RateLimited');
            $this->assertThrows($route, ConfigurationException::class, 'the weir middleware');
            self::assertSame([$limit], RateLimiter::limiter('vendor')(request()));
        }

        RateLimiter::for('vendor', static fn() => [Limit::perMinute(5)->byLogin('a'), Limit::perDay(9)->byLogin('a')]);
        $this->assertThrows($route, ConfigurationException::class, 'byLogin()');

        RateLimiter::for('vendor', static fn() => Limit::perSecond(1, 0.5)->by('half'));
        if ($replacesRateLimiter) {
            $route();
            $this->assertThrows($route, ThrottleRequestsException::class);
        } else {
            $this->assertThrows($route, ConfigurationException::class, 'the fraction of a second');
        }
    }
}
