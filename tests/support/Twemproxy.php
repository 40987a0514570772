<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Weir\Store;

/** twemproxy in front of two shards. Its default, ketama, spreads similar keys less evenly than MD5 does. */
final class Twemproxy
{
    /** @var list<Redis> */
    public readonly array $shards;
    public readonly string $url;
    private readonly string $logFile;
    private readonly Process $process;

    public function __construct(bool $hasHashTag = true, bool $isKetama = false)
    {
        $this->shards = [new Redis(), new Redis()];
        [$folder, $port] = [Scratch::folder(), Scratch::port()];
        $this->url = "redis://127.0.0.1:{$port}";
        $this->logFile = "{$folder}/log";
        file_put_contents("{$folder}/pool.yml", implode("\n", [
            'pool:',
            "  listen: 127.0.0.1:{$port}",
            '  redis: true',
            ...($isKetama ? [] : ['  hash: md5', '  distribution: modula']),
            ...($hasHashTag ? ['  hash_tag: "{}"'] : []),
            '  servers:',
            "    - 127.0.0.1:{$this->shards[0]->port}:1 first",
            "    - 127.0.0.1:{$this->shards[1]->port}:1 second",
            '',
        ]));
        $this->process = new Process([
            'nutcracker',
            "--conf-file={$folder}/pool.yml",
            "--output={$this->logFile}",
            '--stats-addr=127.0.0.1',
            '--stats-port=' . Scratch::port(),
        ]);
        Scratch::waitUntil(
            'twemproxy to start',
            static fn() => Scratch::quietly(static fn() => stream_socket_client("tcp://127.0.0.1:{$port}")) !== false,
            10,
        );
    }

    public function log(): string
    {
        return file_get_contents($this->logFile);
    }

    public function store(mixed ...$arguments): Store
    {
        return $this->shards[0]->store(...$arguments + ['url' => $this->url, 'timeoutSeconds' => 10]);
    }
}
