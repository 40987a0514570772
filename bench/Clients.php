<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use Weir\CombinedLimit;
use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Clients of a limit of 100 an hour in Redis, each of which is about to call once after a pause. */
final class Clients
{
    public const COUNT = 300;
    public const NEW = 'a new key';
    public const QUIET = 'a quiet key';
    public const SLIDING = 'a quiet key whose oldest call has left the window';

    private const WINDOW = 3600;
    private const PAUSE = 3;
    /** Twenty calls are in the window, and one leaves it during the pause. */
    private const GAP = 179.9;
    private const COPY = <<<'LUA'
        for _, key in ipairs(redis.call('KEYS', '*' .. ARGV[1] .. '*')) do
          local before, after = string.match(key, '(.*)' .. ARGV[1] .. '(.*)')
          for copy = 2, #ARGV do redis.call('COPY', key, before .. ARGV[copy] .. after) end
        end
        LUA;

    /** @var array<string, Closure(string): bool> */
    private readonly array $calls;
    /** @var array<string, list<string>> For each contender, the keys that the clients are copies of. */
    private array $originals = [];

    public function __construct(
        private readonly Redis $server,
        string $kind,
    ) {
        $server->call('FLUSHALL');
        [$prefix, $start, $then] = [substr(Scratch::name(), -4) . ':', microtime(true), 0.0];
        $peer = new SortedSetLimiter(SortedSetLimiter::connect($server->port), Workload::LIMIT, self::WINDOW * 1000);
        $this->calls = self::weir(Workload::store($server, prefix: $prefix)) + [Workload::PEER => $peer->allow(...)];

        $clock = static function () use (&$then): float {
            return $then;
        };
        $earlierCalls = self::weir(Workload::store($server, prefix: $prefix, clock: $clock));
        $earlierCalls[Workload::PEER] = static fn(string $key) => $peer->admitAt($key, $clock());
        // Fifteen lengths in a row put a log's ends at every place in its chunks.
        $lengths = [self::NEW => [0], self::QUIET => range(1, 5), self::SLIDING => range(25, 39)][$kind];
        foreach ($earlierCalls as $name => $call) {
            foreach ($lengths as $length) {
                $this->originals[$name][] = $key = 'first' . substr(Scratch::name(), -10);
                for ($ago = $length - 1; $ago >= 0; $ago--) {
                    $then = $start - self::PAUSE - ($ago * self::GAP);
                    $call($key);
                }
            }
        }
    }

    /** @return list<string> The keys of more clients of this contender. */
    private function keys(string $contender): array
    {
        $keys = [];
        foreach ($this->originals[$contender] as $original) {
            $copies = Workload::keys(intdiv(self::COUNT, count($this->originals[$contender])));
            $this->server->call('EVAL', self::COPY, 0, $original, ...$copies);
            $keys = [...$keys, ...$copies];
        }

        return $keys;
    }

    /**
     * Has each contender's clients call once in every round.
     *
     * @param Closure(Closure(): float): float $measure Gets a round's calls, which return their mean time.
     * @return array<string, Sample>
     */
    public function race(Closure $measure, int $rounds): array
    {
        $contenders = [];
        foreach ($this->calls as $name => $call) {
            $contenders[$name] = function () use ($name, $call, $measure): float {
                $keys = $this->keys($name);
                $figure = $measure(static fn(): float => Workload::time($call, $keys, passes: 1));
                $this->server->call('EVAL', "redis.call('UNLINK', unpack(redis.call('KEYS', '*client-*')))", 0);

                return $figure;
            };
        }

        return Sample::race($contenders, $rounds);
    }

    /** @return array<string, Closure(string): bool> */
    private static function weir(Store $store): array
    {
        $limiters = Workload::limiters($store, window: self::WINDOW);
        ['Weir log' => $log, 'Weir counter' => $counter, 'Weir bucket' => $bucket] = $limiters;

        return [
            ...Workload::attempts($limiters),
            'Weir log + counter + bucket' => static fn(string $key): bool => (new CombinedLimit())
                ->add($log, $key)
                ->add($counter, $key)
                ->add($bucket, $key)
                ->attempt()
                ->allowed,
        ];
    }
}
