<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use RuntimeException;

/** Folders, ports and segments that last as long as the process that asked for them. */
final class Scratch
{
    public static function folder(): string
    {
        static $root = null;
        if ($root === null) {
            mkdir($root = sys_get_temp_dir() . '/' . self::name());
            self::atExit(static fn() => exec('rm -rf ' . escapeshellarg($root)));
        }
        mkdir($folder = "{$root}/" . bin2hex(random_bytes(5)));

        return $folder;
    }

    public static function name(): string
    {
        return 'weir-test-' . bin2hex(random_bytes(5));
    }

    /** The URL of a segment that doesn't exist yet. */
    public static function segment(): string
    {
        $url = 'local://' . self::name();
        $file = (new \Weir\Store($url))->describe()['segment'];
        self::atExit(static fn() => (is_file($file) || is_link($file)) && unlink($file));

        return $url;
    }

    /** Below the ephemeral range, as is the port 10,000 above it that a Cluster node also opens. */
    public static function port(): int
    {
        static $next = null;
        $next ??= random_int(11_000, 19_000);
        do {
            $next++;
        } while (self::isListening($next) || self::isListening($next + 10_000));

        return $next;
    }

    public static function waitUntil(string $what, Closure $condition, float $seconds = 30): void
    {
        $deadline = microtime(true) + $seconds;
        while (!$condition()) {
            if (microtime(true) > $deadline) {
                throw new RuntimeException("Waited {$seconds} s for {$what}.");
            }
            usleep(10_000);
        }
    }

    /** Asks by binding, so that nothing is sent to a server that is not ours. */
    private static function isListening(int $port): bool
    {
        return self::quietly(static fn() => stream_socket_server("tcp://127.0.0.1:{$port}")) === false;
    }

    public static function quietly(Closure $work): mixed
    {
        set_error_handler(static fn() => true);
        try {
            return $work();
        } finally {
            restore_error_handler();
        }
    }

    /** Last in, first out, and not in forked children. */
    public static function atExit(Closure $cleanUp): void
    {
        static $pending = [];
        if ($pending === []) {
            $owner = getmypid();
            register_shutdown_function(static function () use (&$pending, $owner): void {
                foreach (getmypid() === $owner ? array_reverse($pending) : [] as $step) {
                    $step();
                }
                // Slots that tests still hold are released after this, and their servers are gone.
                ini_set('error_log', '/dev/null');
            });
        }
        $pending[] = $cleanUp;
    }
}
