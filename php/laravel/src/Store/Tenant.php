<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Cache\DatabaseStore;
use Illuminate\Cache\FileStore;
use Illuminate\Cache\RedisStore;
use Illuminate\Contracts\Cache\Store as CacheStore;
use Illuminate\Database\Connection;
use Illuminate\Redis\RedisManager;
use Illuminate\Support\Arr;
use SensitiveParameter;
use Weir\Laravel\Support\Internals;

/**
 * Tells tenants apart as Laravel's own limiter does: by where its cache keeps keys just now. That is compared with the
 * configuration as it was loaded, so an application that changes nothing has no tenant.
 *
 * What this returns is part of the stored format.
 *
 * @internal
 */
final class Tenant
{
    /** Redis::OPT_PREFIX, which needs phpredis to be loaded. */
    private const PREFIX_OPTION = 2;
    private const DATABASE_PLACE = ['database', 'prefix', 'search_path'];

    /** @var array<array-key, mixed> The limiter's cache, as it was loaded. */
    private readonly array $cache;
    private readonly string $cachePrefix;
    /** Its Redis connection, as it was loaded. */
    private readonly string $loadedConnection;

    /** @param array<array-key, mixed> $loaded All of the configuration. */
    public function __construct(
        #[SensitiveParameter]
        private readonly array $loaded,
    ) {
        $this->cache = self::limiterCache($loaded);
        $this->cachePrefix = rtrim((string) ($this->cache['prefix'] ?? $loaded['cache']['prefix'] ?? ''), ':');
        $this->loadedConnection = (string) ($this->cache['connection'] ?? 'default');
    }

    /**
     * The settings of the cache that Laravel's own limiter uses.
     *
     * @param array<array-key, mixed> $config
     * @return array<array-key, mixed>
     */
    public static function limiterCache(#[SensitiveParameter] array $config): array
    {
        return self::cache($config, (string) ($config['cache']['limiter'] ?? ''));
    }

    /**
     * @param array<array-key, mixed> $config
     * @param string $name Empty for the default one.
     * @return array<array-key, mixed>
     */
    public static function cache(#[SensitiveParameter] array $config, string $name): array
    {
        $stores = (array) ($config['cache']['stores'] ?? []);
        $cache = (array) ($stores[$name === '' ? (string) ($config['cache']['default'] ?? '') : $name] ?? []);

        return ($cache['driver'] ?? null) === 'failover'
            ? (array) ($stores[(string) ($cache['stores'][0] ?? '')] ?? [])
            : $cache;
    }

    /**
     * @param array<array-key, mixed> $cache A cache's settings.
     * @return string|null Null unless it is on Redis.
     */
    public static function connectionOf(array $cache): ?string
    {
        return ($cache['driver'] ?? null) === 'redis' ? (string) ($cache['connection'] ?? 'default') : null;
    }

    /** The Redis connection that the configured cache has just now. Null for any other cache. */
    public function connection(CacheStore $cache): ?string
    {
        if (!$cache instanceof RedisStore || ($this->cache['driver'] ?? null) !== 'redis') {
            return null;
        }
        $name = (string) (Internals::read(RedisStore::class, 'connection', $cache) ?? 'default');
        if ($name === $this->loadedConnection) {
            return $name;
        }
        /** @var array<string, array<string, mixed>> $caches */
        $caches = $this->loaded['cache']['stores'] ?? [];
        // A RateLimiter that the application has bound to another of its caches is no tenant's.
        $isAnotherCaches = in_array($name, array_column($caches, 'connection'), strict: true);

        return $isAnotherCaches && $name !== (self::limiterCache(Internals::config())['connection'] ?? null)
            ? null
            : $name;
    }

    /**
     * @param string|null $connection What `connection` gives.
     * @param bool $hasOneStore Weir follows a tenant to its connection, but in a named store only a prefix sets it apart.
     * @return string Empty if there is none.
     */
    public function ofCache(CacheStore $cache, ?string $connection, bool $hasOneStore): string
    {
        // Laravel 10 adds a colon, and some stores take no prefix.
        // @mago-expect analysis:redundant-null-coalesce
        $prefix = rtrim($cache->getPrefix() ?? '', ':');
        $tenant = $prefix === '' || $prefix === $this->cachePrefix ? '' : "cache {$prefix}\0";
        $tenant .= match (true) {
            $cache instanceof RedisStore => $this->ofRedis($cache->getRedis(), $this->loadedConnection, $connection),
            $cache instanceof DatabaseStore => $this->ofDatabase($cache),
            $cache instanceof FileStore => $this->ofFolder($cache->getDirectory()),
            default => '',
        };
        $hasMoved = $connection !== null && $connection !== $this->loadedConnection;

        return $hasMoved && $hasOneStore ? "{$tenant}connection {$connection}\0" : $tenant;
    }

    /** It opens no connection. */
    public function ofRedis(object $redis, string $name, ?string $inUse = null): string
    {
        if (!$redis instanceof RedisManager) {
            return '';
        }
        $inUse ??= $name;
        $loaded = (array) ($this->loaded['database']['redis'] ?? []);
        // @mago-expect analysis:mixed-method-access
        $client = ($redis->connections()[$inUse] ?? null)?->client();
        if (is_object($client) && method_exists($client, 'getOption')) {
            $prefix = (string) $client->getOption(self::PREFIX_OPTION);
        } elseif (is_object($client) && method_exists($client, 'getOptions')) {
            $prefix = (string) $client->getOptions()->prefix?->getPrefix();
        } else {
            // The manager connects by the settings that it was made with, which are mostly the loaded ones.
            $settings = (array) Internals::read(RedisManager::class, 'config', $redis);
            unset($loaded['client']);
            if ($inUse === $name && $settings === $loaded) {
                return '';
            }
            $prefix = self::prefixIn($settings, $inUse);
        }

        return $prefix === self::prefixIn($loaded, $name) ? '' : "redis {$prefix}\0";
    }

    /**
     * What the client is told to put before each key.
     *
     * @param array<array-key, mixed> $redis All of `database.redis`.
     */
    private static function prefixIn(#[SensitiveParameter] array $redis, string $name): string
    {
        $connection = (array) ($redis[$name] ?? $redis['clusters'][$name] ?? []);
        $options =
            (array) ($connection['options'] ?? [])
            + (isset($redis[$name]) ? [] : (array) ($redis['clusters']['options'] ?? []))
            + (array) ($redis['options'] ?? []);
        $prefix = $connection['prefix'] ?? $options['prefix'] ?? '';

        return is_scalar($prefix) ? (string) $prefix : '';
    }

    private function ofDatabase(DatabaseStore $cache): string
    {
        $connection = $cache->getConnection();
        if (!$connection instanceof Connection || ($this->cache['driver'] ?? null) !== 'database') {
            return '';
        }
        $place = /** @return array<array-key, mixed> */ static fn(mixed $settings): array => Arr::only(
            (array) $settings,
            self::DATABASE_PLACE,
        );
        $name = (string) ($this->cache['connection'] ?? $this->loaded['database']['default'] ?? '');
        $inUse = $place(config("database.connections.{$connection->getName()}"));

        return $inUse === $place($this->loaded['database']['connections'][$name] ?? [])
            ? ''
            : 'database ' . json_encode($inUse, JSON_INVALID_UTF8_SUBSTITUTE | JSON_THROW_ON_ERROR) . "\0";
    }

    /** From the application's folder, which moves with each release. */
    private function ofFolder(string $folder): string
    {
        return $folder === ($this->cache['path'] ?? $folder)
            ? ''
            : 'folder ' . str_replace(base_path(), '', $folder) . "\0";
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
