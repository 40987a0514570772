<?php

// Stands between clients and a server on loopback, and holds each request back as a network would.
//   relay.php PORT SERVER-PORT MICROSECONDS

declare(strict_types=1);

[, $port, $serverPort, $delay] = $argv;
$context = stream_context_create(['socket' => ['tcp_nodelay' => true]]);
$listener = stream_socket_server("tcp://127.0.0.1:{$port}", context: $context);
echo "Listening\n";

// By the id of the stream that is read: that stream, the one to write to, and the nanoseconds to wait.
$links = [];
while (true) {
    [$readable, $none] = [[$listener, ...array_column($links, 0)], null];
    stream_select($readable, $none, $none, null);
    foreach ($readable as $stream) {
        if ($stream === $listener) {
            $client = stream_socket_accept($listener);
            $server = stream_socket_client("tcp://127.0.0.1:{$serverPort}", context: $context);
            $links += [
                (int) $client => [$client, $server, 1000 * (int) $delay],
                (int) $server => [$server, $client, 0],
            ];
        } elseif (isset($links[(int) $stream])) {
            [, $other, $wait] = $links[(int) $stream];
            $due = hrtime(true) + $wait;
            $bytes = (string) stream_socket_recvfrom($stream, 65_536);
            // It spins, because a sleep this short overruns by a large part.
            do {
                $isDue = hrtime(true) >= $due;
            } while (!$isDue);
            if ($bytes === '') {
                unset($links[(int) $stream], $links[(int) $other]);
            } else {
                fwrite($other, $bytes);
            }
        }
    }
}
