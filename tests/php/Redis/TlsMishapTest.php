<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\WeirTestCase;

/** What can go wrong around a handshake, other than the server's certificate. */
final class TlsMishapTest extends WeirTestCase
{
    protected function setUp(): void
    {
        $this->captureLog();
    }

    /** The password is so long that the server's reset always arrives before it has been written. */
    public function testAServerThatHangsUpBeforeTheFirstCommandIsStillHeard(): void
    {
        $server = new TlsRedis(wantsClientCertificate: true);
        $store = $server->redis->store(
            url: "rediss://127.0.0.1:{$server->port}",
            connectTimeoutSeconds: 30,
            password: str_repeat('x', 16 << 20),
            tls: ['cafile' => "{$server->folder}/ca.crt"],
        );
        self::assertThrows(StoreException::class, 'certificate required', $store->ping(...));
    }

    public function testNoPasswordGoesToAServerThatIsRefused(): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $ca = ['cafile' => "{$server->folder}/ca.crt"];
        $ping = static fn(array $tls) => $server->redis->store(
            url: "rediss://127.0.0.1:{$server->port}",
            username: 'app',
            password: 'hunter2',
            tls: $tls,
        )->ping(...);
        foreach ([['peer_name' => 'a.test'], ['verify_depth' => 0], ['peer_fingerprint' => sha1('')]] as $unmet) {
            self::assertThrows(StoreException::class, 'TLS failed', $ping($ca + $unmet));
        }
        self::assertSame([], $server->redis->call('ACL', 'LOG'));
        self::assertThrows(StoreException::class, 'login refused', $ping($ca));
        self::assertCount(1, $server->redis->call('ACL', 'LOG'));
    }

    public function testAHandshakeThatTricklesEndsAtTheConnectTimeout(): void
    {
        $listener = stream_socket_server('tcp://127.0.0.1:0');
        $server = new Fork(static fn() => Scratch::quietly(static function () use ($listener): void {
            $client = stream_socket_accept($listener);
            // The start of a record of 1,000 bytes, which is no handshake once it is whole.
            fwrite($client, "\x16\x03\x03\x03\xe8");
            while (fwrite($client, "\xff")) {
                usleep(10_000);
            }
        }));
        $url = 'rediss://' . stream_socket_get_name($listener, remote: false);
        $store = new Store($url, connectTimeoutSeconds: 0.5, tls: ['verify_peer' => false]);
        self::assertThrows(StoreException::class, 'during the handshake: timed out', $store->ping(...));
        $server->kill();
    }

    public function testReadingCertificatesLeavesTheWholeConnectTimeoutForFindingTheServer(): void
    {
        $node = new TlsRedis(true, ['cluster-enabled yes', 'tls-cluster yes']);
        $node->redis->call('CLUSTER', 'ADDSLOTS', ...range(0, 16_383));
        Scratch::waitUntil('the Cluster', static fn() => str_contains(
            $node->redis->call('CLUSTER', 'INFO'),
            'state:ok',
        ));
        posix_mkfifo("{$node->folder}/slow.key", 0o600);
        $writer = new Process(['sh', '-c', 'exec >slow.key; sleep 2.5; cat client.key'], folder: $node->folder);
        $store = new Store(
            "rediss+cluster://127.0.0.1:{$node->port}",
            timeoutSeconds: 10,
            connectTimeoutSeconds: 2,
            tls: [
                'cafile' => "{$node->folder}/ca.crt",
                'local_cert' => "{$node->folder}/client.crt",
                'local_pk' => "{$node->folder}/slow.key",
            ],
        );
        // So that the reply to CLUSTER SLOTS has to be waited for.
        $node->redis->call('CLIENT', 'PAUSE', '3000');
        self::assertFalse((new SlidingWindowLimiter($store, 3, 60))->attempt('key')->degraded);
        $writer->wait();
    }

    public function testAWorkerWithNoDescriptorForTheCafileDegradesNoOther(): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $limiter = new SlidingWindowLimiter($server->store(['cafile' => "{$server->folder}/ca.crt"]), 3, 60);
        $limiter->allow('key');
        $starved = new Fork(static function () use ($limiter): bool {
            // Its log line cannot reach the file either, and would go to the terminal.
            fclose(STDERR);
            posix_setrlimit(POSIX_RLIMIT_NOFILE, 0, 0);

            return $limiter->attempt('key')->degraded;
        });
        self::assertSame([true, false], [$starved->result(), $limiter->attempt('key')->degraded]);
    }
}
