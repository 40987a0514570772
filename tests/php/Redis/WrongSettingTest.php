<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Closure;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\ConcurrencyLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\StoreException;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\WeirTestCase;

/** What never heals by itself is said with its remedy, and is not called an outage. */
final class WrongSettingTest extends WeirTestCase
{
    private const USER = ['username' => 'app', 'password' => 'hunter2'];

    protected function setUp(): void
    {
        $this->captureLog();
    }

    /** Each gives a server, and the arguments of a store that is wrong for it. */
    public static function mistakes(): iterable
    {
        $on = static fn(array $settings, array $arguments = [], string $url = 'redis://%s') => static fn() => [
            $redis = new Redis($settings),
            $arguments + ['url' => sprintf($url, "127.0.0.1:{$redis->port}")],
        ];
        yield 'a wrong password' => [$on(['user app on >other ~* +@all'], self::USER), 'Check the username'];
        yield 'a password too many' => [$on([], ['password' => 'hunter2']), 'Check the username'];
        yield 'a database' => [$on([], url: 'redis://%s/99'), 'Name a database'];
        yield 'a prefix' => [$on(['user app on >hunter2 ~other:* +@all'], self::USER), "allow Weir's commands"];
        yield 'EVALSHA' => [$on(['user app on >hunter2 ~* +@all -evalsha'], self::USER), "allow Weir's commands"];
        yield 'a command in the script' => [$on(['user app on >hunter2 ~* +@all -rpush'], self::USER), 'ping() names'];
        yield 'a command that is off' => [$on(['rename-command EVALSHA ""']), 'ping() names'];
        yield 'no Cluster' => [$on([], url: 'redis+cluster://%s'), "Check the URL's scheme"];
        yield 'no sentinel' => [$on([], url: 'redis+sentinel://%s/main'), "Check the URL's scheme"];
        yield "a sentinel's password" => [
            static fn() => [
                $sentinel = new Redis(password: 'other', isSentinel: true),
                ['url' => "redis+sentinel://127.0.0.1:{$sentinel->port}/main", 'sentinelPassword' => 'hunter2'],
            ],
            'Check sentinelUsername',
        ];
        yield 'a certificate' => [
            static fn() => [$server = new TlsRedis(false), ['url' => "rediss://127.0.0.1:{$server->port}"]],
            'Check the tls options',
        ];
        yield "no client's certificate" => [
            static fn() => [
                $server = new TlsRedis(wantsClientCertificate: true),
                ['url' => "rediss://127.0.0.1:{$server->port}", 'tls' => ['cafile' => "{$server->folder}/ca.crt"]],
            ],
            'Check the tls options',
        ];
        yield 'a missing file' => [$on([], ['tls' => ['cafile' => '/nonexistent']], 'rediss://%s'), 'Check the tls'];
    }

    #[DataProvider('mistakes')]
    public function testEachHostSaysItOnceWithTheRemedy(Closure $setUp, string $remedy): void
    {
        [$server, $arguments] = $setUp();
        foreach (Host::several(2) as $index => $host) {
            $store = $host->store(...$arguments);
            self::assertSame(3, self::admitted(new SlidingWindowLimiter($store, 3, 60), 5, 'secret-key'));
            $warnings = $store->warnings();
            self::assertCount(1, $warnings);
            self::assertStringContainsString($remedy, $warnings[0]);
            self::assertSame([], $store->warnings());

            $neighbour = new Fork(static function () use ($host, $arguments): array {
                $store = $host->store(...$arguments);

                return [(new SlidingWindowLimiter($store, 3, 60))->attempt('key')->degraded, $store->warnings()];
            });
            self::assertSame([[true, []], $index + 1], [$neighbour->result(), $this->logged($warnings[0])]);
        }
        self::assertThrows(StoreException::class, 'Redis at', $store->ping(...));
        self::assertSame([0, 0, 0], array_map($this->logged(...), ['is down', 'hunter2', 'secret-key']));
        unset($server);
    }

    public function testEachUsersRefusedLoginIsReported(): void
    {
        $redis = new Redis(password: 'right');
        foreach (['billing', 'search'] as $user) {
            $store = $redis->store(username: $user, password: 'wrong');
            self::assertThrows(StoreException::class, 'login refused', $store->ping(...));
            self::assertCount(1, $store->warnings());
        }
    }

    public function testAnOutageIsNoWarningEvenAfterAWrongSetting(): void
    {
        $redis = new Redis(password: 'right');
        $store = $redis->store(password: 'wrong');
        self::assertThrows(StoreException::class, 'login refused', $store->ping(...));
        self::assertCount(1, $store->warnings());
        $redis->kill();
        self::assertThrows(StoreException::class, 'cannot connect', $store->ping(...));
        self::assertSame([[], 1], [$store->warnings(), $this->logged('is down')]);
    }

