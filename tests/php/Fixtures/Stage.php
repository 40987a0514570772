<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

use RuntimeException;
use Weir\Tests\Support\Build;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** A host and a Redis on which one build runs programs, under a clock that stands at the time of the fixtures. */
final class Stage
{
    /** Friday 15 January 2027, 08:00 UTC. */
    public const START = 1_800_000_000;

    public readonly Redis $redis;
    /** The host's folder, which has its segment and is its programs' working directory. */
    private string $host;
    private array $clock;

    /** @param array<string, string> $settings The programs' environment. */
    public function __construct(
        private readonly Build $build,
        private readonly array $settings,
    ) {
        $this->clock = ['LD_PRELOAD' => self::clockLibrary(), 'WEIR_TEST_CLOCK' => Scratch::folder() . '/clock'];
        $this->setClock(0);
        $this->redis = $this->startRedis();
        $this->moveToAnotherHost();
    }

    public function setClock(int $secondsSinceStart): void
    {
        touch($this->clock['WEIR_TEST_CLOCK'], self::START + $secondsSinceStart);
    }

    public function moveToAnotherHost(): void
    {
        $this->host = Scratch::folder();
        // A host's records go by Redis's address. As /proc/self/cwd/redis.sock, that is the same in every run.
        symlink($this->redis->socket, "{$this->host}/redis.sock");
    }

    /** Runs one step of a file in programs/, and returns its answers. */
    public function run(string $program, string $step, string ...$arguments): array
    {
        $process = new Process(
            [
                PHP_BINARY,
                "-dweir.local_directory={$this->host}",
                "-dweir.data_directory={$this->host}",
                '-dweir.local_size=' . ($this->settings['LOCAL_SIZE'] ?? '1M'),
                "-derror_log={$this->host}/error.log",
                '-ddisplay_errors=1',
                __DIR__ . "/programs/{$program}.php",
                $step,
                ...$arguments,
            ],
            ['SOURCE' => $this->build->source, 'REDIS_PORT' => "{$this->redis->port}"]
            + $this->settings
            + $this->clock
            + $this->build->environment(),
            $this->host,
        );
        $process->wait();

        return (
            json_decode($process->output(), associative: true) ?? throw new RuntimeException(
                "{$program} {$step} failed:\n{$process->output()}",
            )
        );
    }

    /** @return array<string, string> The bytes of the segment's files, by their names without the user's id. */
    public function files(): array
    {
        $files = [];
        foreach (glob("{$this->filePrefix()}*") as $file) {
            $files[substr($file, strlen($this->filePrefix()))] = file_get_contents($file);
        }

        return $files;
    }

    public function putFile(string $name, string $bytes): void
    {
        file_put_contents($this->filePrefix() . $name, $bytes);
        chmod($this->filePrefix() . $name, 0o600);
    }

    private function startRedis(): Redis
    {
        array_walk($this->clock, static fn(string $value, string $name) => putenv("{$name}={$value}"));
        try {
            return new Redis();
        } finally {
            array_map(putenv(...), array_keys($this->clock));
        }
    }

    private function filePrefix(): string
    {
        return "{$this->host}/weir-" . posix_geteuid() . '-';
    }

    private static function clockLibrary(): string
    {
        static $library = null;
        if ($library === null) {
            $library = Scratch::folder() . '/clock.so';
            Process::run(['cc', '-shared', '-fPIC', '-o', $library, __DIR__ . '/clock.c', '-ldl']);
        }

        return $library;
    }
}
