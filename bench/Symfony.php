<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\HttpKernel\Kernel;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\Store\RedisStore;
use Symfony\Component\RateLimiter\RateLimiterFactory;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;
use Symfony\Component\RateLimiter\Storage\CacheStorage;
use Weir\Symfony\RateLimiterFactory as WeirFactory;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;

/** What `create($key)->consume()` costs on Redis, from the bundle's factory and from Symfony's own. */
final class Symfony
{
    private const LOCKED = 'Symfony with its lock';

    /** In a process of its own, since Laravel 10 brings an older Symfony. */
    public static function run(Report $report): void
    {
        $code = sprintf(
            'require %s; %s::$isQuick = %s; %s::measure(new %s());',
            var_export(dirname(__DIR__) . '/tests/autoload.php', return: true),
            Sample::class,
            json_encode(Sample::$isQuick),
            self::class,
            Report::class,
        );
        $report->note(trim(Process::run([PHP_BINARY, '-dopcache.enable_cli=1', '-r', $code], [
            'WEIR_FRAMEWORK' => 'symfony',
        ])));
    }

    public static function measure(Report $report): void
    {
        SymfonyRequests::measure($report);

        $server = new Redis();
        $redis = SortedSetLimiter::connect($server->port);
        $storage = new CacheStorage(new RedisAdapter($redis));
        $interval = Workload::WINDOW . ' seconds';
        $bucket = static fn(int $amount): array => [
            'policy' => 'token_bucket',
            'rate' => ['interval' => $interval, 'amount' => $amount],
        ];
        $policies = [
            'fixed_window' => ['policy' => 'fixed_window', 'interval' => $interval],
            'sliding_window' => ['policy' => 'sliding_window', 'interval' => $interval],
            'token_bucket' => $bucket(intdiv(Workload::LIMIT, 2)),
            'token_bucket filled whole each interval' => $bucket(Workload::LIMIT),
        ];
        foreach ($policies as $policy => $options) {
            $config = ['id' => $policy, 'limit' => Workload::LIMIT] + $options;
            $calls = array_map(
                static fn(RateLimiterFactoryInterface $factory): Closure => static fn(string $key): bool => $factory
                    ->create($key)
                    ->consume()
                    ->isAccepted(),
                [
                    'Weir' => new WeirFactory($config, Workload::store($server), ['on_failure' => 'throw']),
                    self::LOCKED => new RateLimiterFactory($config, $storage, new LockFactory(new RedisStore($redis))),
                    'Symfony with no lock (not exact)' => new RateLimiterFactory($config, $storage),
                ],
            );
            $title = sprintf("Symfony %d.%d's `consume()`, %s", Kernel::MAJOR_VERSION, Kernel::MINOR_VERSION, $policy);
            $report->table($title, 'µs a call', Workload::race($calls, clients: 2), self::LOCKED);
        }
    }
}
