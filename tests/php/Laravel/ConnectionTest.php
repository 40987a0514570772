<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Redis\Connectors\PhpRedisConnector;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Store;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\TlsRedis;

/** A connection of config/database.php means to Weir what it means to phpredis or Predis. */
final class ConnectionTest extends LaravelTestCase
{
    private const SERVER = ['host' => '127.0.0.1', 'port' => 7001];

    public static function encryption(): iterable
    {
        $stream = ['context' => ['stream' => []]];
        $cluster = static fn(array $options, array $seed = []) => [
            'clusters' => ['main' => [$seed + self::SERVER], 'options' => $options],
        ];
        $wrapped = method_exists(PhpRedisConnector::class, 'normalizeContext') ? 'rediss' : 'redis';

        yield 'no context' => [['main' => self::SERVER + ['context' => null]], 'redis'];
        yield 'a stream context' => [['main' => self::SERVER + $stream], 'rediss'];
        yield 'one for all connections' => [['main' => self::SERVER, 'options' => $stream], 'rediss'];
        yield "one in the connection's options" => [['main' => self::SERVER + ['options' => $stream]], 'rediss'];
        yield 'an empty context' => [['main' => self::SERVER + ['context' => []]], $wrapped];
        yield 'an ssl context' => [['main' => self::SERVER + ['context' => ['ssl' => []]]], $wrapped];
        yield 'a scheme beside it' => [['main' => self::SERVER + $stream + ['scheme' => 'tcp']], 'redis'];
        yield 'a URL beside it' => [['main' => $stream + ['url' => 'redis://127.0.0.1:7001']], 'redis'];
        yield 'Predis, which reads no context' => [['client' => 'predis', 'main' => self::SERVER + $stream], 'redis'];
        yield 'a cluster' => [$cluster([]), 'redis+cluster'];
        yield 'a cluster with an empty context' => [$cluster(['context' => []]), 'rediss+cluster'];
        yield 'whatever its seeds say' => [$cluster(['context' => []], ['scheme' => 'tcp']), 'rediss+cluster'];
        yield "Sentinel's primary" => [
            ['main' => $stream + ['sentinel_host' => '127.0.0.1', 'sentinel_service' => 'main']],
            'rediss+sentinel',
        ];
    }

    #[DataProvider('encryption')]
    public function testItIsEncryptedWhereLaravelsClientEncrypts(array $redis, string $scheme): void
    {
        $this->deploy(['database.redis' => $redis, 'weir.connection' => 'main']);
        self::assertStringStartsWith("{$scheme}://", $this->app->make(Store::class)->describe()['url']);
    }

    public function testAContextAloneReachesATlsPort(): void
    {
        $tls = new TlsRedis(wantsClientCertificate: false);
        $context = ['stream' => ['cafile' => "{$tls->folder}/ca.crt"]];
        $this->deploy([
            'database.redis' => ['main' => ['host' => '127.0.0.1', 'port' => $tls->port, 'context' => $context]],
            'weir.connection' => 'main',
            'weir.on_failure' => 'throw',
        ]);
        self::assertSame([200, 429], $this->statuses($this->route('weir:1,1'), 2));
    }
}
