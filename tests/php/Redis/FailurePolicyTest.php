<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CombinedLimit;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\WeirTestCase;

final class FailurePolicyTest extends WeirTestCase
{
    private Redis $redis;
    private Store $store;

    protected function setUp(): void
    {
        $this->captureLog();
        $this->redis = new Redis();
        $this->store = $this->redis->store();
        $this->store->ping();
        $this->captureLog();
    }

    protected function tearDown(): void
    {
        $this->redis->kill();
    }

    private function following(OnFailure $policy, int $limit = 3): SlidingWindowLimiter
    {
        return new SlidingWindowLimiter($this->store, $limit, 3600, $policy->value, $policy);
    }

    public static function faults(): iterable
    {
        yield 'frozen' => [static fn(Redis $r) => $r->freeze(), static fn(Redis $r) => $r->thaw(), 'timed out'];
        yield 'stopped' => [static fn(Redis $r) => $r->kill(), static fn(Redis $r) => $r->start(), 'cannot connect'];
        yield 'read-only' => [
            static fn(Redis $r) => $r->demote(),
            static fn(Redis $r) => $r->call('REPLICAOF', 'NO', 'ONE'),
            'read-only',
        ];
        yield 'out of memory' => [
            static fn(Redis $r) => $r->call('CONFIG', 'SET', 'maxmemory', '1'),
            static fn(Redis $r) => $r->call('CONFIG', 'SET', 'maxmemory', '0'),
            'out of memory',
        ];
    }

    #[DataProvider('faults')]
    public function testEachPolicyAnswersAndRedisComesBack(callable $break, callable $mend, string $cause): void
    {
        $break($this->redis);
        $local = $this->following(OnFailure::Local);
        self::assertSame(
            3,
            array_sum(Fork::race(4, static fn() => self::admitted($local, 10))),
            'the workers share one count',
        );
        self::assertSame([true, true], [$local->attempt('key')->degraded, $this->store->stats()['breakerOpen']]);

        $fields = static fn($decision) => [
            $decision->allowed,
            $decision->remaining,
            $decision->retryAfter,
            $decision->degraded,
        ];
        self::assertSame([true, 3, 0.0, true], $fields($this->following(OnFailure::Allow)->attempt('key')));
        self::assertSame([false, 0, 1.0, true], $fields($this->following(OnFailure::Deny)->attempt('key')));
        self::assertThrows(StoreException::class, $cause, fn() => $this->following(OnFailure::Throw)->allow('key'));
        self::assertThrows(StoreException::class, $cause, $this->store->ping(...));
        self::assertThrows(StoreException::class, $cause, static fn() => $local->block('key', 1));

        usleep(1_050_000);
        self::assertTrue($local->peek('key')->degraded, 'a probe that has nothing to write is not fooled');
        $mend($this->redis);
        usleep(1_050_000);
        self::assertFalse($local->attempt('fresh')->degraded);
        self::assertSame([1, 1, 1], [$this->logged('is down'), $this->logged($cause), $this->logged('is back')]);
    }

    public function testWhileTheBreakerIsOpenOneWorkerProbesEachSecond(): void
    {
        $this->redis->call('CONFIG', 'SET', 'maxmemory', '1');
        $limiter = $this->following(OnFailure::Allow);
        $limiter->allow('key');
        $before = $this->redis->scriptCalls();
        $seconds = self::secondsTaken(static fn() => Fork::race(4, static function () use ($limiter): void {
            for ($call = 0; $call < 220; $call++, usleep(10_000)) {
                $limiter->allow('key');
            }
        }));
        self::assertThat(
            $this->redis->scriptCalls() - $before,
            self::logicalAnd(self::greaterThan(1), self::lessThan($seconds + 1)),
        );
    }

