<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\Redis as LaravelRedis;
use PHPUnit\Framework\Attributes\TestWith;
use RedisException;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Weir beside Laravel's own limiter and connector, on phpredis itself. */
final class PhpRedisTest extends LaravelTestCase
{
    private function deployOn(array $server, bool $replaced): void
    {
        $this->deploy([
            'app.key' => Scratch::name(),
            'cache.default' => 'redis',
            'cache.stores.redis' => ['driver' => 'redis', 'connection' => 'cache'],
            'database.redis' => [
                'client' => 'phpredis',
                'options' => ['prefix' => Scratch::name()],
                'default' => $server + ['host' => '127.0.0.1', 'database' => '0'],
                'cache' => $server + ['host' => '127.0.0.1', 'database' => '1'],
            ],
            'weir.replace_throttle' => $replaced,
            'weir.on_failure' => 'throw',
        ]);
    }

    #[TestWith(['throttle', 'cache', [200, 200, 200, 429, 429, 429]])]
    #[TestWith(['throttle', 'default', [200, 429, 429, 429, 429, 429]])]
    #[TestWith([ThrottleRequestsWithRedis::class, 'default', [200, 200, 200, 429, 429, 429]])]
    #[TestWith([ThrottleRequestsWithRedis::class, 'cache', [200, 429, 429, 429, 429, 429]])]
    public function testAConnectionsPrefixPartsTenantsAsItDoesForLaravel(
        string $middleware,
        string $connection,
        array $expected,
    ): void {
        foreach ([false, true] as $replaced) {
            $this->deployOn(['port' => Redis::shared()->port], $replaced);
            [$path, $central] = [$this->route("{$middleware}:1,1"), config('database.redis.options.prefix')];
            $statuses = [$this->get($path)->getStatusCode()];
            foreach (['a', 'b', 'a', 'b', ''] as $tenant) {
                LaravelRedis::connection($connection)
                    ->client()
                    ->setOption(\Redis::OPT_PREFIX, $central . $tenant);
                $statuses[] = $this->get($path)->getStatusCode();
            }
            self::assertSame($expected, $statuses, $replaced ? 'Weir' : 'Laravel');
        }
    }

    public function testTheStockCacheConnectionCountsOnAServerWithOneDatabase(): void
    {
        foreach ([false, true] as $replaced) {
            $redis = new Redis(['databases 1']);
            $this->deployOn(['port' => $redis->port], $replaced);
            self::assertSame([200, 429], $this->statuses($this->route('throttle:1,1'), 2));
            self::assertGreaterThan(0, $redis->call('DBSIZE'));
        }
    }

    public function testWeirConnectsWherePhpRedisDoesAndNowhereElse(): void
    {
        ini_set('error_log', Scratch::folder() . '/error.log');
        [$folder, $port] = [Scratch::folder(), Scratch::port()];
        Process::run(
            explode(' ', 'openssl req -x509 -nodes -days 2 -newkey rsa:2048 -subj /CN=cache -keyout key -out crt'),
            folder: $folder,
        );
        $redis = new Redis([
            "tls-port {$port}",
            "tls-cert-file {$folder}/crt",
            "tls-key-file {$folder}/key",
            'tls-auth-clients no',
        ]);
        $named = ['peer_name' => 'cache'];
        $trusted = $named + ['cafile' => "{$folder}/crt"];
        $fingerprint = openssl_x509_fingerprint(file_get_contents("{$folder}/crt"), 'sha256');
        $cases = [
            [false, $named],
            [true, $trusted],
            [false, ['peer_name' => 'other'] + $trusted],
            [true, $named + ['allow_self_signed' => true]],
            [false, $named + ['allow_self_signed' => '0']],
            [true, ['verify_peer' => null, 'verify_peer_name' => null]],
            [false, $named + ['verify_peer' => 'false']],
            [true, $named + ['verify_peer' => false]],
            [false, ['peer_name' => 'other', 'verify_peer' => false]],
            [true, $trusted + ['peer_fingerprint' => ['sha256' => $fingerprint], 'disable_compression' => true]],
            [false, $trusted + ['peer_fingerprint' => ['sha256' => strrev($fingerprint)]]],
            [true, $trusted + ['crypto_method' => STREAM_CRYPTO_METHOD_TLSv1_2_CLIENT, 'ciphers' => 'HIGH']],
        ];
        $connects = static fn(callable $ping) => Scratch::quietly(static function () use ($ping): bool {
            try {
                $ping();

                return true;
            } catch (RedisException|StoreException) {
                return false;
            }
        });
        foreach ($cases as [$expected, $tls]) {
            $this->deployOn(['port' => $port, 'context' => ['stream' => $tls]], replaced: true);
            self::assertSame(
                ['phpredis' => $expected, 'Weir' => $expected],
                [
                    'phpredis' => $connects(static fn() => LaravelRedis::connection('cache')->ping()),
                    'Weir' => $connects($this->app->make(Store::class)->ping(...)),
                ],
                json_encode($tls),
            );
        }
        $redis->kill();
    }
}
