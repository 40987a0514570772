<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Weir\Store;

/** A primary, its replica, and three sentinels that have a password of their own. */
final class Sentinels
{
    public const DATA_LOGIN = 'for-data';
    public const SENTINEL_LOGIN = 'for-sentinels';

    public readonly Redis $primary;
    public readonly Redis $replica;
    /** @var list<Redis> */
    public readonly array $sentinels;

    public function __construct()
    {
        $auth = 'masterauth ' . self::DATA_LOGIN;
        $this->primary = new Redis([$auth], self::DATA_LOGIN);
        $this->replica = new Redis([$auth, "replicaof 127.0.0.1 {$this->primary->port}"], self::DATA_LOGIN);
        Scratch::waitUntil('the replica', fn() => $this->replica->info('master_link_status') === 'up');
        $settings = [
            "sentinel monitor main 127.0.0.1 {$this->primary->port} 2",
            'sentinel auth-pass main ' . self::DATA_LOGIN,
            'sentinel down-after-milliseconds main 1000',
            'sentinel failover-timeout main 3000',
        ];
        $this->sentinels = array_map(
            static fn() => new Redis($settings, self::SENTINEL_LOGIN, isSentinel: true),
            range(0, 2),
        );
    }

    public function waitUntilReadyToFailOver(): void
    {
        foreach ($this->sentinels as $sentinel) {
            Scratch::waitUntil('the sentinels', static fn() => str_ends_with(
                $sentinel->info('master0', 'sentinel'),
                'slaves=1,sentinels=3',
            ));
        }
    }

    public function waitUntilFailedOver(): void
    {
        foreach ($this->sentinels as $sentinel) {
            $named = static fn() => (int) $sentinel->call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', 'main')[1];
            Scratch::waitUntil('the failover', fn() => $named() === $this->replica->port, 60);
        }
    }

    public function store(mixed ...$arguments): Store
    {
        $hosts = implode(',', array_map(static fn(Redis $sentinel) => "127.0.0.1:{$sentinel->port}", $this->sentinels));

        return $this->primary->store(
            ...$arguments
            + [
                'url' => "redis+sentinel://{$hosts}/main",
                'password' => self::DATA_LOGIN,
                'sentinelPassword' => self::SENTINEL_LOGIN,
            ],
        );
    }
}
