<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/**
 * State as released versions stored it. Never regenerate these files: add a pair for a new format.
 *
 * Each holds, under the prefix "format:" and for limits of 100 in ten years, unnamed and named "plan": for
 * "client", one call at each of the first 20 seconds; for "blocked", one call and a block of 500 seconds. The segment's
 * records have had their expiry moved to the far future.
 */
final class FormatTest extends WeirTestCase
{
    private const CASES = __DIR__ . '/../../cases';

    public function testFormatOneOpensInRedis(): void
    {
        $redis = new Redis();
        foreach (json_decode(
            file_get_contents(self::CASES . '/format-1.redis.json'),
            associative: true,
        ) as $key => $value) {
            $redis->call(is_array($value) ? 'RPUSH' : 'SET', $key, ...array_map(hex2bin(...), (array) $value));
        }
        $this->assertIsWhole($redis->url());
    }

    public function testFormatOneOpensInSharedMemory(): void
    {
        $url = Scratch::segment();
        $file = (new Store($url))->describe()['segment'];
        $segment = gzdecode(file_get_contents(self::CASES . '/format-1.segment.gz'));
        // This byte names glibc's lock, which a build on musl refuses. A free lock reads as free to both.
        if (str_contains(file_get_contents('/proc/self/maps'), '-musl')) {
            $segment[12] = "\2";
        }
        file_put_contents($file, $segment);
        chmod($file, 0o600);
        $this->assertIsWhole($url);
    }

    private function assertIsWhole(string $url): void
    {
        $store = $this->store('memory', url: $url, prefix: 'format:');
        $this->now = 100;
        foreach (self::product(self::ALGORITHMS, ['', 'plan']) as $case => [$algorithm, $name]) {
            $limiter = self::limiter($algorithm, $store, 100, self::TEN_YEARS, name: $name === '' ? null : $name);
            $client = $limiter->attempt('client');
            self::assertSame([21, false], [$client->used(), $client->degraded], $case);
            self::assertSame(
                [1, 400.0],
                [$limiter->peek('blocked')->used(), $limiter->peek('blocked')->retryAfter],
                $case,
            );
        }
    }
}
