<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\StoreException;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Sentinels;
use Weir\Tests\Support\SlowLink;
use Weir\Tests\Support\WeirTestCase;

final class SentinelTest extends WeirTestCase
{
    public function testItFindsThePrimaryPastASilentAndADeadSentinel(): void
    {
        $this->captureLog();
        $servers = new Sentinels();
        self::assertThrows(
            StoreException::class,
            'wrong password',
            $servers->store(sentinelPassword: 'wrong')->ping(...),
        );
        $misnamed = $servers->store(url: "redis+sentinel://127.0.0.1:{$servers->sentinels[0]->port}/other");
        self::assertThrows(StoreException::class, 'no service of that name', $misnamed->ping(...));

        $servers->sentinels[0]->freeze();
        $servers->sentinels[1]->kill();
        $limiter = new SlidingWindowLimiter($servers->store(), 5, 60, onFailure: OnFailure::Throw);
        self::assertSame([true, 1], [$limiter->allow('key'), $servers->primary->call('DBSIZE')]);

        $servers->sentinels[2]->freeze();
        usleep(1_050_000);
        self::assertSame(2, $limiter->attempt('key')->used(), 'the primary serves on without its sentinels');
        $servers->primary->freeze();
        self::assertThrows(StoreException::class, 'timed out', static fn() => $limiter->peek('key'));
        $servers->primary->thaw();
        self::assertSame(3, $limiter->attempt('key')->used(), 'even after a slow reply');
    }

    public function testItLeavesAPrimaryThatWasReplacedButStillTakesWritesEvenIfItsSentinelIsDistant(): void
    {
        $servers = new Sentinels();
        $link = new SlowLink($servers->sentinels[0], 0.3);
        $url = str_replace('redis:', 'redis+sentinel:', "{$link->url}/main");
        $store = $servers->store(url: $url, timeoutSeconds: 0.58, connectTimeoutSeconds: 10);
        $limiter = new SlidingWindowLimiter($store, 5, 600, onFailure: OnFailure::Throw);
        $limiter->allow('key');
        $servers->waitUntilReadyToFailOver();
        $servers->sentinels[0]->call('SENTINEL', 'FAILOVER', 'main');
        $servers->waitUntilFailedOver();
        usleep(1_050_000);

        $before = $servers->replica->call('DBSIZE');
        self::assertSame([2, true], [$limiter->attempt('key')->used(), $limiter->allow('new')]);
        self::assertSame($before + 1, $servers->replica->call('DBSIZE'));
    }

    public function testItFollowsAFailoverAfterThePrimaryDies(): void
    {
        $this->captureLog();
        $servers = new Sentinels();
        $limiter = new SlidingWindowLimiter($servers->store(), 5, 600);
        $limiter->allow('key');
        $servers->waitUntilReadyToFailOver();
        $servers->primary->kill();
        self::assertTrue($limiter->attempt('key')->degraded);

        $servers->waitUntilFailedOver();
        Scratch::waitUntil('the new primary', static fn() => !$limiter->peek('key')->degraded, 5);
        self::assertSame(3, $limiter->attempt('key')->used(), 'with the one in the outage');
    }
}
