<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Support\Carbon;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * Chooses the application's store, in the order that config/weir.php gives.
 *
 * @internal
 */
final readonly class StoreFactory
{
    /** Any other cache driver may be shared between hosts. */
    private const HOST_ONLY_CACHES = ['array', 'file', 'apc', 'octane', 'null'];

    public function __construct(
        private Application $app,
        private Repository $config,
        private Settings $settings,
    ) {}

    public function make(): Store
    {
        self::requireExtension();

        return $this->storeForTests() ?? new Store(
            ...$this->server(),
            prefix: $this->prefix(),
            timeoutSeconds: $this->settings->number('timeout_seconds', 0.25),
            connectTimeoutSeconds: $this->settings->number('connect_timeout_seconds', 1.0),
            denialCacheSeconds: $this->settings->number('denial_cache_seconds', 1.0),
        );
    }

    /** On this host, whose disk it protects, and under its own prefix, so that it shows in no counter. */
    public function makeForLog(): Store
    {
        return $this->storeForTests() ?? new Store('local://', $this->prefix() . 'log:');
    }

    /** For replacing middleware whose counts hosts share, whatever the cache is. */
    public function refuseUnchosenHostStore(string $sharedThrough): void
    {
        $store = $this->app->make(Store::class)->describe();
        if ($store['hostOnly'] && $store['segment'] !== null && $this->settings->text('url') === null) {
            throw self::storeNeeded($sharedThrough);
        }
    }

    private static function requireExtension(): void
    {
        if (!extension_loaded('weir')) {
            throw new ConfigurationException(
                'The weir PHP extension is not loaded. Install it with `make && sudo make install` in a clone of Weir, '
                . 'then restart PHP-FPM and the queue workers.',
            );
        }
    }

    /** Never behind a web server, where a store that ends with the request would limit nothing. */
    private function storeForTests(): ?Store
    {
        if (!$this->app->runningUnitTests() || !$this->app->runningInConsole()) {
            return null;
        }

        return new Store('memory://', clock: static fn(): float => Carbon::now()->getPreciseTimestamp() / 1e6);
    }

    /** APP_NAME is often left at its default, so the key has to tell applications apart. */
    private function prefix(): string
    {
        $prefix = $this->settings->text('prefix');
        if ($prefix !== null) {
            return $prefix;
        }
        $key = (string) $this->config->get('app.key');
        $identity = (string) $this->config->get('app.name') . "\0" . ($key === '' ? $this->app->basePath() : $key);

        return 'weir:' . substr(hash('sha256', $identity), 0, 10) . ':';
    }

    /** @return array<string, mixed> Named arguments of the store. */
    private function server(): array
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
        $connection = $this->settings->text('connection') ?? $this->limiterCacheConnection();

        return (
            $connection === null
                ? ['url' => 'local://']
                : RedisConnection::storeArguments((array) $this->config->get('database.redis'), $connection)
        );
    }

    private function limiterCacheConnection(): ?string
    {
        $cache = (string) $this->config->get('cache.limiter');
        $cache = $cache === '' ? (string) $this->config->get('cache.default') : $cache;
        if ($this->config->get("cache.stores.{$cache}.driver") === 'failover') {
            $cache = (string) $this->config->get("cache.stores.{$cache}.stores.0");
        }
        $driver = (string) ($this->config->get("cache.stores.{$cache}.driver") ?? 'null');
        if ($driver === 'redis') {
            return (string) ($this->config->get("cache.stores.{$cache}.connection") ?? 'default');
        }
        if (!in_array($driver, self::HOST_ONLY_CACHES, strict: true) && $this->settings->flag('replace_throttle')) {
            throw self::storeNeeded("the [{$driver}] cache");
        }

        return null;
    }

    private static function storeNeeded(string $sharedThrough): ConfigurationException
    {
        return new ConfigurationException(
            "Your hosts share limits through {$sharedThrough}, but Weir would count on each by itself. Name a store: "
            . 'WEIR_URL=redis://host:6379 or WEIR_CONNECTION=default to share them, or WEIR_URL=local:// for one host.',
        );
    }
}
