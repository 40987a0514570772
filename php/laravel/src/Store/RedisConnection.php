<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Support\Arr;
use SensitiveParameter;
use Weir\Laravel\ConfigurationException;

/**
 * Reads a connection of config/database.php, as Laravel would give it to phpredis or Predis.
 *
 * @internal
 */
final readonly class RedisConnection
{
    /** Null if the configuration names none: the forms of both clients are then understood. */
    private ?string $client;
    private bool $isCluster;
    /** @var array<array-key, mixed> */
    private array $connection;
    /** @var array<array-key, mixed> */
    private array $options;

    /** @param array<array-key, mixed> $redis All of `database.redis`. */
    public function __construct(
        #[SensitiveParameter]
        array $redis,
        private string $name,
    ) {
        $this->client = isset($redis['client']) ? (string) $redis['client'] : null;
        $this->isCluster = !isset($redis[$name]);
        $connection = $redis[$name] ?? $redis['clusters'][$name] ?? [];
        $this->connection = is_string($connection) ? ['url' => $connection] : (array) $connection;
        $this->options =
            (array) ($this->connection['options'] ?? [])
            + ($this->isCluster ? (array) ($redis['clusters']['options'] ?? []) : [])
            + (array) ($redis['options'] ?? []);
    }

    public function isOnServerOf(self $other): bool
    {
        $server = static fn(self $of): mixed => preg_replace('~(/|\?db=)\d+$~', '', (string) $of->servers()['url']);
        try {
            return $server($this) === $server($other);
        } catch (ConfigurationException) {
            return false;
        }
    }

    /** @return array<string, mixed> Named arguments of the store. */
    public function storeArguments(): array
    {
        // Laravel takes no notice when phpredis cannot select the database. Predis throws.
        return $this->servers() + ['requiresDatabase' => $this->client === 'predis'];
    }

    /** @return array<string, mixed> */
    private function servers(): array
    {
        if ($this->connection === []) {
            throw new ConfigurationException("Weir finds no Redis connection [{$this->name}] in config/database.php.");
        }
        $listed = [];
        foreach ($this->connection as $place => $server) {
            if (is_int($place)) {
                $listed[] = RedisServer::of($server);
            }
        }
        if ($listed === []) {
            $server = $this->complete(RedisServer::of($this->connection));

            return $this->hasNamedSentinels($server) ? $this->namedSentinels($server) : $this->single($server);
        }
        $replication = $this->client === 'phpredis' && $this->isCluster
            ? false
            : $this->options['replication'] ?? false;
        if ($replication === 'sentinel' || $replication === 'redis-sentinel') {
            $primary = RedisServer::of([])->over($this->parameters())->over(Arr::only($listed[0]->settings, 'ssl'));

            return $this->sentinels($listed, (string) ($this->options['service'] ?? 'mymaster'), $primary);
        }
        foreach ($replication === false ? [] : $listed as $server) {
            if (($server->settings['role'] ?? $server->settings['alias'] ?? null) === 'master') {
                return $this->single($server->over($this->parameters()));
            }
        }

        return $this->isRedisCluster()
            ? $this->cluster($listed)
            : throw new ConfigurationException(
                "Weir cannot use the servers of the Redis connection [{$this->name}]: set WEIR_URL.",
            );
    }

    /** For phpredis, `options` outrank the server's own settings. For Predis, `options.parameters` fill them in. */
    private function complete(RedisServer $server): RedisServer
    {
        return match ($this->client) {
            'predis' => $server->over($this->parameters()),
            'phpredis' => $server->under($this->options),
            default => $server->under($this->options)->over($this->parameters()),
        };
    }

    /** @return array<array-key, mixed> */
    private function parameters(): array
    {
        $parameters = (array) ($this->options['parameters'][$this->name] ?? $this->options['parameters'] ?? []);

        return $parameters + Arr::only($this->options, ['ssl', 'context']);
    }

    /** phpredis knows no other kind, and never reads `options.cluster`. Predis shards by itself unless it is told. */
    private function isRedisCluster(): bool
    {
        $kind = $this->options['cluster'] ?? null;

        return (
            $this->isCluster
            && match ($this->client) {
                'predis' => $kind === 'redis' || $kind === 'redis-cluster',
                null => $kind !== 'predis',
                default => true,
            }
        );
    }

    /** Laravel's own drivers go to the host, whatever is said of sentinels. */
    private function hasNamedSentinels(RedisServer $server): bool
    {
        $given = $server->settings;

        return (
            ($given['sentinel_service'] ?? $given['sentinel_host'] ?? $given['sentinel_hosts'] ?? null) !== null
            && !(isset($given['host']) && in_array($this->client, ['phpredis', 'predis'], strict: true))
        );
    }

    /** @return array<string, mixed> */
    private function single(RedisServer $server): array
    {
        $socket = $server->socket();
        if ($socket === null) {
            return $this->arguments('', [$server], "/{$server->database()}", $server);
        }
        $path = implode('/', array_map(rawurlencode(...), explode('/', $socket)));

        return ['url' => "unix://{$path}?db={$server->database()}"] + $server->login();
    }

    /**
     * @param non-empty-list<RedisServer> $seeds
     * @return array<string, mixed>
     */
    private function cluster(array $seeds): array
    {
        $shared = $this->complete($seeds[0]);
        if ($this->client !== 'predis' && isset($this->options['context'])) {
            // phpredis learns the nodes without a scheme, so any context encrypts them, whatever the seeds say.
            $shared = $shared->under(['scheme' => 'tls']);
        } elseif ($this->client === 'phpredis') {
            $shared = $shared->under(['scheme' => 'tcp']);
        }

        return $this->arguments('+cluster', $seeds, '', $shared);
    }

    /**
     * The form of the phpredis-sentinel driver.
     *
     * @return array<string, mixed>
     */
    private function namedSentinels(RedisServer $primary): array
    {
        $given = $primary->settings;
        $login = ['username' => $given['sentinel_username'] ?? null, 'password' => $given['sentinel_password'] ?? null];
        $only = ['host' => $given['sentinel_host'] ?? null, 'port' => $given['sentinel_port'] ?? null];
        $sentinels = array_map(static fn(mixed $sentinel): RedisServer => RedisServer::of($sentinel)->over(
            $login,
        ), array_values((array) ($given['sentinel_hosts'] ?? [$only])));

        return $this->sentinels($sentinels, (string) ($given['sentinel_service'] ?? 'mymaster'), $primary);
    }

    /**
     * @param list<RedisServer> $sentinels
     * @return array<string, mixed>
     */
    private function sentinels(array $sentinels, string $service, RedisServer $primary): array
    {
        $login = ($sentinels[0] ?? RedisServer::of([]))->login();
        $path = '/' . rawurlencode(trim($service)) . "/{$primary->database()}";

        return (
            $this->arguments('+sentinel', $sentinels, $path, $primary)
            + ['sentinelUsername' => $login['username'], 'sentinelPassword' => $login['password']]
        );
    }

    /**
     * A store encrypts all of its connections or none, so one server that wants TLS decides.
     *
     * @param list<RedisServer> $servers Those that the URL names.
     * @param RedisServer $data The settings for those that hold the data.
     * @return array<string, mixed>
     */
    private function arguments(string $topology, array $servers, string $path, RedisServer $data): array
    {
        $isPredis = $this->client === 'predis';
        $isEncrypted = $data->namesTls() || !$isPredis && $data->impliesTls();
        $hosts = [];
        foreach ($servers as $server) {
            $isEncrypted = $isEncrypted || $server->namesTls();
            $hosts[] = $server->address();
        }

        return [
            'url' => ($isEncrypted ? 'rediss' : 'redis') . "{$topology}://" . implode(',', $hosts) . $path,
            'tls' => $isEncrypted ? $data->tls($isPredis) : [],
        ] + $data->login();
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
