<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Cache\RateLimiter;
use Illuminate\Container\Container;
use Illuminate\Contracts\Cache\Repository as Cache;
use Illuminate\Contracts\Cache\Store as CacheStore;
use Illuminate\Contracts\Redis\Factory as Redis;
use Illuminate\Support\Str;
use SensitiveParameter;
use ValueError;
use Weir\CombinedLimit;
use Weir\Laravel\Fallback\MissingExtension;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\SlidingWindowLimiter;
use Weir\Store;

/**
 * The store for the tenant and the settings of this moment. Ask for each decision: a worker may serve many.
 *
 * @internal
 */
final class Stores
{
    private const MOST_KEPT = 256;
    /** Whether the application has bound a store of its own. It is in the container, which Octane clones for each request. */
    private const IS_REBOUND = 'weir.store-is-rebound';

    /** @var array<array-key, mixed> All of the configuration, from when the store's own settings last changed. */
    private array $config = [];
    private ?Settings $settings = null;
    /** Never behind a web server, where a store that ends with the request would limit nothing. */
    private ?TestStores $forTests = null;
    private ?Tenant $tenants = null;
    /** @var array<string, Store> By tenant. */
    private array $stores = [];
    private ?Store $lastConfigured = null;

    /** @param array<array-key, mixed> $loaded All of the configuration, before any tenant has changed it. */
    public function __construct(
        #[SensitiveParameter]
        private readonly array $loaded,
    ) {}

    /**
     * An application may bind its own, also for one request.
     *
     * @param bool $forRedisThrottle Laravel's Redis middleware counts on the default connection, whatever the cache is.
     */
    public static function current(bool $forRedisThrottle = false): Store
    {
        $stores = Internals::service(self::class);
        /** @var bool $isRebound */
        $isRebound = Internals::service(self::IS_REBOUND);
        $store = $isRebound ? app(Store::class) : $stores->configured();
        if (!$forRedisThrottle) {
            return $store;
        }
        $settings = $stores->settings();
        if ($store === $stores->lastConfigured && $settings->flag('tenants', true)) {
            $store = $stores->configured($stores->tenants()->ofRedis(app(Redis::class), 'default'));
        }
        if ($settings->text('url') === null) {
            DefaultServer::refuseHostOnly($store);
        }

        return $store;
    }

    public function bindIn(Container $app): void
    {
        $app->instance(self::class, $this);
        $app->bind(Store::class, fn(): Store => $this->configured());
        $note = function (Container $app, mixed $store): void {
            $app->instance(self::IS_REBOUND, $store !== $this->lastConfigured);
        };
        // `rebinding` also returns what is bound now.
        $app->singleton(
            self::IS_REBOUND,
            fn(Container $app): bool => $app->rebinding(Store::class, $note) !== $this->lastConfigured,
        );
    }

    public static function requireExtension(): void
    {
        // The method came with 0.3.
        if (!method_exists(CombinedLimit::class, 'unblock')) {
            throw MissingExtension::refusal();
        }
    }

    /** What `Weir\Store` resolves to, unless the application binds its own. */
    private function configured(?string $tenant = null): Store
    {
        $settings = $this->settings();
        // A test's mock has none.
        $cache = Internals::read(RateLimiter::class, 'cache', Internals::service(RateLimiter::class));
        $cache = $cache instanceof Cache ? $cache->getStore() : null;
        $connection = null;
        if ($tenant === null && $cache !== null && $settings->flag('tenants', true)) {
            $tenants = $this->tenants();
            $connection = $tenants->connection($cache);
            $tenant = $tenants->ofCache($cache, $connection);
            // Weir follows a tenant to its connection. In a store that is named, only the prefix can set it apart.
            if ($connection !== null && $connection !== $tenants->loadedConnection && $this->hasOneStore($settings)) {
                $tenant .= "connection {$connection}\0";
            }
        }
        $tenant ??= '';
        if (count($this->stores) > self::MOST_KEPT) {
            $this->stores = [];
        }

        return $this->lastConfigured = $this->forTests?->get($this->prefix($tenant), $cache) ?? ($this->stores[$tenant
        . ($connection ?? '')] ??= $this->make($tenant, $cache, $connection));
    }

    /** On this host, whose disk it protects, and under its own prefix, so that it shows in no counter. */
    public function forLog(): Store
    {
        $prefix = $this->prefix() . 'log:';

        return $this->forTests === null ? new Store('local://', $prefix) : TestStores::make($prefix);
    }

