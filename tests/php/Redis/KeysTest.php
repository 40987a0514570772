<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\CombinedLimit;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\StoreException;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** What Weir leaves in Redis, and what it makes of what it finds there. */
final class KeysTest extends WeirTestCase
{
    private Redis $redis;
    private string $prefix;

    protected function setUp(): void
    {
        [$this->redis, $this->prefix] = [Redis::shared(), Scratch::name() . ':'];
    }

    private function keys(string $pattern = '*'): array
    {
        return $this->redis->call('KEYS', $this->prefix . $pattern);
    }

    #[DataProvider('algorithms')]
    public function testEveryKeyExpiresOnceItIsOfNoUse(string $algorithm): void
    {
        $limiter = self::limiter(
            $algorithm,
            self::liveStore('redis', prefix: $this->prefix),
            20,
            60,
            lockoutSeconds: 200,
        );
        $limiter->peek('peeked');
        $limiter->attempt('free', 0);
        $limiter->attempt('denied', 21);
        self::assertSame([], $this->keys());

        self::admitted($limiter, 16, 'charged');
        $limiter->attempt('charged')->refund();
        $limiter->attempt('refunded', 20)->refund();
        self::admitted($limiter, 21, 'locked');
        $limiter->block('blocked', 200);
        foreach (['charged' => 121, 'refunded' => 121, 'locked' => 201, 'blocked' => 201] as $key => $atMost) {
            $life = $this->redis->call('PTTL', $this->keys("*{$key}*")[0]) / 1000;
            self::assertGreaterThan($limiter->peek($key)->resetAfter, $life, $key);
            self::assertLessThanOrEqual($atMost, $life, $key);
        }

        self::limiter($algorithm, $this->store('redis', prefix: $this->prefix), 1, 1)->allow('injected');
        self::assertGreaterThan(3590, $this->redis->call('TTL', $this->keys('*injected*')[0]));
    }

    public function testALogThatKeepsGrowingKeepsItsExpiryAhead(): void
    {
        $limiter = new SlidingWindowLimiter(self::liveStore('redis', prefix: $this->prefix), 100, 60);
        foreach (range(1, 13) as $_) {
            $limiter->allow('key');
            usleep(100_000);
        }
        self::assertGreaterThan($limiter->peek('key')->resetAfter, $this->redis->call('PTTL', $this->keys()[0]) / 1000);
    }

    #[TestWith([1], 'costs of 1, which are walked')]
    #[TestWith([2], 'other costs, which are searched')]
    public function testALogHasTheSameBytesAndExpiryWhetherItIsDecidedAloneOrWithOthers(int $highestCost): void
    {
        $inMemory = new SlidingWindowLimiter($this->store('memory'), 60, 7200);
        $store = $this->store('redis', prefix: $this->prefix, denialCacheSeconds: 0);
        [$log, $other] = [new SlidingWindowLimiter($store, 60, 7200), self::limiter('fixed', $store, 1000, 60)];
        $stored = function (string $key): array {
            $chunks = $this->redis->call('LRANGE', $name = $this->keys("*{$key}*1s*")[0], 0, -1);
            self::assertBetween(7100, 7201, $this->redis->call('TTL', $name));

            // Without its generation, which is drawn by chance.
            return [substr_replace(array_pop($chunks), '', 26, 2), ...$chunks];
        };
        mt_srand(1);
        foreach (range(1, 300) as $_) {
            [$cost, $this->now] = [
                mt_rand(1, $highestCost),
                $this->now + (mt_rand(0, 40) === 0 ? mt_rand(0, 9000) : mt_rand(0, 300)),
            ];
            $alone = $log->attempt('alone', $cost);
            [$together] = (new CombinedLimit())
                ->add($log, 'together', $cost)
                ->add($other, 'x')
                ->attempt()
                ->parts();
            self::assertSame(json_encode($together), json_encode($alone));
            self::assertSame(json_encode($inMemory->attempt('key', $cost)), json_encode($alone));
            self::assertSame($stored('together'), $stored('alone'));
        }
    }

    public function testAnAdmissionClearsALogsEndedLockOutAndKeepsTheRest(): void
    {
        $log = new SlidingWindowLimiter($this->store('redis', prefix: $this->prefix), 5, 60);
        $first = $log->attempt('key');
        $log->block('key', 10);
        $this->now = 20;
        self::assertSame(3, $log->attempt('key')->remaining);

        $tail = $this->redis->call('LINDEX', $this->keys()[0], -1);
        self::assertSame(str_repeat("\0", 7), substr($tail, 28, 7));
        $first->refund();
        self::assertSame(4, $log->peek('key', 0)->remaining);
    }

