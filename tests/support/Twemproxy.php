<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Weir\Store;

/** twemproxy in front of two shards. */
final class Twemproxy
{
    /** @var list<Redis> */
    public readonly array $shards;
    public readonly string $url;
    private readonly Process $process;

    public function __construct(bool $hasHashTag = true)
    {
        $this->shards = [new Redis(), new Redis()];
        [$folder, $port] = [Scratch::folder(), Scratch::port()];
        $this->url = "redis://127.0.0.1:{$port}";
        file_put_contents("{$folder}/pool.yml", implode("\n", [
            'pool:',
            "  listen: 127.0.0.1:{$port}",
            '  redis: true',
            '  hash: md5',
            '  distribution: modula',
            ...($hasHashTag ? ['  hash_tag: "{}"'] : []),
            '  servers:',
            "    - 127.0.0.1:{$this->shards[0]->port}:1 first",
            "    - 127.0.0.1:{$this->shards[1]->port}:1 second",
            '',
        ]));
        $this->process = new Process([
            'nutcracker',
            "--conf-file={$folder}/pool.yml",
            "--output={$folder}/log",
            '--stats-addr=127.0.0.1',
            '--stats-port=' . Scratch::port(),
        ]);
        Scratch::waitUntil(
            'twemproxy to start',
            static fn() => Scratch::quietly(static fn() => stream_socket_client("tcp://127.0.0.1:{$port}")) !== false,
            10,
        );
    }

    public function store(mixed ...$arguments): Store
    {
        return $this->shards[0]->store(...$arguments + ['url' => $this->url, 'timeoutSeconds' => 10]);
    }
}
