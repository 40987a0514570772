<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Cache;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Laravel\Limit;
use Weir\Store;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

final class SettingsTest extends LaravelTestCase
{
    #[TestWith([false, 429, 'as configured'])]
    #[TestWith([true, 200, 'WEIR_TENANTS=false'])]
    public function testACachePrefixThatEachDeployChangesNeedBeNoTenant(bool $tenants, int $status, string $why): void
    {
        $settings = [
            'weir.url' => Redis::shared()->url(),
            'weir.prefix' => Scratch::name() . ':',
            'weir.tenants' => $tenants,
            'weir.timeout_seconds' => 10,
            'cache.default' => 'redis',
            'cache.stores.redis' => ['driver' => 'redis'],
            'database.redis.default' => ['host' => '127.0.0.1', 'port' => Redis::shared()->port],
        ];
        foreach (['release-1' => 200, 'release-2' => $status] as $release => $expected) {
            $this->deploy($settings);
            Cache::store()->getStore()->setPrefix($release);
            $this->get($this->route('weir:1,1'))->assertStatus($expected);
        }
        $inUse = $this->app->make(Store::class)->describe()['prefix'];
        foreach (['about --only=weir', 'weir:status'] as $command) {
            Artisan::call($command);
            self::assertMatchesRegularExpression("/{$inUse}\"? \\(.*{$why}/", Artisan::output());
        }
    }

    public function testTheNextDecisionFollowsAChangedSetting(): void
    {
        ini_set('error_log', Scratch::folder() . '/error.log');
        $redis = new Redis();
        $redis->kill();
        $this->deploy(['weir.url' => $redis->url(), 'weir.replace_rate_limiter' => true]);
        $answers = fn() => [
            $this->get($this->route('weir:9,1'))->getStatusCode(),
            RateLimiter::tooManyAttempts('a', 9),
        ];
        self::assertSame([200, false], $answers());
        config(['weir.on_failure' => 'deny']);
        self::assertSame([503, true], $answers());

        $this->reboot([]);
        self::assertSame([200, 200, 429], $this->statuses($path = $this->route('weir:2,1'), 3));
        config(['weir.algorithm' => 'token-bucket', 'weir.problem_json' => true]);
        $this->statuses($path, 2);
        $this->get($path)->assertJson(['retry_after' => 30]);
    }

    #[TestWith([true])]
    #[TestWith([false])]
    public function testHeadersCanBeSwitchedOff(bool $everywhere): void
    {
        $this->reboot(['weir.headers' => $everywhere ? 'off' : null]);
        $limit = static fn() => $everywhere ? Limit::perMinute(1) : Limit::perMinute(1)->withoutHeaders();
        RateLimiter::for('pin', $limit);
        RateLimiter::for('page', static fn() => $limit()->response(static fn() => response('no', 429)));
        RateLimiter::for('passed-on', static fn() => $limit()->response(
            static fn($_, $all) => response('', 429, $all),
        ));
        $told = fn(string $path) => array_values(preg_grep('/rate|retry/', $this->get($path)->headers->keys()));
        foreach (['pin' => ['retry-after'], 'page' => [], 'passed-on' => ['retry-after']] as $limiter => $onDenial) {
            $path = $this->route("weir:{$limiter}");
            self::assertSame([[], $onDenial], [$told($path), $told($path)], $limiter);
        }
    }

    public function testAHiddenLimitLeavesTheHeadersToTheOthers(): void
    {
        RateLimiter::for('pin', static fn() => [Limit::perHour(3)->withoutHeaders(), Limit::perMinute(60)]);
        $this->get($this->route('weir:pin'))->assertHeader('X-RateLimit-Remaining', '59');
    }
}
