<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\WeirTestCase;

/** PHP and Weir share OpenSSL's queue of errors. This is not in the redis suite, as other platforms' PHP has no TLS. */
final class SharedOpenSslTest extends WeirTestCase
{
    private static function leaveAnErrorBehind(TlsRedis $server): void
    {
        $context = stream_context_create(['ssl' => ['local_cert' => "{$server->folder}/client.key"]]);
        self::assertFalse(Scratch::quietly(static fn() => stream_socket_client(
            "tls://127.0.0.1:{$server->port}",
            context: $context,
        )));
    }

    public function testPhpsErrorIsNotBlamedOnAnOption(): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $store = $server->store(['cafile' => "{$server->folder}/ca.crt", 'ciphers' => 'TLS_AES_256_GCM_SHA384']);
        self::leaveAnErrorBehind($server);
        self::assertFalse((new SlidingWindowLimiter($store, 3, 60))->attempt('key')->degraded);
    }

    public function testPhpsErrorIsNotBlamedOnAConnectionThatWasClosedPolitely(): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $identity = ['local_cert' => "{$server->folder}/server.crt", 'local_pk' => "{$server->folder}/server.key"];
        $listener = stream_socket_server('tls://127.0.0.1:0', context: stream_context_create(['ssl' => $identity]));
        // Unlike Redis, it says in TLS that it closes. It does so after each decision.
        $proxy = new Fork(static function () use ($listener, $server): void {
            $redis = stream_socket_client("unix://{$server->redis->socket}");
            while (($client = stream_socket_accept($listener)) !== false) {
                fwrite($redis, fread($client, 8192));
                fwrite($client, fread($redis, 8192));
                fclose($client);
            }
        });
        // Redis then has the script, so that a decision is one short command.
        (new SlidingWindowLimiter($server->redis->store(), 3, 60))->allow('other');
        $url = 'rediss://' . stream_socket_get_name($listener, remote: false);
        $store = new Store($url, timeoutSeconds: 10, connectTimeoutSeconds: 10, tls: ['verify_peer' => false]);
        $limiter = new SlidingWindowLimiter($store, 3, 60);
        $first = $limiter->attempt('key');
        self::leaveAnErrorBehind($server);
        $second = $limiter->attempt('key');
        $proxy->kill();
        self::assertSame([false, false], [$first->degraded, $second->degraded]);
    }
}
