<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use RuntimeException;
use Weir\Store;

/** A Redis server of the tests' own, on loopback. REDIS_SERVER names another program than redis-server. */
final class Redis
{
    /** A setting that satisfies `diagnose()`, though no test runs long enough for a snapshot. */
    public const SAVES = 'save 86400 1000000000';

    public readonly int $port;
    public readonly string $socket;
    private Process $process;
    private readonly string $folder;

    /**
     * @param list<string> $settings Lines of its configuration file.
     * @param list<string> $wrapper A command that runs it, such as Valgrind.
     */
    public function __construct(
        array $settings = [],
        private ?string $password = null,
        private bool $isSentinel = false,
        private array $wrapper = [],
    ) {
        $this->port = Scratch::port();
        $this->folder = Scratch::folder();
        $this->socket = "{$this->folder}/redis.sock";
        file_put_contents("{$this->folder}/redis.conf", implode("\n", [
            'bind 127.0.0.1',
            "port {$this->port}",
            "dir {$this->folder}",
            ...($isSentinel ? [] : ["unixsocket {$this->socket}", 'save ""', 'repl-diskless-sync-delay 0']),
            ...($password === null ? [] : ["requirepass \"{$password}\""]),
            ...$settings,
        ]));
        $this->start();
    }

    public static function program(): string
    {
        return getenv('REDIS_SERVER') === false ? 'redis-server' : getenv('REDIS_SERVER');
    }

    /** One server for all the tests that leave it as they found it. */
    public static function shared(): self
    {
        static $shared = null;

        return $shared ??= new self([self::SAVES]);
    }

    public function start(): void
    {
        $this->process = new Process([
            ...$this->wrapper,
            self::program(),
            "{$this->folder}/redis.conf",
            ...($this->isSentinel ? ['--sentinel'] : []),
        ]);
        try {
            Scratch::waitUntil(
                'Redis to start',
                function (): bool {
                    try {
                        return $this->call('PING') === 'PONG';
                    } catch (RuntimeException) {
                        return false;
                    }
                },
                10,
            );
        } catch (RuntimeException $timeout) {
            throw new RuntimeException($this->process->output(), previous: $timeout);
        }
    }

    public function kill(): void
    {
        $this->process->stop(SIGKILL);
    }

    public function shutDownAndSave(): void
    {
        $this->call('CONFIG', 'SET', 'save', '3600 1');
        $this->process->stop();
    }

    public function freeze(): void
    {
        $this->process->signal(SIGSTOP);
        pcntl_waitpid($this->process->id, $status, WUNTRACED);
    }

    public function thaw(): void
    {
        $this->process->signal(SIGCONT);
    }

    /** Makes it a replica of a primary that never answers. */
    public function demote(): void
    {
        $this->call('REPLICAOF', '127.0.0.1', Scratch::port());
    }

    public function url(): string
    {
        return "redis://127.0.0.1:{$this->port}";
    }

    /** With a prefix of its own, so that no earlier run's counts on this host apply. */
    public function store(mixed ...$arguments): Store
    {
        return new Store(...$arguments + ['url' => $this->url(), 'prefix' => Scratch::name() . ':']);
    }

    public function info(string $field, string $section = 'everything'): ?string
    {
        return preg_match("/^{$field}:(.*)\r$/m", $this->call('INFO', $section), $match) === 1 ? $match[1] : null;
    }

    public function scriptCalls(): int
    {
        return sscanf($this->info('cmdstat_evalsha', 'commandstats') ?? 'calls=0', 'calls=%d')[0];
    }

    /** Sends one command on a connection of its own. */
    public function call(string|int ...$command): mixed
    {
        $stream = Scratch::quietly(fn() => stream_socket_client("tcp://127.0.0.1:{$this->port}"));
        if ($stream === false) {
            throw new RuntimeException('Redis is not listening.');
        }
        $reply = null;
        foreach ([...($this->password === null ? [] : [['AUTH', $this->password]]), $command] as $words) {
            $bulks = array_map(static fn($word) => '$' . strlen("{$word}") . "\r\n{$word}\r\n", $words);
            fwrite($stream, '*' . count($words) . "\r\n" . implode('', $bulks));
            $reply = self::read($stream);
        }

        return $reply;
    }

    private static function read(mixed $stream): mixed
    {
        $line = rtrim((string) fgets($stream));
        $size = (int) substr($line, 1);

        return match ($line[0] ?? '-') {
            '+' => substr($line, 1),
            ':' => $size,
            '$' => $size < 0 ? null : substr(stream_get_contents($stream, $size + 2), 0, -2),
            '*' => array_map(static fn() => self::read($stream), array_fill(0, max($size, 0), null)),
            default => throw new RuntimeException("Redis said: {$line}"),
        };
    }
}
