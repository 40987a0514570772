<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;

/** Sends requests from one loopback address, each on a connection of its own. */
final class FloodClient
{
    /** Of a flood's requests, at most this many wait for an answer. */
    public const MOST_OPEN = 200;

    /** @param int $number Tells clients apart, both as the peer and in X-Forwarded-For, which only the guard reads. */
    public function __construct(
        private readonly int $port,
        public readonly int $number,
    ) {}

    /** Sends one request, which must be admitted, and returns its time in seconds. */
    public function time(string $path): float
    {
        $start = hrtime(true);
        $status = self::status($this->send($path));

        return $status === 200 ? (hrtime(true) - $start) / 1e9 : throw new RuntimeException("{$path} gave {$status}.");
    }

    /** @return array<int, int> How often each status came, with eight requests open at a time. */
    public function burst(string $path, int $count): array
    {
        [$open, $statuses] = [[], []];
        while (count($statuses) < $count) {
            while (count($open) < min(8, $count - count($statuses))) {
                $open[] = $this->send($path);
            }
            $statuses[] = self::status(array_shift($open));
        }

        return array_count_values($statuses);
    }

    /** Keeps to its rate however slowly the answers come, as a real flood does, and prints a line once it has begun. */
    public function flood(string $path, float $perSecond, float $seconds): void
    {
        [$open, $start] = [[], microtime(true)];
        echo "begun\n";
        for ($sent = 0; ($elapsed = microtime(true) - $start) < $seconds; usleep(500)) {
            for (; $sent < ($elapsed * $perSecond); $sent++) {
                count($open) < self::MOST_OPEN && ($open[] = $this->send($path));
            }
            [$answered, $none] = [$open, []];
            $open === [] || stream_select($answered, $none, $none, 0);
            array_map(self::status(...), $answered);
            $open = array_diff_key($open, $answered);
        }
        array_map(self::status(...), $open);
    }

    private function send(string $path): mixed
    {
        $source = stream_context_create(['socket' => [
            'bindto' => long2ip(ip2long('127.1.0.0') + $this->number) . ':0',
        ]]);
        $connection = stream_socket_client("tcp://127.0.0.1:{$this->port}", context: $source);
        $client = long2ip(ip2long('198.18.0.0') + $this->number);
        fwrite(
            $connection,
            "GET /api/{$path} HTTP/1.0\r\nHost: localhost\r\nAccept: application/json\r\nX-Forwarded-For: {$client}\r\n\r\n",
        );

        return $connection;
    }

    private static function status(mixed $connection): int
    {
        $status = (int) substr(stream_get_contents($connection), strlen('HTTP/1.1 '), 3);

        return in_array($status, [200, 429], strict: true) ? $status : throw new RuntimeException("Status {$status}.");
    }
}
