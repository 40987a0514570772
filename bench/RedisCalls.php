<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\Store\RedisStore;
use Symfony\Component\RateLimiter\RateLimiterFactory;
use Symfony\Component\RateLimiter\Storage\CacheStorage;
use Weir\CombinedLimit;
use Weir\Tests\Support\Redis;

/** What a call on Redis costs the caller. */
final class RedisCalls
{
    public static function run(Report $report): void
    {
        $server = new Redis();
        self::admitted($report, $server);
        self::flooded($report, $server);
    }

    private static function admitted(Report $report, Redis $server): void
    {
        $redis = SortedSetLimiter::connect($server->port);
        $peer = new SortedSetLimiter($redis, Workload::LIMIT, Workload::WINDOW * 1000);
        $limiters = Workload::limiters($server->store());
        ['Weir log' => $log, 'Weir counter' => $counter, 'Weir bucket' => $bucket] = $limiters;
        $symfony = self::symfony($redis);

        $samples = Workload::race([
            'phpredis INCR (no limiter)' => $redis->incr(...),
            ...Workload::attempts($limiters),
            'Weir log + counter + bucket' => static fn(string $key): bool => (new CombinedLimit())
                ->add($log, $key)
                ->add($counter, $key)
                ->add($bucket, $key)
                ->attempt()
                ->allowed,
            Workload::PEER => $peer->allow(...),
            'phpredis, four commands' => $peer->allowInFourCommands(...),
            'Symfony with its lock' => static fn(string $key): bool => $symfony->create($key)->consume()->isAccepted(),
        ], clients: 5);

        $report->table('Admitted on Redis', 'µs a call', $samples, Workload::PEER, chart: true);
        foreach (array_keys($limiters) as $name) {
            $report->atMost(
                "Admitted on Redis: {$name}, against " . Workload::PEER,
                $samples[$name]->against($samples[Workload::PEER]),
                1,
            );
        }
        $report->atMost(
            'Three limits combined, against the log alone',
            $samples['Weir log + counter + bucket']->against($samples['Weir log']),
            1.6,
        );
    }

    private static function flooded(Report $report, Redis $server): void
    {
        $peer = new SortedSetLimiter(SortedSetLimiter::connect($server->port), Workload::LIMIT, 3_600_000);
        $log = Workload::limiters($server->store(), window: 3600)['Weir log'];
        $keys = Workload::keys(100);
        Workload::time($peer->allow(...), $keys);
        Workload::time($log->allow(...), $keys);

        [$calls, $reached] = [0, 0];
        $counted = static function (Closure $call) use ($server, $keys, &$calls, &$reached): float {
            $before = $server->scriptCalls();
            $micros = Workload::time($call, $keys, passes: 1000, expected: false);
            [$calls, $reached] = [$calls + (1000 * count($keys)), $reached + $server->scriptCalls() - $before];

            return $micros;
        };
        $samples = Sample::race([
            'Weir allow' => static fn(): float => $counted($log->allow(...)),
            'Weir attempt' => static fn(): float => $counted(static fn(string $key): bool => $log->attempt(
                $key,
            )->allowed),
            Workload::PEER => static fn(): float => Workload::time(
                $peer->allow(...),
                $keys,
                passes: 10,
                expected: false,
            ),
        ]);

        $report->table('Denied in a flood', 'µs a call', $samples, Workload::PEER, chart: true);
        $report->atLeast(
            'Denied in a flood: times faster than ' . Workload::PEER,
            $samples[Workload::PEER]->against($samples['Weir allow']),
            50,
        );
        $report->atMost('Denied in a flood: calls that reach Redis', (100 * $reached) / $calls, 1, '%');
    }

    private static function symfony(\Redis $redis): RateLimiterFactory
    {
        foreach (class_exists(RateLimiterFactory::class) ? [] : ['RateLimiter', 'Lock', 'Cache'] as $component) {
            require_once "Symfony/Component/{$component}/autoload.php";
        }
        $config = [
            'id' => 'bench',
            'policy' => 'sliding_window',
            'limit' => Workload::LIMIT,
            'interval' => Workload::WINDOW . ' seconds',
        ];

        return new RateLimiterFactory(
            $config,
            new CacheStorage(new RedisAdapter($redis)),
            new LockFactory(new RedisStore($redis)),
        );
    }
}
