<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/**
 * Counts the instructions of whole requests, which the machine's other work does not disturb. One php-cgi worker runs
 * under Callgrind and serves each request from nothing, with OPcache warm, as a worker of PHP-FPM does.
 */
final class Instructions
{
    private const WARM_UP = 2;
    private const COUNTED = 3;

    /** The types of FastCGI's records. */
    private const BEGIN = 1;
    private const END = 3;
    private const PARAMETERS = 4;
    private const INPUT = 5;
    private const OUTPUT = 6;

    /** Callgrind's profile of the last request, for callgrind_annotate. */
    public string $profile = '';

    private readonly Process $worker;
    private readonly string $folder;
    private int $served = 0;

    /** @param array<string, string> $environment */
    public function __construct(array $environment = [])
    {
        $this->folder = Scratch::folder();
        $this->worker = new Process(
            [
                'valgrind',
                '--tool=callgrind',
                '--trace-children=yes',
                '--dump-after=php_request_shutdown',
                "--callgrind-out-file={$this->folder}/profile",
                dirname(PHP_BINARY) . '/' . str_replace('php', 'php-cgi', basename(PHP_BINARY)),
                '-dopcache.file_update_protection=0',
                '-dopcache.validate_timestamps=0',
                "-b{$this->folder}/socket",
            ],
            $environment + ['PHP_FCGI_MAX_REQUESTS' => '0'],
        );
        $connect = fn(): mixed => stream_socket_client("unix://{$this->folder}/socket");
        Scratch::waitUntil('php-cgi', static fn(): bool => Scratch::quietly($connect) !== false, 120);
    }

    /**
     * The median of several requests, after a few that only warm up.
     *
     * @param int $status What the counted ones must answer.
     * @param string|null $address The client's. By default each request has a new one.
     */
    public function of(string $script, string $uri, int $status = 200, ?string $address = null): int
    {
        $counts = [];
        foreach (range(1, self::WARM_UP + self::COUNTED) as $round) {
            $output = $this->send([
                'SCRIPT_FILENAME' => $script,
                'SCRIPT_NAME' => '/' . basename($script),
                'REQUEST_METHOD' => 'GET',
                'REQUEST_URI' => $uri,
                'QUERY_STRING' => (string) parse_url($uri, PHP_URL_QUERY),
                'HTTP_HOST' => 'localhost',
                'HTTP_ACCEPT' => 'application/json',
                'REMOTE_ADDR' => $address ?? long2ip(ip2long('10.100.100.0') + $this->served),
            ]);
            $count = $this->count();
            if ($round > self::WARM_UP) {
                $answered = preg_match('/^Status: (\d+)/m', $output, $found) === 1 ? (int) $found[1] : 200;
                $counts[] = $answered === $status ? $count : throw new RuntimeException("{$uri} answered:\n{$output}");
            }
        }
        sort($counts);

        return $counts[intdiv(self::COUNTED, 2)];
    }

    /** @param array<string, string> $variables */
    private function send(array $variables): string
    {
        $record = static fn(int $type, string $body): string => pack('CCnnxx', 1, $type, 1, strlen($body)) . $body;
        $length = static fn(string $text): string => pack('N', strlen($text) | 0x8000_0000);
        $pairs = '';
        foreach ($variables as $name => $value) {
            $pairs .= $length($name) . $length($value) . $name . $value;
        }
        $socket = stream_socket_client("unix://{$this->folder}/socket");
        stream_set_timeout($socket, 600);
        fwrite($socket, $record(self::BEGIN, pack('nx6', 1)) . $record(self::PARAMETERS, $pairs));
        fwrite($socket, $record(self::PARAMETERS, '') . $record(self::INPUT, ''));

        $output = '';
        do {
            $head = stream_get_contents($socket, 8);
            strlen($head) === 8 || throw new RuntimeException($this->worker->output());
            ['type' => $type, 'size' => $size, 'padding' => $padding] = unpack('x/Ctype/x2/nsize/Cpadding', $head);
            $body = substr(stream_get_contents($socket, $size + $padding), 0, $size);
            $output .= $type === self::OUTPUT ? $body : '';
        } while ($type !== self::END);

        return $output;
    }

    private function count(): int
    {
        $this->profile === '' || unlink($this->profile);
        $this->profile = "{$this->folder}/profile." . ++$this->served;
        $total = fn(): ?string => is_file($this->profile)
            && preg_match('/^totals: (\d+)\n/m', file_get_contents($this->profile), $found) === 1
                ? $found[1]
                : null;
        Scratch::waitUntil("Callgrind's count", static fn(): bool => $total() !== null);

        return (int) $total();
    }
}
