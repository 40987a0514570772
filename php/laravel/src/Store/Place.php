<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Contracts\Cache\Store as CacheStore;
use Illuminate\Support\Str;
use SensitiveParameter;
use ValueError;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * Where one tenant's counts are: the server, chosen in the order that config/weir.php gives, and the prefix.
 *
 * @internal
 */
final class Place
{
    /** How a prefix that `weir:install` has made begins. */
    public const INSTALLED = 'weir-app-';

    public readonly Store $store;
    /** Whether nothing can have been counted for it anywhere else. */
    public readonly bool $isNew;
    /** What follows the application's prefix. Empty if there is no tenant. */
    public readonly string $tenantEnding;
    /** Whether it is local:// for want of any other server. */
    public bool $isHostOnlyByDefault = false;
    /** The cache's Redis connection, where `default` is used in its place. */
    public ?string $avoidedConnection = null;

    /** @var array<string, mixed> The store's arguments that say where it is. */
    private array $server = [];

    /**
     * @param array<array-key, mixed> $config All of it.
     * @param array<array-key, mixed> $loaded The same, before any tenant has changed it.
     * @param CacheStore|null $cache The one that Laravel's limiter has.
     * @param string|null $connection That cache's Redis connection, which a tenant may have changed.
     */
    public function __construct(
        private readonly Settings $settings,
        #[SensitiveParameter]
        private readonly array $config,
        #[SensitiveParameter]
        private readonly array $loaded,
        string $tenant,
        private readonly ?CacheStore $cache,
        ?string $connection,
        ?TestStores $forTests = null,
    ) {
        $this->tenantEnding = $tenant === '' ? '' : substr(hash('sha256', $tenant), 0, 16) . ':';
        $prefix = $settings->text('prefix') ?? Prefix::ofKey($config, (string) ($config['app']['key'] ?? ''));
        $this->isNew = $forTests !== null || str_starts_with($prefix, self::INSTALLED);
        if ($forTests === null) {
            $this->server = $this->chooseServer($connection);
        }
        $this->store = $forTests?->get($prefix . $this->tenantEnding, $cache) ?? $this->open($prefix);
    }

    /** This tenant's store under that prefix of the application's, on this place's server or on that connection. */
    public function open(string $prefix, ?string $connection = null): Store
    {
        $settings = $this->settings;
        $server = $connection === null ? $this->server : $this->connection($connection)->storeArguments();
        try {
            return new Store(
                ...$server,
                prefix: $prefix . $this->tenantEnding,
                proxy: $settings->flag('proxy'),
                timeoutSeconds: $settings->number('timeout_seconds', 0.25),
                connectTimeoutSeconds: $settings->number('connect_timeout_seconds', 1.0),
                denialCacheSeconds: $settings->number('denial_cache_seconds', 1.0),
                listsDenials: $settings->flag('list_denials', true),
            );
        } catch (ValueError $refusal) {
            throw $settings->text('url') === null ? $refusal : self::namingVariables($refusal);
        }
    }

    /** What hosts share Laravel's own limits through. Null if they don't. */
    public function sharedThrough(): ?string
    {
        return SharedLimits::through($this->config, $this->cache);
    }

    /** @return array<string, mixed> */
    private function chooseServer(?string $ofCache): array
    {
        $settings = $this->settings;
        $url = $settings->text('url');
        if ($url !== null) {
            return [
                'url' => $url,
                'username' => $settings->text('username'),
                'password' => $settings->secret('password'),
                'sentinelUsername' => $settings->text('sentinel_username'),
                'sentinelPassword' => $settings->secret('sentinel_password'),
                'tls' => $settings->options('tls'),
            ];
        }
        $named = $settings->text('connection');
        if ($named !== null) {
            return $this->connection($named)->storeArguments();
        }
        $ofCache ??= Tenant::connectionOf(Tenant::limiterCache($this->config));
        if ($ofCache !== null) {
            $default = $this->defaultBeside($ofCache);
            $this->avoidedConnection = $default === null ? null : $ofCache;

            return ($default ?? $this->connection($ofCache))->storeArguments();
        }
        $this->isHostOnlyByDefault = true;
        if ($settings->flag('replace_throttle') || $settings->flag('replace_rate_limiter')) {
            SharedLimits::refuse($this->sharedThrough());
        }

        return ['url' => 'local://'];
    }

    /** `cache:clear` empties the cache's database, so the `default` connection is better if it is the same server. */
    private function defaultBeside(string $ofCache): ?RedisConnection
    {
        $redis = (array) ($this->config['database']['redis'] ?? []);
        if ($this->settings->flag('tenants', true)) {
            $loaded = (array) ($this->loaded['database']['redis'] ?? []);
            // A tenant's own connection is all that sets it apart. A tenant's own `default` must not.
            if (
                $ofCache !== Tenant::connectionOf(Tenant::limiterCache($this->loaded))
                || ($redis[$ofCache] ?? null) !== ($loaded[$ofCache] ?? null)
            ) {
                return null;
            }
            $redis['default'] = $loaded['default'] ?? null;
        }
        if (
            $ofCache === 'default'
            || !isset($redis['default'], $redis[$ofCache])
            || Tenant::connectionOf(Tenant::cache($this->config, '')) === 'default'
        ) {
            return null;
        }
        $default = new RedisConnection($redis, 'default');

        return $default->isOnServerOf(new RedisConnection($redis, $ofCache)) ? $default : null;
    }

    private function connection(string $name): RedisConnection
    {
        return new RedisConnection((array) ($this->config['database']['redis'] ?? []), $name);
    }

    /** The store names its arguments, such as `$timeoutSeconds`, but the user has typed WEIR_TIMEOUT_SECONDS. */
    private static function namingVariables(ValueError $refusal): ValueError
    {
        $variable = /** @param array<string> $found */ static fn(array $found): string => 'WEIR_'
        . strtoupper(Str::snake($found[1]));

        return new ValueError((string) preg_replace_callback(
            '/\$(?!tls)([a-z]\w*)/',
            $variable,
            $refusal->getMessage(),
        ));
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
