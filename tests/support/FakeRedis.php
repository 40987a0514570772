<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use Weir\Store;

/** A server on loopback that says what no real one would. It serves one client at a time. */
final class FakeRedis
{
    private readonly string $address;
    private readonly Fork $server;

    /** @param Closure(): iterable<string> $reply The pieces of the reply to any command. */
    public function __construct(Closure $reply)
    {
        // A port that an earlier server had could have an open breaker.
        $listener = stream_socket_server('tcp://127.0.0.1:' . Scratch::port());
        $this->address = stream_socket_get_name($listener, remote: false);
        $this->server = new Fork(static fn() => Scratch::quietly(static function () use ($listener, $reply): void {
            while (($client = stream_socket_accept($listener, 60)) !== false) {
                while (fread($client, 65_536)) {
                    foreach ($reply() as $piece) {
                        if (!fwrite($client, $piece)) {
                            continue 3;
                        }
                    }
                }
            }
        }));
    }

    public function store(mixed ...$arguments): Store
    {
        return new Store("redis://{$this->address}", ...$arguments + ['prefix' => Scratch::name() . ':']);
    }

    public function __destruct()
    {
        $this->server->kill();
    }
}
