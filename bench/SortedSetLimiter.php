<?php

declare(strict_types=1);

namespace Weir\Bench;

use Redis;
use RuntimeException;

/** The peer: the fastest exact limiter that PHP code can be. It returns only yes or no. */
final class SortedSetLimiter
{
    private const SCRIPT = <<<'LUA'
        local key, time = KEYS[1], redis.call('TIME')
        local now = time[1] * 1e6 + time[2]
        redis.call('ZREMRANGEBYSCORE', key, '-inf', now - ARGV[2] * 1000)
        if redis.call('ZCARD', key) >= ARGV[1] + 0 then return 0 end
        redis.call('ZADD', key, now, ARGV[3])
        redis.call('PEXPIRE', key, ARGV[2])
        return 1
        LUA;

    private readonly string $hash;

    public function __construct(
        private readonly Redis $redis,
        private readonly int $limit,
        private readonly int $milliseconds,
    ) {
        $this->hash = sha1(self::SCRIPT);
    }

    public static function connect(int $port): Redis
    {
        // By default, phpredis sends an ECHO each time that it reuses a connection.
        ini_set('redis.pconnect.echo_check_liveness', '0');
        $redis = new Redis();
        $redis->pconnect('127.0.0.1', $port);

        return $redis;
    }

    public function allow(string $key): bool
    {
        $arguments = ["peer:{$key}", $this->limit, $this->milliseconds, hrtime(true)];
        $reply = $this->redis->evalSha($this->hash, $arguments, 1);
        if ($reply === false) {
            $reply = $this->redis->eval(self::SCRIPT, $arguments, 1);
        }

        return $reply === false ? throw new RuntimeException($this->redis->getLastError()) : $reply === 1;
    }

    /** Leaves what an admitted call at that Unix time would have. */
    public function admitAt(string $key, float $time): void
    {
        $micros = (int) ($time * 1e6);
        $this->redis->zRemRangeByScore("peer:{$key}", '-inf', (string) ($micros - ($this->milliseconds * 1000)));
        $this->redis->zAdd("peer:{$key}", $micros, hrtime(true));
        $this->redis->pexpire("peer:{$key}", $this->milliseconds);
    }
}
