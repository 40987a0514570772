<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\CombinedLimit;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\SlowLink;
use Weir\Tests\Support\WeirTestCase;

/** Servers that answer in time, but so late that no two round trips fit in one timeout. */
final class DistanceTest extends WeirTestCase
{
    private const ROUND_TRIP = 0.3;
    private const TIMEOUT = 0.58;

    private static function strict(Store $store): SlidingWindowLimiter
    {
        return new SlidingWindowLimiter($store, 5, 3600, onFailure: OnFailure::Throw);
    }

    public function testALoginAndAPingTakeAsManyRoundTripsAsTheyNeed(): void
    {
        $link = new SlowLink($redis = new Redis([], 'secret'), self::ROUND_TRIP);
        $store = $redis->store(
            url: "{$link->url}/1",
            password: 'secret',
            timeoutSeconds: self::TIMEOUT,
            connectTimeoutSeconds: self::TIMEOUT,
        );
        $store->ping();
        self::assertSame(1, self::strict($store)->attempt('key')->used());
    }

    public function testAClusterDecidesAcrossShardsAndTellsWhereASlotHasGone(): void
    {
        $cluster = new Cluster();
        [, $source, $target] = $cluster->nodes;
        [$staying, $moving] = [$cluster->keyOn(0), $cluster->keyOn(1)];
        $links = array_map(static fn(Redis $node) => new SlowLink($node, self::ROUND_TRIP), $cluster->nodes);
        foreach ($links as $index => $link) {
            $cluster->nodes[$index]->call(
                'CONFIG',
                'SET',
                'cluster-announce-port',
                parse_url($link->url, PHP_URL_PORT),
            );
        }
        // Redis 6.2 keeps its old port in its own line, so the store asks the replica, which serves no slot.
        foreach ($cluster->nodes as $index => $node) {
            foreach (array_diff_key($links, [$index => true]) as $link) {
                $address = substr($link->url, strlen('redis://'));
                Scratch::waitUntil('the ports', static fn() => str_contains($node->call('CLUSTER', 'NODES'), $address));
            }
        }
        $limiter = self::strict($cluster->store(
            url: "redis+cluster://127.0.0.1:{$cluster->nodes[3]->port}",
            timeoutSeconds: self::TIMEOUT,
            connectTimeoutSeconds: 10,
        ));
        $limiter->peek($staying);

        foreach ([$target, $source, $cluster->nodes[0]] as $node) {
            $node->call('CLUSTER', 'SETSLOT', $cluster->slotOf($moving), 'NODE', $target->call('CLUSTER', 'MYID'));
        }
        $both = (new CombinedLimit())->add($limiter, $staying)->add($limiter, $moving);
        $both->attempt();
        self::assertSame([3, 3], array_column($both->attempt()->parts(), 'remaining'));
        self::assertSame('count=1', $source->info('errorstat_MOVED'), 'it has to be told only once');
    }
}
