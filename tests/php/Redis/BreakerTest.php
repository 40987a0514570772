<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Generator;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CombinedLimit;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\FakeRedis;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** What counts against a server, for whom and for how long. */
final class BreakerTest extends WeirTestCase
{
    protected function setUp(): void
    {
        $this->captureLog();
    }

    private static function degrades(Store $store): bool
    {
        return (new SlidingWindowLimiter($store, 1000, 3600))->attempt('key')->degraded;
    }

    public static function errors(): iterable
    {
        foreach ([
            'READONLY',
            'OOM',
            'LOADING',
            'BUSY',
            'MISCONF',
            'NOREPLICAS',
            'MASTERDOWN',
            'CLUSTERDOWN',
        ] as $code) {
            yield $code => ["{$code} in any words", true];
        }
        foreach (['ERR it is not READONLY or OOM', 'WRONGTYPE', 'NOPERM', 'MOVED 1 :1', 'TRYAGAIN', 'NEW'] as $error) {
            yield $error => [$error, false];
        }
    }

    #[DataProvider('errors')]
    public function testOnlyListedErrorsOpenIt(string $error, bool $opens): void
    {
        $server = new FakeRedis(static fn() => ["-{$error}\r\n"]);
        $store = $server->store(timeoutSeconds: 10);
        self::assertSame([true, $opens], [self::degrades($store), $store->stats()['breakerOpen']]);
    }

    public function testAStoreWithShortTimeoutsOpensOnlyItsOwn(): void
    {
        $redis = new Redis(password: 'secret');
        $hasty = [
            $redis->store(password: 'secret', timeoutSeconds: 0.005),
            $redis->store(password: 'secret', connectTimeoutSeconds: 0.005),
        ];
        $patient = $redis->store(password: 'secret');
        $patient->ping();
        $redis->freeze();
        self::degrades($hasty[0]);
        self::degrades($hasty[1]);
        $redis->thaw();
        $patient->ping();
        $redis->freeze();
        self::degrades($hasty[0]);
        $redis->thaw();
        $isOpen = static fn(Store $store) => $store->stats()['breakerOpen'];
        self::assertSame([true, true, false], array_map($isOpen, [...$hasty, $patient]));
        self::assertFalse(self::degrades($patient));
    }

    public function testAProbeThatHangsForASecondIsNotFollowedAtOnceByAnother(): void
    {
        $redis = new Redis(password: 'secret');
        $store = $redis->store(password: 'secret', connectTimeoutSeconds: 1.1);
        $limiter = new SlidingWindowLimiter($store, 10, 60, onFailure: OnFailure::Throw);
        $redis->freeze();
        self::assertThrows(StoreException::class, 'timed out', static fn() => $limiter->allow(1));
        usleep(1_050_000);
        self::assertThrows(StoreException::class, 'timed out', static fn() => $limiter->allow(2));
        self::assertThrows(StoreException::class, 'the circuit breaker is open', static fn() => $limiter->allow(3));
    }

    public function testSixThousandPrefixesShareOneProbeASecond(): void
    {
        [$redis, $host] = [new Redis(), new Host()];
        $limiters = array_map(
            static fn($tenant) => new SlidingWindowLimiter(
                $host->store($redis->url(), "{$tenant}:", timeoutSeconds: 10),
                9,
                60,
                "{$tenant}",
            ),
            range(1, 6000),
        );
        $limiters[0]->allow('key');
        $redis->call('CONFIG', 'SET', 'maxmemory', '1');
        $before = $redis->scriptCalls();
        $seconds = self::secondsTaken(static function () use ($limiters): void {
            // Rows are given away by the second in which they were last used, so it takes more than one.
            for ($end = microtime(true) + 1.2; microtime(true) < $end; usleep(100_000)) {
                array_map(static fn($limiter) => $limiter->allow('key'), $limiters);
            }
        });
        self::assertBetween(1, $seconds + 1, $redis->scriptCalls() - $before);
        self::assertSame([1, 0], [$this->logged('is down'), $this->logged('is back')]);
    }