    #[DataProvider('algorithms')]
    public function testAFullKeyThatLosesItsTtlStillFreesUpOnTime(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->store('redis', prefix: $this->prefix), 2, 60);
        $wait = $limiter->attempt('key', 2)->resetAfter;
        $this->redis->call('PERSIST', $this->keys()[0]);
        $this->now = $wait;
        self::assertTrue($limiter->allow('key', 2));
        self::assertGreaterThan(0, $this->redis->call('TTL', $this->keys()[0]));
    }

    public function testKeysStayReadableUpTo128Bytes(): void
    {
        $limiter = new SlidingWindowLimiter($this->store('redis', prefix: $this->prefix), 1, 60, 'login');
        [$short, $long] = [str_repeat('é', 64), str_repeat('k', 129)];
        $limiter->allow($short);
        $limiter->allow($long);
        self::assertEqualsCanonicalizing(
            ["{$this->prefix}{:{$short}}1s:60@login", "{$this->prefix}{#" . hash('sha256', $long) . '}1s:60@login'],
            $this->keys(),
        );
    }

    public function testALogIsSearchedNotWalked(): void
    {
        $limiter = new SlidingWindowLimiter($this->store('redis', prefix: $this->prefix), 20_000, 60);
        $limiter->allow('heavy', 20_000);
        self::assertLessThan(
            400,
            $this->redis->call('MEMORY', 'USAGE', $this->keys()[0]),
            'one entry, whatever the cost',
        );

        for ($entry = 0; $entry < 20_000; $entry++) {
            $this->now = $entry / 1000;
            $limiter->allow('long');
        }
        foreach ([[20, 15_000], [70, 1], [200, 1]] as [$this->now, $cost]) {
            $before = (int) $this->redis->info('total_commands_processed');
            self::assertSame($cost === 1, $limiter->allow('long', $cost));
            self::assertLessThan(40, (int) $this->redis->info('total_commands_processed') - $before);
        }
    }

    public static function foreignData(): iterable
    {
        $writes = [
            ['SET', 'text'],
            ['SET', str_repeat('x', 28)],
            ['RPUSH', str_repeat('x', 35)],
            ['RPUSH', 'item'],
            ['HSET', 'a', 'b'],
        ];
        foreach (['sliding', 'bucket'] as $algorithm) {
            yield from array_combine(
                array_map(static fn($write) => "{$algorithm}: " . implode(' ', $write), $writes),
                array_map(static fn($write) => [$algorithm, $write], $writes),
            );
        }
    }

    #[DataProvider('foreignData')]
    public function testForeignDataFailsItsKeyAloneAndIsLeftAlone(string $algorithm, array $write): void
    {
        $this->captureLog();
        $store = self::liveStore('redis', prefix: $this->prefix);
        $strict = self::limiter($algorithm, $store, 5, 3600, onFailure: OnFailure::Throw);
        $charged = $strict->attempt('taken');
        [$key] = $this->keys();
        $this->redis->call('DEL', $key);
        $this->redis->call($write[0], $key, ...array_slice($write, 1));
        $before = $this->redis->call('DUMP', $key);

        $charged->refund();
        foreach (['allow' => [], 'reset' => [], 'block' => [5]] as $method => $more) {
            self::assertThrows(
                StoreException::class,
                'foreign data',
                static fn() => $strict->{$method}('taken', ...$more),
            );
        }
        $lenient = self::limiter($algorithm, $store, 5, 3600);
        self::assertTrue($lenient->peek('taken')->lockedOut, 'the block holds on this host');
        self::assertThrows(StoreException::class, 'foreign data', static fn() => $strict->unblock('taken'));
        $both = (new CombinedLimit())->add($strict, 'other')->add($lenient, 'taken');
        self::assertSame([false, true], array_column($both->attempt()->parts(), 'degraded'));
        self::assertSame(4, self::admitted($lenient, 9, 'taken'));
        self::assertFalse($both->attempt()->allowed);
        self::assertSame(1, $strict->peek('other')->used());

        self::assertSame([$before, -1], [$this->redis->call('DUMP', $key), $this->redis->call('TTL', $key)]);
        self::assertSame([false, 1, 0], [
            $store->stats()['breakerOpen'],
            $this->logged('foreign data'),
            $this->logged('taken'),
        ]);
    }
}
