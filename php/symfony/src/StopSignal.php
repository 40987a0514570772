<?php

declare(strict_types=1);

namespace Weir\Symfony;

use Closure;
use RuntimeException;

/**
 * A worker's signal handler only notes that it should stop, and Weir's wait sleeps on through signals. This ends it.
 *
 * @internal
 */
final class StopSignal extends RuntimeException
{
    /**
     * @template T
     * @param Closure(): T $wait
     * @return T
     * @throws self Once the process's own handler has run for SIGTERM, SIGINT or SIGQUIT.
     */
    public static function during(Closure $wait): mixed
    {
        if (!function_exists('pcntl_signal_get_handler') || !function_exists('pcntl_async_signals')) {
            return $wait();
        }
        // A worker that dispatches signals itself cannot do so from within the wait.
        $wasAsync = pcntl_async_signals(true);
        /** @var array<int, callable> $handlers */
        $handlers = [];
        try {
            foreach ([SIGTERM, SIGINT, SIGQUIT] as $signal) {
                /** @var mixed $handler */
                $handler = pcntl_signal_get_handler($signal);
                if (is_callable($handler)) {
                    $handlers[$signal] = $handler;
                    pcntl_signal($signal, static function (int $signal, mixed $information) use ($handler): never {
                        $handler($signal, $information);

                        throw new self();
                    });
                }
            }

            return $wait();
        } finally {
            pcntl_async_signals($wasAsync);
            foreach ($handlers as $signal => $handler) {
                pcntl_signal($signal, $handler);
            }
        }
    }
}