    public function testALateReplyIsNotTakenForTheNextOneAndIsNotSentAgain(): void
    {
        $limiter = $this->following(OnFailure::Local, limit: 100);
        $limiter->allow('late');
        $this->redis->freeze();
        self::assertTrue($limiter->attempt('late', 10)->degraded);
        $this->redis->thaw();
        $this->redis->call('PING');
        $next = $limiter->attempt('next', 3);
        self::assertSame([false, 97], [$next->degraded, $next->remaining]);
        self::assertContains(
            $limiter->peek('late')->used(),
            [11, 21],
            'once for the fallback, and maybe the late call',
        );
    }

    public function testAHandshakeThatHangsEndsAtTheConnectTimeout(): void
    {
        $this->redis->freeze();
        foreach (['redis', 'rediss'] as $scheme) {
            $url = "{$scheme}://user:secret@127.0.0.1:{$this->redis->port}/1";
            $store = new Store($url, timeoutSeconds: 600, connectTimeoutSeconds: 0.1);
            self::assertThrows(StoreException::class, 'during the handshake: timed out', $store->ping(...));
        }
    }

    public function testAWrongPasswordIsNamedAndDegradesNoNeighbour(): void
    {
        $redis = new Redis(password: 'right');
        $wrong = new SlidingWindowLimiter($redis->store(password: 'hunter2'), 3, 60);
        self::assertSame(3, self::admitted($wrong, 5));
        self::assertSame([1, 0], [$this->logged('wrong password'), $this->logged('hunter2')]);
        self::assertFalse((new SlidingWindowLimiter($redis->store(password: 'right'), 3, 60))->attempt(
            'key',
        )->degraded);
        self::assertThrows(StoreException::class, 'requires a password', $redis->store()->ping(...));
    }

    public function testAWorkerWithNoDescriptorsLeftDegradesNoOther(): void
    {
        $limiter = $this->following(OnFailure::Local);
        $starved = new Fork(static function () use ($limiter): bool {
            // Its log line cannot reach the file either, and would go to the terminal.
            fclose(STDERR);
            posix_setrlimit(POSIX_RLIMIT_NOFILE, 0, 0);

            return $limiter->attempt('key')->degraded;
        });
        self::assertSame([true, false], [$starved->result(), $limiter->attempt('key')->degraded]);
    }

    public function testInACombinationEachPartFollowsItsOwnPolicy(): void
    {
        $this->redis->kill();
        $combine = fn(OnFailure ...$policies) => array_reduce(
            $policies,
            fn(CombinedLimit $all, OnFailure $policy) => $all->add($this->following($policy), 'key'),
            new CombinedLimit(),
        );
        self::assertThrows(
            StoreException::class,
            'Redis at',
            $combine(OnFailure::Local, OnFailure::Deny, OnFailure::Throw)->attempt(...),
        );
        $denied = $combine(OnFailure::Local, OnFailure::Allow, OnFailure::Deny)->attempt();
        self::assertSame([true, true, false], array_column($denied->parts(), 'allowed'));

        $allowed = $combine(OnFailure::Local, OnFailure::Allow)->attempt();
        self::assertSame([2, 3], array_column($allowed->parts(), 'remaining'), 'neither denial charged the local part');
    }

    public function testARefundGoesToTheStoreThatWasChargedAndNeverThrows(): void
    {
        $limiter = $this->following(OnFailure::Local);
        $inRedis = $limiter->attempt('key');
        $this->redis->demote();
        $inMemory = $limiter->attempt('key', 2);
        $inRedis->refund();
        self::assertSame(2, $limiter->peek('key')->used(), 'a refund that Redis did not get is owed');

        $this->redis->call('REPLICAOF', 'NO', 'ONE');
        $this->store->ping();
        $inMemory->refund();
        self::assertSame(0, $limiter->peek('key')->used());
        $limiter->allow('key');
        $this->redis->kill();
        self::assertSame(1, $limiter->peek('key')->used());
        self::assertThrows(StoreException::class, 'cannot connect', static fn() => $limiter->reset('key'));
    }
}
