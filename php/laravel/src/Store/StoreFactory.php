<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Contracts\Cache\Store as CacheStore;
use SensitiveParameter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Fallback\MissingExtension;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * Makes stores from one state of the configuration, in the order that config/weir.php gives.
 *
 * @internal
 */
final class StoreFactory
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

    /** Never behind a web server, where a store that ends with the request would limit nothing. */
    public readonly bool $isForTests;
    private readonly Settings $settings;
    /** @var array<string, array<string, mixed>> By tenants' connections. */
    private array $arguments = [];

    /** @param array<array-key, mixed> $config All of it. */
    public function __construct(
        #[SensitiveParameter]
        private readonly array $config,
    ) {
        if (!extension_loaded('weir')) {
            throw MissingExtension::refusal();
        }
        MissingExtension::refuseOutdated();
        $this->settings = new Settings((array) ($config['weir'] ?? []));
        $this->isForTests = app()->runningUnitTests() && app()->runningInConsole();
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

    /** @param array<array-key, mixed> $config */
    public function isFor(#[SensitiveParameter] array $config): bool
    {
        return (
            ($config['weir'] ?? null) === ($this->config['weir'] ?? null)
            && ($config['database']['redis'] ?? null) === ($this->config['database']['redis'] ?? null)
        );
    }

    /** Whether all tenants count in one place, whatever their caches' connections. */
    public function hasOneStore(): bool
    {
        return $this->isForTests || ($this->settings->text('url') ?? $this->settings->text('connection')) !== null;
    }

    /**
     * @param CacheStore|null $cache The one that Laravel's limiter has.
     * @param string|null $connection That cache's Redis connection, which a tenant may have changed.
     */
    public function make(string $tenant, ?CacheStore $cache, ?string $connection): Store
    {
        $arguments =
            $this->arguments[$connection ?? ''] ??= $this->server($cache, $connection)
            + [
                'proxy' => $this->settings->flag('proxy'),
                'timeoutSeconds' => $this->settings->number('timeout_seconds', 0.25),
                'connectTimeoutSeconds' => $this->settings->number('connect_timeout_seconds', 1.0),
                'denialCacheSeconds' => $this->settings->number('denial_cache_seconds', 1.0),
            ];

        return new Store(...$arguments, prefix: $this->prefix($tenant));
    }

    /** On this host, whose disk it protects, and under its own prefix, so that it shows in no counter. */
    public function makeForLog(): Store
    {
        return $this->isForTests ? TestStores::make('log:') : new Store('local://', $this->prefix() . 'log:');
    }

    public function prefix(string $tenant = ''): string
    {
        $prefix = $this->settings->text('prefix') ?? $this->prefixOfKey((string) ($this->config['app']['key'] ?? ''));

        return $tenant === '' ? $prefix : $prefix . substr(hash('sha256', $tenant), 0, 16) . ':';
    }

    /** APP_NAME is often left at its default, so the key has to tell applications apart. */
    public function prefixOfKey(#[SensitiveParameter] string $key): string
    {
        $identity = (string) ($this->config['app']['name'] ?? '') . "\0" . ($key === '' ? base_path() : $key);

        return 'weir:' . substr(hash('sha256', $identity), 0, 10) . ':';
    }

    public function refuseUnchosenHostStore(Store $store): void
    {
        if ($this->settings->text('url') !== null) {
            return;
        }
        $about = $store->describe();
        if ($about['hostOnly'] && $about['segment'] !== null) {
            throw self::storeNeeded("Laravel's Redis middleware");
        }
    }

    /** @return array<string, mixed> Named arguments of the store. */
    private function server(?CacheStore $cache, ?string $connection): array
    {
        $url = $this->settings->text('url');
        if ($url !== null) {
            return [
                'url' => $url,
                'username' => $this->settings->text('username'),
                'password' => $this->settings->secret('password'),
                'sentinelUsername' => $this->settings->text('sentinel_username'),
                'sentinelPassword' => $this->settings->secret('sentinel_password'),
                'tls' => $this->settings->options('tls'),
            ];
        }
        $connection = $this->settings->text('connection') ?? $connection ?? $this->limiterCacheConnection($cache);

        return (
            $connection === null
                ? ['url' => 'local://']
                : (new RedisConnection(
                    (array) ($this->config['database']['redis'] ?? []),
                    $connection,
                ))->storeArguments()
        );
    }

    private function limiterCacheConnection(?CacheStore $inUse): ?string
    {
        $cache = self::limiterCache($this->config);
        $driver = (string) ($cache['driver'] ?? 'null');
        if ($driver === 'redis') {
            return (string) ($cache['connection'] ?? 'default');
        }
        $replaces = $this->settings->flag('replace_throttle') || $this->settings->flag('replace_rate_limiter');
        if ($replaces && !in_array($driver, self::HOST_ONLY_CACHES, strict: true)) {
            throw self::storeNeeded("the [{$driver}] cache");
        }
        // An application may bind a RateLimiter on another cache than the configuration names.
        if ($replaces && $inUse !== null && !self::isHostOnly($inUse)) {
            throw self::storeNeeded("the RateLimiter's " . class_basename($inUse));
        }

        return null;
    }

    private static function isHostOnly(CacheStore $cache): bool
    {
        $classes = array_map(class_basename(...), [$cache::class, ...array_filter((array) class_parents($cache))]);

        return array_intersect($classes, self::HOST_ONLY_CLASSES) !== [];
    }

    private static function storeNeeded(string $sharedThrough): ConfigurationException
    {
        return new ConfigurationException(
            "Your hosts share limits through {$sharedThrough}, but Weir would count on each by itself. Name a store: "
            . 'WEIR_URL=redis://host:6379 or WEIR_CONNECTION=default to share them, or WEIR_URL=local:// for one host.',
        );
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