    public function testAPortOfTheOtherKindLooksLikeAnOutageAndGetsAHint(): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $plain = $server->redis->store(url: "redis://127.0.0.1:{$server->port}");
        self::assertThrows(StoreException::class, 'does this port want rediss://?', $plain->ping(...));
        $secure = $server->redis->store(url: "rediss://127.0.0.1:{$server->redis->port}", connectTimeoutSeconds: 0.5);
        self::assertThrows(StoreException::class, 'this port speak', $secure->ping(...));
    }

    public function testAServerWithNoRoomForAnotherClientIsNoWrongSetting(): void
    {
        $redis = new Redis(['user app on >hunter2 ~* +@all']);
        $holder = stream_socket_client("tcp://127.0.0.1:{$redis->port}");
        fwrite($holder, "CONFIG SET maxclients 1\r\n");
        self::assertSame("+OK\r\n", fgets($holder));
        foreach ([[], self::USER, ['url' => "{$redis->url()}/1"]] as $arguments) {
            self::assertThrows(StoreException::class, 'Redis at', ($store = $redis->store(...$arguments))->ping(...));
            self::assertSame([], $store->warnings());
        }
        self::assertSame(3, $this->logged('is down'));
    }

    public function testPingNamesEachCommandOfTheScriptsThatIsRefusedAndLeavesNoKey(): void
    {
        $source = dirname(__DIR__, 3) . '/src';
        $scripts = implode('', array_map(file_get_contents(...), [
            ...glob("{$source}/*/*.lua"),
            ...glob("{$source}/*/*/*.lua"),
        ]));
        preg_match_all("/redis\.p?call\('([A-Y][A-Z]+)'/", $scripts, $found);
        $commands = array_unique([...$found[1], 'EVAL', 'EVALSHA']);
        self::assertGreaterThan(10, count($commands));

        $redis = new Redis();
        $store = (new Host('2M'))->store($redis->url(), ...self::USER);
        foreach ($commands as $command) {
            $redis->call('ACL', 'SETUSER', 'app', 'on', '>hunter2', '~weir:*', '+@all', "-{$command}");
            self::assertThrows(StoreException::class, ": {$command} was refused", $store->ping(...));
            self::assertSame(0, $redis->call('DBSIZE'));
        }
        $redis->call('ACL', 'SETUSER', 'app', '+@all', '-@sortedset');
        $store->ping();
        self::assertSame(0, $redis->call('DBSIZE'));
    }

    public function testPingDemandsSortedSetsOnlyWhereAConcurrencyLimiterNeedsThem(): void
    {
        $manual = Manual::read('docs/reference/stores.md');
        preg_match('/^(ACL SETUSER .*?)$.*`ConcurrencyLimiter` \| `(.*?)`/ms', $manual, $found);
        [$redis, $host, $optional] = [new Redis(), new Host('2M'), explode(' ', $found[2])];
        $redis->call(...explode(' ', $found[1]));
        $store = $host->store($redis->url(), timeoutSeconds: 10, username: 'weir', password: 'change-me');
        $store->ping();
        $limiter = new ConcurrencyLimiter($store, 5, 60);
        self::assertTrue($limiter->peek('key')->degraded && $limiter->attempt('key')->degraded);

        foreach ($optional as $grant) {
            $command = strtoupper(ltrim($grant, '+'));
            $redis->call('ACL', 'SETUSER', 'weir', ...[...$optional, "-{$command}"]);
            self::assertThrows(StoreException::class, ": {$command} was refused", $store->ping(...));
        }
        $redis->call('ACL', 'SETUSER', 'weir', ...$optional);
        $store->ping();
        self::assertSame([[], false], [$redis->call('KEYS', '*ping*'), ($held = $limiter->attempt('other'))->degraded]);
        $held->release();
    }

    public function testSlotsThatTheAclForbidsLeaveOtherPartsInRedis(): void
    {
        $redis = new Redis();
        $redis->call('ACL', 'SETUSER', 'app', 'on', '>hunter2', '~weir:*', '+@all', '-@sortedset');
        $store = (new Host('2M'))->store($redis->url(), ...self::USER);
        $real = new SlidingWindowLimiter($store, 2, 60, onFailure: OnFailure::Allow);
        $trial = new ConcurrencyLimiter($store, 9, 60, shadow: true);
        foreach ([self::combine($real, $trial), self::combine($trial, $real)] as $both) {
            $real->reset('key');
            self::assertSame([true, true, false], array_map(static fn() => $both->attempt()->allowed, range(1, 3)));
        }
    }

    public function testPingsAtOnceDoNotDisturbEachOther(): void
    {
        $store = self::liveStore('redis');
        self::assertSame(
            [20, 20, 20, 20],
            Fork::race(4, static fn() => count(array_map(static fn() => $store->ping(), range(1, 20)))),
        );
    }
}
