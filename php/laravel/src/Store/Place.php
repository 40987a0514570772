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
    /** The key under which a cached configuration has the connection that was chosen. */
    public const PREPARED = 'weir-prepared';

    public readonly Store $store;
    /** Whether nothing can have been counted for it anywhere else. */
    public readonly bool $isNew;
    /** What follows the application's prefix. Empty if there is no tenant. */
    public readonly string $tenantEnding;
    /** Whether it is local:// for want of any other server. */
    public bool $isHostOnlyByDefault = false;
    /** If so, what hosts share Laravel's own limits through, if anything. */
    public ?string $sharedThrough = null;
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
        ?CacheStore $cache,
        ?string $connection,
        ?TestStores $forTests = null,
    ) {
        $this->tenantEnding = $tenant === '' ? '' : substr(hash('sha256', $tenant), 0, 16) . ':';
        $prefix = $settings->text('prefix') ?? Prefix::ofKey($config, (string) ($config['app']['key'] ?? ''));
        $this->isNew = $forTests !== null || str_starts_with($prefix, self::INSTALLED);
        if ($forTests === null) {
            $this->server = $this->chooseServer($cache, $connection);
        }
        $this->store = $forTests?->get($prefix . $this->tenantEnding, $cache) ?? $this->open($prefix);
    }

    /**
     * All that the choice of a connection rests on.
     *
     * @param array<array-key, mixed> $config
     * @return list<mixed>
     */
    public static function premises(#[SensitiveParameter] array $config): array
    {
        return [
            $config['weir']['connection'] ?? null,
            $config['database']['redis'] ?? null,
            $config['cache'] ?? null,
            ini_get('openssl.cafile'),
            ini_get('openssl.capath'),
        ];
    }

    /** This tenant's store under that prefix of the application's, on this place's server or on that connection. */
    public function open(string $prefix, ?string $connection = null): Store
    {
        $settings = $this->settings;
        /** @var array{url: string, tls?: array<string, string>, requiresDatabase?: bool, ...<string, ?string>} $server */
        $server = $connection === null ? $this->server : Connections::server($this->config, $connection);
        try {
            // In the constructor's order, as spreading names takes as long as making the store.
            return new Store(
                $server['url'],
                $prefix . $this->tenantEnding,
                null,
                $settings->number('timeout_seconds', 0.25),
                $settings->number('connect_timeout_seconds', 1.0),
                $settings->number('denial_cache_seconds', 1.0),
                $server['username'] ?? null,
                $server['password'] ?? null,
                $server['sentinelUsername'] ?? null,
                $server['sentinelPassword'] ?? null,
                $server['tls'] ?? [],
                $settings->flag('proxy'),
                $server['requiresDatabase'] ?? true,
                $settings->flag('list_denials', true),
            );
        } catch (ValueError $refusal) {
            throw $settings->text('url') === null ? $refusal : self::namingVariables($refusal);
        }
    }

    /** @return array<string, mixed> */
    private function chooseServer(?CacheStore $cache, ?string $ofCache): array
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
        $chosen = $this->prepared($ofCache) ?? Connections::choose($this->config, $this->loaded, $ofCache);
        if ($chosen !== null) {
            $this->avoidedConnection = $chosen['avoided'];

            return $chosen['server'];
        }
        $this->isHostOnlyByDefault = true;
        $this->sharedThrough = SharedLimits::through($this->config, $cache);
        if ($settings->flag('replace_throttle') || $settings->flag('replace_rate_limiter')) {
            SharedLimits::refuse($this->sharedThrough);
        }

        return ['url' => 'local://'];
    }

    /** @return array{server: array<string, mixed>, avoided: ?string}|null Null if anything has changed since. */
    private function prepared(?string $ofCache): ?array
    {
        /** @var array{chosen: array{server: array<string, mixed>, avoided: ?string}, cache: ?string, from: mixed}|null $prepared */
        $prepared = $this->loaded[self::PREPARED] ?? null;
        if ($prepared === null || $ofCache !== null && $ofCache !== $prepared['cache']) {
            return null;
        }
        $premises = self::premises($this->config);

        return $premises === $prepared['from'] && $premises === self::premises($this->loaded)
            ? $prepared['chosen']
            : null;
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
