<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Contracts\Cache\Store as CacheStore;
use SensitiveParameter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * Where counts are kept if no URL is set, in the order that config/weir.php gives.
 *
 * @internal
 */
final class DefaultServer
{
    /** Any other cache driver may be shared between hosts. */
    private const HOST_ONLY_CACHES = ['array', 'file', 'apc', 'octane', 'null'];
    /** Their classes, and that of a failover, which goes by its first. */
    private const HOST_ONLY_CLASSES = [
        'ArrayStore',
        'FileStore',
        'ApcStore',
        'OctaneStore',
        'NullStore',
        'FailoverStore',
    ];

    /**
     * @param array<array-key, mixed> $config All of it.
     * @param CacheStore|null $inUse The cache that Laravel's limiter has.
     * @param string|null $connection That cache's Redis connection, which a tenant may have changed.
     * @return array<string, mixed> Named arguments of the store.
     */
    public static function arguments(
        Settings $settings,
        #[SensitiveParameter]
        array $config,
        ?CacheStore $inUse,
        ?string $connection,
    ): array {
        $cache = Tenant::limiterCache($config);
        $driver = (string) ($cache['driver'] ?? 'null');
        $connection = $settings->text('connection') ?? $connection;
        $connection ??= $driver === 'redis' ? (string) ($cache['connection'] ?? 'default') : null;
        if ($connection !== null) {
            return (new RedisConnection((array) ($config['database']['redis'] ?? []), $connection))->storeArguments();
        }
        $replaces = $settings->flag('replace_throttle') || $settings->flag('replace_rate_limiter');
        if ($replaces && !in_array($driver, self::HOST_ONLY_CACHES, strict: true)) {
            throw self::storeNeeded("the [{$driver}] cache");
        }
        // An application may bind a RateLimiter on another cache than the configuration names.
        if ($replaces && $inUse !== null && !self::isHostOnly($inUse)) {
            throw self::storeNeeded("the RateLimiter's " . class_basename($inUse));
        }

        return ['url' => 'local://'];
    }

    public static function refuseHostOnly(Store $store): void
    {
        $about = $store->describe();
        if ($about['hostOnly'] && $about['segment'] !== null) {
            throw self::storeNeeded("Laravel's Redis middleware");
        }
    }

    private static function isHostOnly(CacheStore $cache): bool
    {
        $classes = array_map(class_basename(...), [$cache::class, ...array_filter((array) class_parents($cache))]);

        return array_intersect($classes, self::HOST_ONLY_CLASSES) !== [];
    }

    private static function storeNeeded(string $sharedThrough): ConfigurationException
    {
        return new ConfigurationException(
            "Your hosts share limits through {$sharedThrough}, but Weir would count on each by itself. Name a store "
            . 'with `php artisan weir:install`, or set WEIR_URL=redis://host:6379 or WEIR_CONNECTION=default to share '
            . 'them, or WEIR_URL=local:// for one host.',
        );
    }
}
