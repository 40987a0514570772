<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use PHPUnit\Framework\TestCase;

/** A name server on loopback, for a process that has a network and an /etc/resolv.conf of its own. */
final class Resolver
{
    private readonly string $folder;
    private readonly Fork $server;

    /** Runs a static method in such a process, and returns its result. */
    public static function isolate(string $method, mixed ...$arguments): mixed
    {
        $folder = Scratch::folder();
        file_put_contents("{$folder}/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:1\n");
        file_put_contents("{$folder}/nsswitch.conf", "hosts: dns\n");
        $code = vsprintf('require %s; class_exists(%s::class) || require "PHPUnit/Autoload.php"; echo json_encode(%s(...%s));', [
            var_export(__DIR__ . '/../autoload.php', return: true),
            TestCase::class,
            $method,
            var_export($arguments, return: true),
        ]);
        $setUp = 'ip link set lo up && for file in *.conf; do mount --bind $file /etc/$file || exit; done && exec "$@"';
        $php = [PHP_BINARY, "-dweir.local_directory={$folder}", "-derror_log={$folder}/log", '-r', $code];
        $unshare = ['unshare', '--user', '--map-root-user', '--mount', '--net'];

        return json_decode(
            Process::run([...$unshare, 'sh', '-c', $setUp, 'sh', ...$php], folder: $folder),
            associative: true,
            flags: JSON_THROW_ON_ERROR,
        );
    }

    /** Every name is 127.0.0.1. */
    public function __construct()
    {
        $this->folder = Scratch::folder();
        $this->answerAfter(0);
        touch("{$this->folder}/questions");
        $socket = stream_socket_server('udp://127.0.0.1:53', flags: STREAM_SERVER_BIND);
        $this->server = new Fork(fn() => $this->serve($socket));
    }

    /** It also applies to the questions that are waiting. */
    public function answerAfter(float $seconds): void
    {
        file_put_contents("{$this->folder}/next", "{$seconds}");
        rename("{$this->folder}/next", "{$this->folder}/delay");
    }

    /** How often it was asked for an IPv4 address. */
    public function lookups(): int
    {
        return strlen(file_get_contents("{$this->folder}/questions"));
    }

    private function serve(mixed $socket): void
    {
        for ($waiting = [];;) {
            [$readable, $none] = [[$socket], null];
            if (stream_select($readable, $none, $none, 0, 10_000) > 0) {
                $query = stream_socket_recvfrom($socket, 512, address: $peer);
                $isForIpv4 = str_ends_with($query, "\0\1\0\1");
                $isForIpv4 && file_put_contents("{$this->folder}/questions", '.', FILE_APPEND);
                $header = substr($query, 0, 2) . pack('n5', 0x8180, 1, (int) $isForIpv4, 0, 0);
                $record = $isForIpv4 ? pack('nnnNnN', 0xC00C, 1, 1, 0, 4, ip2long('127.0.0.1')) : '';
                $waiting[] = [
                    'at' => microtime(true),
                    'peer' => $peer,
                    'reply' => $header . substr($query, 12) . $record,
                ];
            }
            $askedBy = microtime(true) - (float) file_get_contents("{$this->folder}/delay");
            while ($waiting !== [] && $waiting[0]['at'] <= $askedBy) {
                $answer = array_shift($waiting);
                stream_socket_sendto($socket, $answer['reply'], address: $answer['peer']);
            }
        }
    }

    public function stop(): void
    {
        $this->server->kill();
    }
}
