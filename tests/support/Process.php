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
        $this->id = proc_get_status($this->handle)['pid'];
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

        return proc_close($handle);
    }

    public function output(): string
    {
        return file_get_contents(stream_get_meta_data($this->output)['uri']);
    }

    public function signal(int $signal): void
    {
        proc_terminate($this->handle, $signal);
    }

    public function stop(int $signal = SIGTERM): void
    {
        if ($this->handle !== null && getmypid() === $this->owner) {
            // In this order, so that a frozen process does no more work.
            $this->signal($signal);
            $this->signal(SIGCONT);
            $this->wait();
        }
    }

    public function __destruct()
    {
        $this->stop();
    }
}
