<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Contracts\Cache\Store as CacheStore;
use SensitiveParameter;
use Weir\Laravel\ConfigurationException;

/**
 * Keeps a limit that hosts share in Laravel from quietly becoming one for each host in Weir.
 *
 * @internal
 */
final class SharedLimits
{
    /** Drivers and their classes. Any other cache may be shared between hosts. A failover goes by its first. */
    private const HOST_ONLY = [
        'array' => 'ArrayStore',
        'file' => 'FileStore',
        'apc' => 'ApcStore',
        'octane' => 'OctaneStore',
        'null' => 'NullStore',
        'failover' => 'FailoverStore',
    ];

    /**
     * @param array<array-key, mixed> $config All of it.
     * @param CacheStore|null $inUse An application may bind a RateLimiter on another cache than the configured one.
     * @return string|null Null if hosts share no limits.
     */
    public static function through(#[SensitiveParameter] array $config, ?CacheStore $inUse): ?string
    {
        $driver = (string) (Tenant::limiterCache($config)['driver'] ?? 'null');
        if (!isset(self::HOST_ONLY[$driver])) {
            return "the [{$driver}] cache";
        }
        if ($inUse === null) {
            return null;
        }
        $classes = array_map(class_basename(...), [$inUse::class, ...array_filter((array) class_parents($inUse))]);

        return array_intersect($classes, self::HOST_ONLY) === [] ? "the RateLimiter's {$classes[0]}" : null;
    }

    /**
     * A developer's machine is one host, so a fresh clone runs before anyone has named a store.
     *
     * @param array<array-key, mixed> $config All of it.
     */
    public static function refuse(#[SensitiveParameter] array $config, ?CacheStore $inUse, bool $isRedisVariant): void
    {
        $sharedThrough = $isRedisVariant ? "Laravel's Redis middleware" : self::through($config, $inUse);
        if ($sharedThrough !== null && !app()->isLocal()) {
            throw new ConfigurationException(
                "Your hosts share limits through {$sharedThrough}, but Weir would count on each by itself. Name a store: "
                . 'WEIR_URL=redis://host:6379 or WEIR_CONNECTION=default to share them, or WEIR_URL=local:// for one host.',
            );
        }
    }
}
