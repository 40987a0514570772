<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Redis\Connectors\PhpRedisConnector;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Laravel\Store\RedisConnection;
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

    public static function readings(): iterable
    {
        $seeds = static fn(array $options) => ['clusters' => ['main' => [self::SERVER]], 'options' => $options];
        $phpredis = ['client' => 'phpredis'];
        $predis = ['client' => 'predis'];
        $cluster = ['url' => 'redis+cluster://127.0.0.1:7001'];
        $secured = static fn(array $tls) => [
            'main' => self::SERVER + ['scheme' => 'tls', 'context' => ['stream' => $tls]],
        ];

        yield 'options.cluster is phpredis' => [$seeds(['cluster' => 'phpredis']), $cluster];
        yield 'phpredis does not read it' => [$phpredis + $seeds(['cluster' => 'predis']), $cluster];
        yield "Predis's other name for it" => [$predis + $seeds(['cluster' => 'redis-cluster']), $cluster];
        yield "a cluster's login" => [
            $phpredis + $seeds(['username' => 'u', 'password' => 'p', 'scheme' => 'tls']),
            $cluster + ['username' => 'u', 'password' => 'p'],
        ];
        yield 'options outrank the server for phpredis' => [
            $phpredis + ['main' => self::SERVER + ['database' => 1], 'options' => ['database' => '2 ']],
            ['url' => 'redis://127.0.0.1:7001/2'],
        ];
        yield 'phpredis reads no parameters' => [
            $phpredis + ['main' => self::SERVER, 'options' => ['parameters' => ['scheme' => 'tls', 'password' => 'p']]],
            ['url' => 'redis://127.0.0.1:7001/0', 'password' => ''],
        ];
        yield 'parameters fill in for Predis' => [
            $predis
                + [
                    'main' => self::SERVER + ['database' => 1, 'password' => null],
                    'options' => ['parameters' => ['database' => 2, 'password' => 'p']],
                ],
            ['url' => 'redis://127.0.0.1:7001/1', 'password' => 'p'],
        ];
        yield 'a login by its names' => [
            ['main' => self::SERVER + ['password' => ['pass' => 'p', 'user' => 'u']]],
            ['username' => 'u', 'password' => 'p'],
        ];
        yield 'a login as a list' => [
            ['main' => self::SERVER + ['password' => ['u', 'p']]],
            ['username' => 'u', 'password' => 'p'],
        ];
        yield 'only a URL' => [['main' => 'tls://127.0.0.1:7001?database=3'], ['url' => 'rediss://127.0.0.1:7001/3']];
        yield "Predis's socket" => [
            $predis + ['main' => self::SERVER + ['scheme' => 'unix', 'path' => '/run/r.sock']],
            ['url' => 'unix:///run/r.sock?db=0'],
        ];
        yield 'a path that is not used' => [
            ['main' => self::SERVER + ['path' => '/run/r.sock']],
            ['url' => 'redis://127.0.0.1:7001/0'],
        ];
        yield "Predis's primary and replica" => [
            $predis
                + [
                    'main' => [
                        'tcp://127.0.0.1:7002',
                        'tcp://127.0.0.1:7001?role=master',
                        'options' => ['replication' => 'predis'],
                    ],
                ],
            ['url' => 'redis://127.0.0.1:7001/0'],
        ];
        yield "sentinels that Laravel's driver ignores" => [
            $phpredis + ['main' => self::SERVER + ['sentinel_service' => 'main']],
            ['url' => 'redis://127.0.0.1:7001/0'],
        ];
        yield 'an encrypted sentinel' => [
            $predis
                + [
                    'main' => [
                        'tls://127.0.0.1:7001',
                        'options' => ['replication' => 'redis-sentinel', 'parameters' => ['scheme' => 'tcp']],
                    ],
                ],
            ['url' => 'rediss+sentinel://127.0.0.1:7001/mymaster/0'],
        ];
        yield 'switches as PHP reads them' => [
            $secured(['verify_peer' => null, 'verify_peer_name' => 'false', 'cafile' => null]),
            ['tls' => ['verify_peer' => false, 'verify_peer_name' => true]],
        ];
        yield 'every other option' => [
            $secured(['verify_depth' => 0, 'crypto_type' => STREAM_CRYPTO_METHOD_TLSv1_3_CLIENT]),
            ['tls' => ['verify_depth' => 0, 'crypto_method' => STREAM_CRYPTO_METHOD_TLSv1_3_CLIENT]],
        ];
    }

    #[DataProvider('readings')]
    public function testItIsReadAsItsClientReadsIt(array $redis, array $expected): void
    {
        $arguments = (new RedisConnection($redis, 'main'))->storeArguments();
        self::assertSame($expected, array_intersect_key($arguments, $expected));
    }

    #[TestWith(['security_level', 6])]
    #[TestWith(['verify_pear', true])]
    public function testATlsOptionThatWeirCannotKeepIsRefused(string $option, mixed $value): void
    {
        $server = self::SERVER + ['context' => ['stream' => [$option => $value]]];
        $this->deploy(['database.redis' => ['main' => $server], 'weir.connection' => 'main']);
        $this->expectExceptionMessage($option);
        $this->app->make(Store::class);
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
