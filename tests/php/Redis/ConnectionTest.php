<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Certificates;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\WeirTestCase;

/** Ways to reach a server, and mishaps that are no failure. Every limiter here throws if it degrades. */
final class ConnectionTest extends WeirTestCase
{
    private const AWKWARD = 'p#@/:+%';

    private static function strict(Store $store): SlidingWindowLimiter
    {
        return new SlidingWindowLimiter($store, 10_000, 3600, onFailure: OnFailure::Throw);
    }

    public function testASocketAndADatabase(): void
    {
        $redis = new Redis();
        self::strict(new Store("unix://{$redis->socket}?db=2"))->allow('key');
        self::assertSame(2, self::strict(new Store("{$redis->url()}/2"))->attempt('key')->used());
        self::assertSame([null, 'keys=1'], [$redis->info('db0'), strtok($redis->info('db2'), ',')]);
    }

    public function testAnAwkwardPasswordConnectsAndSurvivesAReconnect(): void
    {
        $redis = new Redis(password: self::AWKWARD);
        $encoded = str_replace('//', '//:' . rawurlencode(self::AWKWARD) . '@', $redis->url());
        $used = 0;
        foreach ([new Store($encoded), new Store($redis->url(), password: self::AWKWARD)] as $store) {
            self::assertSame(++$used, self::strict($store)->attempt('key')->used());
            $redis->call('CLIENT', 'KILL', 'TYPE', 'normal');
            $redis->call('SCRIPT', 'FLUSH');
            self::assertSame(++$used, self::strict($store)->attempt('key')->used());
        }
    }

    public function testAServerThatRepeatsThePasswordIsNotQuoted(): void
    {
        $this->captureLog();
        $redis = new Redis(['rename-command AUTH ""']);
        $error = self::assertThrows(
            StoreException::class,
            'unknown command',
            $redis->store(password: 'hunter2')->ping(...),
        );
        self::assertStringNotContainsString('hunter2', $error->getMessage());
        self::assertSame(0, $this->logged('hunter2'));
    }

    public function testAnAclUserNeedsOnlyWhatTheDocsList(): void
    {
        $this->captureLog();
        preg_match('/^ACL SETUSER .*$/m', Manual::read('docs/reference/stores.md'), $command);
        $redis = new Redis(password: 'admin');
        $redis->call(...explode(' ', $command[0]));
        $store = new Store(
            $redis->url(),
            clock: fn() => self::EPOCH + $this->now,
            username: 'weir',
            password: 'change-me',
        );
        $store->ping();
        self::assertSame('noeviction', $store->evictionPolicy());
        foreach (self::ALGORITHMS as $algorithm) {
            $limiter = self::limiter($algorithm, $store, 40, 60, onFailure: OnFailure::Throw, lockoutSeconds: 1);
            foreach (range(0, 100, 2) as $this->now) {
                $decision = $limiter->attempt('key');
            }
            $decision->refund();
            self::assertSame($decision->remaining + 1, $limiter->peek('key')->remaining);
            self::admitted($limiter, 50);
            $limiter->block('other', 5);
            $limiter->reset('key');
        }
        self::assertSame([], $redis->call('ACL', 'LOG'));

        $outsider = new Store($redis->url(), 'other:', username: 'weir', password: 'change-me');
        self::assertThrows(StoreException::class, 'NOPERM', $outsider->ping(...));
        self::assertFalse($store->stats()['breakerOpen']);
    }

    public function testARestartBetweenTwoCallsGoesUnnoticed(): void
    {
        $redis = new Redis();
        $limiter = self::strict($redis->store());
        $limiter->allow('key');
        $redis->kill();
        $redis->start();
        self::assertSame(1, $limiter->attempt('key')->used());
    }

    public function testARefundSurvivesAConnectionClosedWhileIdle(): void
    {
        $redis = new Redis();
        $limiter = self::strict($redis->store());
        $decision = $limiter->attempt('key');
        $redis->call('CLIENT', 'KILL', 'TYPE', 'normal');
        $decision->refund();
        self::assertSame(0, $limiter->peek('key')->used());
    }

