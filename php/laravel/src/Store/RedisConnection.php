<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Redis\Connectors\PhpRedisConnector;
use Illuminate\Support\Arr;
use Illuminate\Support\ConfigurationUrlParser;
use SensitiveParameter;
use Weir\Laravel\ConfigurationException;

/**
 * Reads a connection of config/database.php, as phpredis or Predis would be given it.
 *
 * @internal
 */
final class RedisConnection
{
    private const TLS_OPTIONS = ['cafile', 'local_cert', 'local_pk', 'peer_name', 'verify_peer', 'verify_peer_name'];

    /**
     * @param array<array-key, mixed> $redis All of `database.redis`.
     * @return array<string, mixed> Named arguments of the store.
     */
    public static function storeArguments(#[SensitiveParameter] array $redis, string $name): array
    {
        $isCluster = !isset($redis[$name]);
        $connection = $redis[$name] ?? Arr::get($redis, "clusters.{$name}");
        if (!is_array($connection) || $connection === []) {
            throw new ConfigurationException("Weir finds no Redis connection [{$name}] in config/database.php.");
        }
        $options =
            (array) ($connection['options'] ?? [])
            + ($isCluster ? (array) Arr::get($redis, 'clusters.options') : [])
            + (array) ($redis['options'] ?? []);
        // Predis keeps what all of a connection's servers share under `parameters`.
        $shared = (array) ($options['parameters'][$name] ?? $options['parameters'] ?? []) + $options;
        $listed = array_values(array_map(
            self::server(...),
            array_filter($connection, is_int(...), ARRAY_FILTER_USE_KEY),
        ));

        $isPhpRedis = ($redis['client'] ?? null) !== 'predis';
        if ($listed === []) {
            $server = self::server($connection) + $shared;
            if ($isPhpRedis && self::hasStreamContext($options['context'] ?? $server['context'] ?? null)) {
                $server['scheme'] ??= 'tls';
            }

            return isset($server['sentinel_service']) ? self::namedSentinels($server) : self::single($server);
        }
        if (($options['replication'] ?? null) === 'sentinel') {
            return self::sentinels(
                $listed,
                (string) ($options['service'] ?? 'mymaster'),
                $shared + Arr::only($listed[0], ['scheme', 'ssl']),
            );
        }
        if (!$isCluster || ($options['cluster'] ?? 'redis') !== 'redis') {
            throw new ConfigurationException(
                "Weir cannot use the servers of the Redis connection [{$name}]: set WEIR_URL.",
            );
        }

        // phpredis learns a cluster's nodes without a scheme, so any context encrypts them, whatever the seeds say.
        $encrypted = $isPhpRedis && isset($options['context']) ? ['scheme' => 'tls'] : [];

        return self::arguments('+cluster', $listed, '', $encrypted + $listed[0] + $shared);
    }

    /** With one, phpredis speaks TLS to a host that names no scheme. Recent connectors make one of any context. */
    private static function hasStreamContext(#[SensitiveParameter] mixed $context): bool
    {
        return (
            is_array($context)
            && (isset($context['stream']) || method_exists(PhpRedisConnector::class, 'normalizeContext'))
        );
    }

    /**
     * One server's settings, from its array or its URL, without the empty ones.
     *
     * @return array<array-key, mixed>
     */
    private static function server(#[SensitiveParameter] mixed $given): array
    {
        /** @var array<string, mixed>|string $given */
        $server = (new ConfigurationUrlParser())->parseConfiguration($given);
        $server['scheme'] = $server['driver'] ?? $server['scheme'] ?? null;
        $server['host'] = trim((string) ($server['host'] ?? ''));
        if (str_contains($server['host'], '://')) {
            [$server['scheme'], $server['host']] = explode('://', $server['host'], 2);
        }

        return array_filter($server, static fn(mixed $value): bool => $value !== null && $value !== '');
    }

    /**
     * @param array<array-key, mixed> $server
     * @return array<string, mixed>
     */
    private static function single(#[SensitiveParameter] array $server): array
    {
        $socket = (string) ($server['path'] ?? $server['host'] ?? '');
        if (!str_starts_with($socket, '/')) {
            return self::arguments('', [$server], '/' . self::database($server), $server);
        }
        $path = implode('/', array_map(rawurlencode(...), explode('/', $socket)));

        return ['url' => "unix://{$path}?db=" . self::database($server)] + self::login($server);
    }

    /**
     * The form of the phpredis-sentinel driver.
     *
     * @param array<array-key, mixed> $primary
     * @return array<string, mixed>
     */
    private static function namedSentinels(#[SensitiveParameter] array $primary): array
    {
        $login = [
            'username' => $primary['sentinel_username'] ?? null,
            'password' => $primary['sentinel_password'] ?? null,
        ];
        $only = ['host' => $primary['sentinel_host'] ?? null, 'port' => $primary['sentinel_port'] ?? null];
        $sentinels = array_map(
            /** @return array<array-key, mixed> */ static fn(mixed $sentinel): array => (
                self::server($sentinel) + $login
            ),
            array_values((array) ($primary['sentinel_hosts'] ?? [$only])),
        );

        return self::sentinels($sentinels, (string) $primary['sentinel_service'], $primary);
    }

    /**
     * @param list<array<array-key, mixed>> $sentinels
     * @param array<array-key, mixed> $primary
     * @return array<string, mixed>
     */
    private static function sentinels(
        #[SensitiveParameter]
        array $sentinels,
        string $service,
        #[SensitiveParameter]
        array $primary,
    ): array {
        $login = self::login($sentinels[0] ?? []);
        $path = '/' . rawurlencode(trim($service)) . '/' . self::database($primary);

        return (
            self::arguments('+sentinel', $sentinels, $path, $primary)
            + ['sentinelUsername' => $login['username'], 'sentinelPassword' => $login['password']]
        );
    }

    /**
     * @param list<array<array-key, mixed>> $servers
     * @param array<array-key, mixed> $settings
     * @return array<string, mixed>
     */
    private static function arguments(
        string $topology,
        #[SensitiveParameter]
        array $servers,
        string $path,
        #[SensitiveParameter]
        array $settings,
    ): array {
        $context = (array) ($settings['context'] ?? []);
        $tls = (array) ($context['stream'] ?? $context['ssl'] ?? $settings['ssl'] ?? $context);
        $scheme = strtolower(trim((string) ($settings['scheme'] ?? '')));
        $isEncrypted = preg_match('/^(tls|ssl|rediss)/', $scheme) === 1;
        $hosts = implode(',', array_map(self::address(...), $servers));

        return (
            [
                'url' => ($isEncrypted ? 'rediss' : 'redis') . "{$topology}://{$hosts}{$path}",
                'tls' => $isEncrypted ? Arr::only($tls, self::TLS_OPTIONS) : [],
            ] + self::login($settings)
        );
    }

    /** @param array<array-key, mixed> $server */
    private static function address(#[SensitiveParameter] array $server): string
    {
        $host = trim((string) ($server['host'] ?? '127.0.0.1'), '[]');
        $port = trim((string) ($server['port'] ?? ''));

        return (
            (str_contains($host, ':') ? "[{$host}]" : $host)
            . (in_array($port, ['', '0'], strict: true) ? '' : ":{$port}")
        );
    }

    /** @param array<array-key, mixed> $server */
    private static function database(#[SensitiveParameter] array $server): string
    {
        return rawurlencode(trim((string) ($server['database'] ?? '0')));
    }

    /**
     * @param array<array-key, mixed> $server
     * @return array{username: string, password: string}
     */
    private static function login(#[SensitiveParameter] array $server): array
    {
        // phpredis also takes [username, password] as the password.
        $parts = array_values((array) ($server['password'] ?? $server['context']['auth'] ?? ''));
        $password = (string) array_pop($parts);

        return [
            'username' => $password === '' ? '' : (string) ($parts[0] ?? $server['username'] ?? ''),
            'password' => $password,
        ];
    }
}
