<?php

declare(strict_types=1);

namespace Weir\Tests\Host;

use RuntimeException;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/** A mount namespace with a /dev/shm, a /var/lib and a /var/tmp of its own, in which PHP has Weir's default settings. */
final class Machine
{
    public const DEFAULTS = ['weir.local_directory' => '', 'weir.data_directory' => '', 'weir.local_user' => ''];

    /** Holds its /var/lib and /var/tmp, as lib and tmp. */
    public readonly string $disk;
    private Process $init;

    /** @param string $memory The options of the mount at /dev/shm. The default is Docker's. */
    public function __construct(
        private readonly string $memory = 'size=64m',
        bool $isInstalled = true,
    ) {
        $this->disk = Scratch::folder();
        foreach (['lib' => 0o755, 'tmp' => 0o1777] + ($isInstalled ? ['lib/weir' => 0o1733] : []) as $folder => $mode) {
            mkdir("{$this->disk}/{$folder}");
            chmod("{$this->disk}/{$folder}", $mode);
        }
        touch("{$this->disk}/log");
        chmod("{$this->disk}/log", 0o666);
        $this->reboot();
    }

    public function reboot(): void
    {
        file_put_contents($boot = Scratch::folder() . '/boot_id', Scratch::name());
        $this->init = new Process([
            'unshare',
            '--mount',
            'sh',
            '-ec',
            "
            mount -t tmpfs -o {$this->memory} tmpfs /dev/shm
            mount --bind {$boot} /proc/sys/kernel/random/boot_id
            mount --bind {$this->disk}/lib /var/lib
            mount --bind {$this->disk}/tmp /var/tmp
            echo booted
            exec sleep 300",
        ]);
        Scratch::waitUntil('a mount namespace', fn() => $this->init->output() !== '');
        $this->init->output() === "booted\n" || throw new RuntimeException("This needs root: {$this->init->output()}");
    }

    public function read(string $path): string
    {
        return Process::run([...$this->enter(), 'cat', $path]);
    }

    /** A file that is there keeps its owner. */
    public function write(string $path, string $bytes): void
    {
        file_put_contents($copy = "{$this->disk}/copy", $bytes);
        $this->shell("cat {$copy} >{$path}");
    }

    /** For a program that is to see its files. */
    public function enter(): array
    {
        return ['nsenter', '--mount', "--target={$this->init->id}"];
    }

    public function shell(string $commands): string
    {
        return trim(Process::run([...$this->enter(), 'sh', '-ec', $commands]));
    }

    public function megabytesTaken(): float
    {
        return (int) $this->shell('df --output=used -k /dev/shm | tail -n 1') / 1024;
    }

    /** Runs code with the functions of prelude.php, and returns what that returns. */
    public function run(string $code, string $user = 'www-data', array $settings = [], array $within = []): mixed
    {
        return self::resultOf($this->start($code, $user, $settings, $within));
    }

    /** @param list<string> $within A command that is to start PHP. */
    public function start(string $code, string $user = 'www-data', array $settings = [], array $within = []): Process
    {
        $prelude = var_export(__DIR__ . '/prelude.php', return: true);
        $program = "require {$prelude}; become('{$user}'); echo json_encode((function () { {$code} })());";

        return new Process([...$this->enter(), ...$within, ...$this->php($settings), '-r', $program]);
    }

    /** Runs the program `weir` as root. */
    public function weir(string ...$arguments): string
    {
        return Process::run([
            ...$this->enter(),
            ...$this->php([]),
            dirname(__DIR__, 3) . '/php/bin/weir',
            ...$arguments,
        ]);
    }

    public static function resultOf(Process $process): mixed
    {
        $status = $process->wait();

        return $status === 0 && json_decode($process->output()) !== null || $process->output() === 'null'
            ? json_decode($process->output(), associative: true)
            : throw new RuntimeException("PHP ended with {$status}: {$process->output()}");
    }

    public function log(): string
    {
        return file_get_contents("{$this->disk}/log");
    }

    private function php(array $settings): array
    {
        $settings += self::DEFAULTS + ['error_log' => "{$this->disk}/log"];

        return [PHP_BINARY, ...array_map(static fn($name) => "-d{$name}={$settings[$name]}", array_keys($settings))];
    }
}