    public function testSignalsDuringACallChangeNothing(): void
    {
        $redis = new Redis();
        $limiter = self::strict($redis->store(timeoutSeconds: 10));
        $limiter->allow('key');
        $redis->freeze();
        $caller = new Fork(static function () use ($limiter): array {
            $signals = 0;
            pcntl_signal(
                SIGUSR1,
                static function () use (&$signals): void {
                    $signals++;
                },
                restart_syscalls: false,
            );
            $used = $limiter->attempt('key')->used();
            pcntl_signal_dispatch();

            return [$used, $signals > 0];
        });
        foreach ([300_000, 20_000, 20_000] as $pause) {
            usleep($pause);
            posix_kill($caller->id, SIGUSR1);
        }
        $redis->thaw();
        self::assertSame([2, true], $caller->result());
    }

    public function testAThousandStoresShareOneConnection(): void
    {
        $redis = new Redis();
        $before = (int) $redis->info('total_connections_received');
        foreach (range(1, 1000) as $_) {
            self::strict($redis->store())->allow('key');
        }
        self::assertSame(2, (int) $redis->info('total_connections_received') - $before, 'ours, and the one that asks');
    }

    public function testALoginThatIsOnlyAUsernameIsToldWhereAPasswordGoes(): void
    {
        $this->captureLog();
        $redis = new Redis(password: 'hunter2');
        $as = static fn(string $login) => $redis->store(url: "redis://{$login}@127.0.0.1:{$redis->port}", password: '');
        self::assertThrows(StoreException::class, 'redis://:password@host', $as('hunter2')->ping(...));
        self::assertThrows(StoreException::class, '(WRONGPASS). Check', $as(':wrong')->ping(...));
        $as(':hunter2')->ping();
        self::assertSame(0, $this->logged('hunter2'));
    }

    public function testTlsVerifiesUnlessSwitchedOffByName(): void
    {
        $this->captureLog();
        $server = new TlsRedis(wantsClientCertificate: false);
        $ca = ['cafile' => "{$server->folder}/ca.crt"];
        self::assertTrue(self::strict($server->store($ca))->allow('key'));
        self::assertTrue(self::strict($server->store(['verify_peer' => ' False ']))->allow('key'));
        self::assertThrows(StoreException::class, 'not trusted', $server->store([])->ping(...));
        self::assertThrows(StoreException::class, 'not trusted', $server->store(['verify_peer' => ''])->ping(...));
        self::assertThrows(
            StoreException::class,
            'not trusted',
            $server->store(['verify_peer_name' => false])->ping(...),
        );
        self::assertThrows(StoreException::class, 'cafile', $server->store(['cafile' => '/nonexistent'])->ping(...));

        self::assertThrows(StoreException::class, 'not valid for name', $server->store($ca, 'localhost')->ping(...));
        $server->store($ca + ['peer_name' => '127.0.0.1'], 'localhost')->ping();
        $server->store($ca + ['verify_peer_name' => false], 'localhost')->ping();
    }

    public function testAClusterOverTlsWithAnAclUser(): void
    {
        $user = 'user weir on >secret ~* +@all -cluster +cluster|slots';
        $node = new TlsRedis(false, ['cluster-enabled yes', 'tls-cluster yes', $user]);
        $node->redis->call('CLUSTER', 'ADDSLOTS', ...range(0, 16_383));
        Scratch::waitUntil('the Cluster', static fn() => str_contains(
            $node->redis->call('CLUSTER', 'INFO'),
            'state:ok',
        ));
        $url = "rediss+cluster://weir:secret@127.0.0.1:{$node->port}";
        self::assertTrue(self::strict(new Store($url, tls: ['cafile' => "{$node->folder}/ca.crt"]))->allow('key'));
    }

