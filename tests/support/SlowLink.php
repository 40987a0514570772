<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/** Stands between clients and a Redis on loopback, and holds each request back, as a distant server would. */
final class SlowLink
{
    public readonly string $url;
    private readonly Fork $relay;

    public function __construct(Redis $redis, float $seconds)
    {
        $listener = stream_socket_server('tcp://127.0.0.1:0');
        $this->url = 'redis://' . stream_socket_get_name($listener, remote: false);
        $this->relay = new Fork(static fn() => Scratch::quietly(
            static fn() => self::serve($listener, $redis, $seconds),
        ));
    }

    private static function serve(mixed $listener, Redis $redis, float $seconds): void
    {
        [$links, $held] = [[], []];
        for ($end = microtime(true) + 100; microtime(true) < $end;) {
            [$readable, $none] = [[$listener, ...array_column($links, 'from')], null];
            $wait = $held === [] ? 0.1 : max(0, $held[0]['due'] - microtime(true));
            stream_select($readable, $none, $none, 0, (int) ($wait * 1e6));
            foreach ($readable as $stream) {
                if ($stream === $listener) {
                    [$client, $server] = [
                        stream_socket_accept($listener),
                        stream_socket_client("tcp://127.0.0.1:{$redis->port}"),
                    ];
                    $links[(int) $client] = ['from' => $client, 'to' => $server, 'isRequest' => true];
                    $links[(int) $server] = ['from' => $server, 'to' => $client, 'isRequest' => false];
                    continue;
                }
                [$link, $bytes] = [$links[(int) $stream], (string) stream_socket_recvfrom($stream, 65_536)];
                if ($bytes === '') {
                    unset($links[(int) $stream]);
                } elseif ($link['isRequest']) {
                    $held[] = ['due' => microtime(true) + $seconds, 'to' => $link['to'], 'bytes' => $bytes];
                } else {
                    fwrite($link['to'], $bytes);
                }
            }
            while ($held !== [] && $held[0]['due'] <= microtime(true)) {
                $request = array_shift($held);
                fwrite($request['to'], $request['bytes']);
            }
        }
    }

    public function __destruct()
    {
        $this->relay->kill();
    }
}