    public function prefix(string $tenant = ''): string
    {
        $prefix = $this->settings()->text('prefix') ?? $this->prefixOfKey((string) ($this->config['app']['key'] ?? ''));

        return $tenant === '' ? $prefix : $prefix . substr(hash('sha256', $tenant), 0, 16) . ':';
    }

    /** APP_NAME is often left at its default, so the key has to tell applications apart. */
    public function prefixOfKey(#[SensitiveParameter] string $key): string
    {
        $identity = (string) ($this->config['app']['name'] ?? '') . "\0" . ($key === '' ? base_path() : $key);

        return 'weir:' . substr(hash('sha256', $identity), 0, 10) . ':';
    }

    /** Why this store has the prefix that it has. */
    public function explainPrefix(Store $store): string
    {
        $source = $this->settings()->text('prefix') === null ? 'from APP_NAME and APP_KEY' : 'as configured';

        return match (true) {
            $store !== $this->lastConfigured => 'of the store that the application has bound',
            $store->describe()['prefix'] === $this->prefix() => $source,
            default => "{$source}, with a tenant's ending, as the cache is not where config/cache.php puts it. "
                . 'If that is no tenant, set WEIR_TENANTS=false',
        };
    }

    /** Logs the store's wrong settings, or else that it does not answer. A host logs each at most once a minute. */
    public function logFailure(): void
    {
        // Neither a full disk nor a store that cannot be made may turn a degraded decision into a 500.
        rescue(function (): void {
            $lines = $this->lastConfigured?->warnings() ?? [];
            $store = self::current();
            $lines = [...$lines, ...$store->warnings()];
            $url = $store->describe()['url'];
            if ((new SlidingWindowLimiter($this->forLog(), 1, 60, 'outage'))->allow($url) && $lines === []) {
                $lines = ["{$url} could not answer, so limits follow their on_failure. weir:status names the cause."];
            }
            foreach ($lines as $line) {
                logger()->error("Weir: {$line}");
            }
        }, report: false);
    }

    /** Forgets the stores if their settings have changed. PHP compares an array with an unchanged copy in one step. */
    private function settings(): Settings
    {
        $config = Settings::config();
        $settings = Settings::in($config);
        if (
            $settings !== $this->settings
            || ($config['database']['redis'] ?? null) !== ($this->config['database']['redis'] ?? null)
        ) {
            self::requireExtension();
            $this->config = $config;
            $this->settings = $settings;
            $this->stores = [];
            $this->forTests ??= app()->runningUnitTests() && app()->runningInConsole() ? new TestStores() : null;
        }

        return $settings;
    }

    /** Whether all tenants count in one place, whatever their caches' connections. */
    private function hasOneStore(Settings $settings): bool
    {
        return $this->forTests !== null || ($settings->text('url') ?? $settings->text('connection')) !== null;
    }

    /** @param string|null $connection The Redis connection of the limiter's cache, which a tenant may have changed. */
    private function make(string $tenant, ?CacheStore $cache, ?string $connection): Store
    {
        $settings = $this->settings();
        $url = $settings->text('url');
        $config = $settings->flag('tenants', true)
            ? $this->config
            : ['cache' => $this->loaded['cache'] ?? []] + $this->config;
        $server = $url === null
            ? DefaultServer::arguments($settings, $config, $cache, $connection)
            : [
                'url' => $url,
                'username' => $settings->text('username'),
                'password' => $settings->secret('password'),
                'sentinelUsername' => $settings->text('sentinel_username'),
                'sentinelPassword' => $settings->secret('sentinel_password'),
                'tls' => $settings->options('tls'),
            ];

        /** @var array<string, mixed> $arguments */
        $arguments = $server
        + [
            'prefix' => $this->prefix($tenant),
            'proxy' => $settings->flag('proxy'),
            'timeoutSeconds' => $settings->number('timeout_seconds', 0.25),
            'connectTimeoutSeconds' => $settings->number('connect_timeout_seconds', 1.0),
            'denialCacheSeconds' => $settings->number('denial_cache_seconds', 1.0),
            'listsDenials' => $settings->flag('list_denials', true),
        ];

        try {
            return new Store(...$arguments);
        } catch (ValueError $refusal) {
            throw $url === null ? $refusal : self::namingVariables($refusal);
        }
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

    private function tenants(): Tenant
    {
        return $this->tenants ??= new Tenant($this->loaded);
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