    public function testACertificateForTheUrlsNameServesForTheAddressesThatAClusterOrSentinelNames(): void
    {
        $this->captureLog();
        $made = new Certificates();
        $made->issue('ca', 'ca', extensions: ['basicConstraints=CA:TRUE'], key: 'ca');
        $made->issue('server', 'localhost', by: 'ca', extensions: ['subjectAltName=DNS:localhost']);
        $made->issue('other', 'other.test', by: 'ca', extensions: ['subjectAltName=DNS:other.test']);
        $listenOn = static fn(int $port, string $certificate) => [
            "tls-port {$port}",
            "tls-cert-file {$made->folder}/{$certificate}.crt",
            "tls-key-file {$made->folder}/server.key",
            "tls-ca-cert-file {$made->folder}/ca.crt",
            'tls-auth-clients no',
        ];
        $store = static fn(string $url) => new Store($url, timeoutSeconds: 10, connectTimeoutSeconds: 10, tls: [
            'cafile' => "{$made->folder}/ca.crt",
        ]);

        $cluster = ['cluster-enabled yes', 'tls-cluster yes', 'cluster-announce-ip 127.0.0.1'];
        $node = new Redis([...$listenOn($port = Scratch::port(), 'server'), ...$cluster]);
        $node->call('CLUSTER', 'ADDSLOTS', ...range(0, 16_383));
        Scratch::waitUntil('the Cluster', static fn() => str_contains($node->call('CLUSTER', 'INFO'), 'state:ok'));
        self::assertTrue(self::strict($store("rediss+cluster://localhost:{$port}"))->allow('key'));

        $stranger = new Redis($listenOn($strangersPort = Scratch::port(), 'other'));
        $primary = new Redis($listenOn($primarysPort = Scratch::port(), 'server'));
        $sentinel = new Redis([
            ...$listenOn($port = Scratch::port(), 'server'),
            'tls-replication yes',
            "sentinel monitor main 127.0.0.1 {$primarysPort} 1",
            "sentinel monitor strange 127.0.0.1 {$strangersPort} 1",
        ], isSentinel: true);
        self::assertTrue(self::strict($store("rediss+sentinel://localhost:{$port}/main"))->allow('key'));
        $misled = $store("rediss+sentinel://localhost:{$port}/strange");
        self::assertThrows(StoreException::class, 'not valid for name', $misled->ping(...));
        self::assertSame(
            [1, 1, 0],
            array_map(static fn($redis) => $redis->call('DBSIZE'), [$node, $primary, $stranger]),
        );
    }

    public function testSentinelOverTlsWithAnAclUser(): void
    {
        [$primary, $port] = [new TlsRedis(wantsClientCertificate: false), Scratch::port()];
        $sentinel = new Redis([
            ...$primary->listenOn($port),
            'tls-auth-clients no',
            'tls-replication yes',
            'user watcher on >secret -@all +sentinel|get-master-addr-by-name',
            "sentinel monitor main 127.0.0.1 {$primary->port} 1",
        ], isSentinel: true);
        $store = $sentinel->store(
            url: "rediss+sentinel://127.0.0.1:{$port}/main",
            sentinelUsername: 'watcher',
            sentinelPassword: 'secret',
            tls: ['cafile' => "{$primary->folder}/ca.crt"],
        );
        self::assertSame([true, 1], [self::strict($store)->allow('key'), $primary->redis->call('DBSIZE')]);
    }

    public function testTlsTrustsTheSystemsRoots(): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $child = new Fork(static function () use ($server): bool {
            putenv("SSL_CERT_FILE={$server->folder}/ca.crt");

            return self::strict($server->store([]))->allow('key');
        });
        self::assertTrue($child->result());
    }

    public function testTlsWithAClientCertificateOutlastsAForkAndAClosedConnection(): void
    {
        $this->captureLog();
        $server = new TlsRedis(wantsClientCertificate: true);
        $ca = ['cafile' => "{$server->folder}/ca.crt"];
        self::assertThrows(StoreException::class, 'Redis at rediss://', $server->store($ca)->ping(...));

        $limiter = self::strict($server->store(
            $ca + ['local_cert' => "{$server->folder}/client.crt", 'local_pk' => "{$server->folder}/client.key"],
        ));
        $limiter->allow('key');
        self::assertSame(2, (new Fork(static fn() => $limiter->attempt('key')->used()))->result());
        self::assertSame(3, $limiter->attempt('key')->used());
        $server->redis->call('CLIENT', 'KILL', 'TYPE', 'normal');
        self::assertSame(4, $limiter->attempt('key')->used());
    }
}
