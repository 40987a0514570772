<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Weir\Store;

/** Three primaries, and a replica of the first. */
final class Cluster
{
    /** @var list<Redis> */
    public readonly array $nodes;

    public function __construct(?string $password = null)
    {
        $settings = ['cluster-enabled yes', 'cluster-node-timeout 1000', 'cluster-require-full-coverage no'];
        $settings = [
            ...$settings,
            'cluster-replica-validity-factor 0',
            ...($password === null ? [] : ["masterauth {$password}"]),
        ];
        $this->nodes = array_map(static fn() => new Redis($settings, $password), range(0, 3));
        foreach (array_chunk(range(0, 16_383), 5462) as $index => $slots) {
            $this->nodes[$index]->call('CLUSTER', 'ADDSLOTS', ...$slots);
        }
        foreach ($this->nodes as $index => $node) {
            $node->call('CLUSTER', 'SET-CONFIG-EPOCH', $index + 1);
        }
        foreach ($this->nodes as $node) {
            $node->call('CLUSTER', 'MEET', '127.0.0.1', $this->nodes[0]->port);
        }
        $this->waitUntilAllSee('CLUSTER INFO', '/cluster_state:ok.*assigned:16384.*known_nodes:4/s');
        $this->nodes[3]->call('CLUSTER', 'REPLICATE', $this->nodes[0]->call('CLUSTER', 'MYID'));
        $this->waitUntilAllSee('CLUSTER NODES', '/slave/');
        Scratch::waitUntil('the replica', fn() => $this->nodes[3]->info('master_link_status') === 'up');
    }

    public function store(mixed ...$arguments): Store
    {
        $seeds = implode(',', array_map(static fn(Redis $node) => "127.0.0.1:{$node->port}", $this->nodes));

        return $this->nodes[0]->store(...$arguments + ['url' => "redis+cluster://{$seeds}"]);
    }

    /** A client's key that the given primary served at first. */
    public function keyOn(int $primary): string
    {
        do {
            $key = Scratch::name();
        } while (intdiv($this->slotOf($key), 5462) !== $primary);

        return $key;
    }

    public function slotOf(string $key): int
    {
        return $this->nodes[1]->call('CLUSTER', 'KEYSLOT', ":{$key}");
    }

    private function waitUntilAllSee(string $command, string $pattern): void
    {
        foreach ($this->nodes as $node) {
            Scratch::waitUntil(
                'the Cluster',
                static fn() => preg_match($pattern, $node->call(...explode(' ', $command))) === 1,
            );
        }
    }
}