    public function testACallOfManyStepsWaitsForSilentShardsOnlyTwice(): void
    {
        touch($commands = Scratch::folder() . '/commands');
        // Each answer between two silences keeps the breaker closed.
        $server = new FakeRedis(static function () use ($commands): array {
            file_put_contents($commands, '.', FILE_APPEND);

            return (strlen(file_get_contents($commands)) % 2) === 1 ? [] : ["-TRYAGAIN\r\n"];
        });
        $store = $server->store(timeoutSeconds: 0.5, proxy: true, listsDenials: false);
        $limiter = new SlidingWindowLimiter($store, 10, 60);
        array_reduce(range(1, 8), static fn($all, $key) => $all->add($limiter, $key), new CombinedLimit())->attempt();
        self::assertSame(['...', false], [file_get_contents($commands), $store->stats()['breakerOpen']]);
    }

    public function testAFullBacklogIsTriedAgainWithinTheConnectTimeout(): void
    {
        $redis = new Redis(['tcp-backlog 1']);
        $redis->freeze();
        $waiting = [];
        do {
            $waiting[] = Scratch::quietly(static fn() => stream_socket_client(
                "unix://{$redis->socket}",
                timeout: 0.01,
            ));
        } while (end($waiting) !== false && count($waiting) < 20);

        $hasty = $redis->store(url: "unix://{$redis->socket}", connectTimeoutSeconds: 0.05);
        self::assertThrows(StoreException::class, 'backlog stays full', $hasty->ping(...));
        $patient = $redis->store(url: "unix://{$redis->socket}", timeoutSeconds: 10, connectTimeoutSeconds: 10);
        $caller = new Fork(static fn() => self::degrades($patient));
        usleep(200_000);
        $redis->thaw();
        self::assertSame([false, false], [$caller->result(), $patient->stats()['breakerOpen']]);
    }

    public function testOneLeftOpenLongAgoTurnsNobodyAwayUntilACallFailsAgain(): void
    {
        [$mended, $broken] = [new Redis(), new Redis()];
        [$well, $unwell] = [$mended->store(timeoutSeconds: 10), $broken->store(timeoutSeconds: 10)];
        $unwell->ping();
        $mended->kill();
        $broken->call('CONFIG', 'SET', 'maxmemory', '1');
        self::assertSame([true, true], [self::degrades($well), self::degrades($unwell)]);
        $mended->start();
        usleep(3_100_000);

        // Frozen, so that all eight have set out before the first is answered.
        $mended->freeze();
        $callers = array_map(static fn() => new Fork(static fn() => self::degrades($well)), range(1, 8));
        usleep(300_000);
        $mended->thaw();
        self::assertSame(array_fill(0, 8, false), array_map(static fn(Fork $caller) => $caller->result(), $callers));
        self::assertSame([false, 1], [$well->stats()['breakerOpen'], $this->logged('is back')]);

        $before = $broken->scriptCalls();
        array_map(static fn() => self::degrades($unwell), range(1, 8));
        self::assertSame([1, 2], [$broken->scriptCalls() - $before, $this->logged('is down')]);
    }

    public static function endlessReplies(): iterable
    {
        yield 'an array' => ["*9999999999999\r\n", ":1\r\n"];
        yield 'a map' => ["%9223372036854775807\r\n", "_\r\n"];
        yield 'a string' => ["\$9999999999999\r\n", 'x'];
        yield 'a line' => ['+', 'x'];
        yield 'an error' => ['-ERR ', 'x'];
    }

    #[DataProvider('endlessReplies')]
    public function testAnEndlessReplyEndsAtItsSizeOrItsTime(string $start, string $filling): void
    {
        $pour = static fn(int $times, int $pause) => new FakeRedis(static function () use (
            $start,
            $filling,
            $times,
            $pause,
        ): Generator {
            yield $start;
            for ($piece = 0; $piece < 5000; $piece++, usleep($pause)) {
                yield str_repeat($filling, $times);
            }
        });
        $call = static fn(FakeRedis $server, float $timeout) => static fn() => (new SlidingWindowLimiter(
            $server->store(timeoutSeconds: $timeout),
            1,
            60,
            onFailure: OnFailure::Throw,
        ))->allow('key');
        self::assertThrows(StoreException::class, 'longer than 2 MB', $call($pour(4096, 0), 60));
        self::assertThrows(StoreException::class, 'timed out', $call($pour(4096, 0), 0.000_2));
        self::assertThrows(StoreException::class, 'timed out', $call($pour(1, 1000), 0.1));
    }

    public function testAReplyNestedWithoutEndIsRefused(): void
    {
        $server = new FakeRedis(static fn() => [str_repeat("*1\r\n", 100_000)]);
        self::assertThrows(
            StoreException::class,
            "not in Redis's protocol",
            $server->store(timeoutSeconds: 10)->ping(...),
        );
    }
}
