<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use SensitiveParameter;
use Weir\Laravel\Support\Settings;

/**
 * Chooses among the Redis connections of config/database.php, for an application that gives no URL.
 *
 * @internal
 */
final class Connections
{
    /**
     * @param array<array-key, mixed> $config All of it.
     * @param array<array-key, mixed> $loaded The same, before any tenant has changed it.
     * @param string|null $ofCache The Redis connection of the limiter's cache, which a tenant may have changed.
     * @return array{server: array<string, mixed>, avoided: ?string}|null The store's arguments, and the cache's
     *     connection if `default` takes its place. Null if no connection applies.
     */
    public static function choose(
        #[SensitiveParameter]
        array $config,
        #[SensitiveParameter]
        array $loaded,
        ?string $ofCache,
    ): ?array {
        $named = Settings::in($config)->text('connection');
        $name = $named ?? $ofCache ?? Tenant::connectionOf(Tenant::limiterCache($config));
        if ($name === null) {
            return null;
        }
        $default = $named === null ? self::defaultBeside($name, $config, $loaded) : null;

        return [
            'server' => $default?->storeArguments() ?? self::server($config, $name),
            'avoided' => $default === null ? null : $name,
        ];
    }

    /**
     * @param array<array-key, mixed> $config All of it.
     * @return array<string, mixed> Named arguments of the store.
     */
    public static function server(#[SensitiveParameter] array $config, string $name): array
    {
        return (new RedisConnection((array) ($config['database']['redis'] ?? []), $name))->storeArguments();
    }

    /** Leaves the choice in the configuration, so that `config:cache` spares every request the work. */
    public static function prepare(): void
    {
        // A wrong setting is for the first limit to report.
        rescue(static function (): void {
            $config = Settings::config();
            $ofCache = Tenant::connectionOf(Tenant::limiterCache($config));
            $chosen = Settings::in($config)->text('url') === null ? self::choose($config, $config, $ofCache) : null;
            if ($chosen !== null) {
                config([
                    Place::PREPARED => ['chosen' => $chosen, 'cache' => $ofCache, 'from' => Place::premises($config)],
                ]);
            }
        }, report: false);
    }

    /**
     * `cache:clear` empties the cache's database, so the `default` connection is better if it is the same server.
     *
     * @param array<array-key, mixed> $config
     * @param array<array-key, mixed> $loaded
     */
    private static function defaultBeside(
        string $ofCache,
        #[SensitiveParameter]
        array $config,
        #[SensitiveParameter]
        array $loaded,
    ): ?RedisConnection {
        $redis = (array) ($config['database']['redis'] ?? []);
        $central = Settings::in($config)->flag('tenants', true) ? $loaded : $config;
        // A tenant's own connection may be all that sets it apart, while a tenant's own `default` must not do so.
        $isTenants =
            $ofCache !== Tenant::connectionOf(Tenant::limiterCache($central))
            || ($redis[$ofCache] ?? null) !== ($central['database']['redis'][$ofCache] ?? null);
        $redis['default'] = $central['database']['redis']['default'] ?? null;
        $isClearedToo = $ofCache === 'default' || Tenant::connectionOf(Tenant::cache($config, '')) === 'default';
        if ($isTenants || $isClearedToo || !isset($redis['default'])) {
            return null;
        }
        $default = new RedisConnection($redis, 'default');

        return $default->isOnServerOf(new RedisConnection($redis, $ofCache)) ? $default : null;
    }
}
