<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use RuntimeException;
use Throwable;

/** Runs a closure in a forked child. */
final class Fork
{
    public readonly int $id;
    private mixed $pipe;

    public function __construct(Closure $work)
    {
        [$this->pipe, $childEnd] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        $this->id = pcntl_fork();
        if ($this->id === -1) {
            throw new RuntimeException('Cannot fork.');
        }
        if ($this->id > 0) {
            return;
        }
        pcntl_alarm(120);
        try {
            fwrite($childEnd, json_encode(['result' => $work()]));
        } catch (Throwable $error) {
            fwrite($childEnd, json_encode(['error' => (string) $error]));
        }
        // Ends without running the parent's destructors.
        posix_kill(getmypid(), SIGKILL);
    }

    /** Starts the children at one moment, and returns their results. */
    public static function race(int $count, Closure $work): array
    {
        $start = microtime(true) + 0.05 + ($count * 0.005);
        $children = array_map(
            static fn($number) => new self(static function () use ($start, $work, $number) {
                usleep((int) max(0, ($start - microtime(true)) * 1e6));

                return $work($number);
            }),
            range(1, $count),
        );

        return array_map(static fn(self $child) => $child->result(), $children);
    }

    public function result(): mixed
    {
        $report = json_decode(stream_get_contents($this->pipe), associative: true) ?? ['error' => 'The child crashed.'];
        pcntl_waitpid($this->id, $status);

        return isset($report['error']) ? throw new RuntimeException($report['error']) : $report['result'];
    }

    /** Returns the signal that ended it. */
    public function kill(): int
    {
        posix_kill($this->id, SIGKILL);
        pcntl_waitpid($this->id, $status);

        return pcntl_wtermsig($status);
    }
}
