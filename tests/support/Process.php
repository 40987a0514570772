<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use RuntimeException;
use WeakReference;

/** A child process that ends with this object. Its output goes to a file. */
final class Process
{
    public readonly int $id;
    private mixed $handle;
    private mixed $output;
    private readonly int $owner;
    /** Set if it had ended when asked for its id. Before PHP 8.3, only that first answer has the status. */
    private readonly ?int $earlyStatus;

    public function __construct(
        private readonly array $command,
        array $environment = [],
        ?string $folder = null,
    ) {
        $this->output = tmpfile();
        $file = ['file', stream_get_meta_data($this->output)['uri'], 'a'];
        $environment += ['PATH' => getenv('PATH') . ':/usr/sbin'] + getenv();
        $this->handle = proc_open(
            ['env', ...$command],
            [['file', '/dev/null', 'r'], $file, $file],
            $pipes,
            $folder,
            $environment,
        );
        $status = proc_get_status($this->handle);
        [$this->id, $this->earlyStatus] = [$status['pid'], $status['running'] ? null : $status['exitcode']];
        $this->owner = getmypid();
        $self = WeakReference::create($this);
        Scratch::atExit(static fn() => $self->get()?->stop());
    }

    /** Runs it to its end, which must be a success, and returns its output. */
    public static function run(array $command, array $environment = [], ?string $folder = null): string
    {
        $process = new self($command, $environment, $folder);

        return $process->wait() === 0
            ? $process->output()
            : throw new RuntimeException(implode(' ', $process->command) . " failed:\n" . $process->output());
    }

    public static function php(string $code, array $settings = []): self
    {
        $options = array_map(static fn($name, $value) => "-d{$name}={$value}", array_keys($settings), $settings);

        return new self([PHP_BINARY, ...$options, '-r', $code]);
    }

    public function wait(): int
    {
        [$handle, $this->handle] = [$this->handle, null];
        $status = proc_close($handle);

        return $this->earlyStatus ?? $status;
    }

    public function output(): string
    {
        return file_get_contents(stream_get_meta_data($this->output)['uri']);
    }

    public function signal(int $signal): void
    {
        $this->earlyStatus === null && proc_terminate($this->handle, $signal);
    }

    public function stop(int $signal = SIGTERM): void
    {
        if ($this->handle !== null && getmypid() === $this->owner) {
            // In this order, so that a frozen process does no more work.
            $this->signal($signal);
            $this->signal(SIGCONT);
            try {
                Scratch::waitUntil('its end', fn() => !proc_get_status($this->handle)['running'], 5);
            } catch (RuntimeException) {
                // PHP can leave every signal blocked after a fatal error in a signal handler.
                $this->signal(SIGKILL);
            }
            $this->wait();
        }
    }

    public function __destruct()
    {
        $this->stop();
    }
}
