<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Cache\Repository as Cache;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Contracts\Redis\Factory as Redis;
use SensitiveParameter;
use Weir\Internal;
use Weir\Laravel\StandIn\MissingExtension;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * The store for the tenant and the settings of this moment. Ask for each decision: a worker may serve many.
 *
 * @internal
 */
final class Stores
{
    private const MOST_KEPT = 256;

    private ?Closure $binding = null;
    private ?Settings $settings = null;
    /** @var list<mixed> What the places were made with, besides those settings. */
    private array $premises = [];
    private ?TestStores $forTests = null;
    private ?Tenant $tenants = null;
    /** @var array<string, Place> By tenant. */
    private array $places = [];
    private ?Place $latest = null;

    /** @param array<array-key, mixed> $loaded All of the configuration, before any tenant has changed it. */
    public function __construct(
        #[SensitiveParameter]
        private readonly array $loaded,
    ) {}

    public function bindIn(Application $app): void
    {
        $app->instance(self::class, $this);
        $app->bind(Store::class, $this->binding = fn(): Store => $this->place()->store);
        if (PHP_SAPI === 'cli') {
            $app->booted(Connections::prepare(...));
        }
    }

    /** An application may bind its own, also for one request. */
    public static function current(): Store
    {
        $stores = Internals::service(self::class);

        return Internals::isBoundTo(Store::class, $stores->binding) ? $stores->place()->store : app(Store::class);
    }

    /**
     * As `current`, for a limit that Laravel would have kept in its cache.
     *
     * @param bool $isRedisVariant That middleware counts on the default connection, whatever the cache is.
     */
    public static function forThrottle(bool $isRedisVariant): Store
    {
        $stores = Internals::service(self::class);
        if (!Internals::isBoundTo(Store::class, $stores->binding)) {
            return app(Store::class);
        }
        $place = $stores->place($isRedisVariant);
        if ($place->isHostOnlyByDefault) {
            SharedLimits::refuse($isRedisVariant ? "Laravel's Redis middleware" : $place->sharedThrough);
        }

        return $place->store;
    }

    /** That of the configured store that was last asked for. */
    public static function latest(): ?Place
    {
        return Internals::service(self::class)->latest;
    }

    /** Null for a store that the application has bound. */
    public static function placeOf(Store $store): ?Place
    {
        $place = self::latest();

        return $place?->store === $store ? $place : null;
    }

    /** Whether a limit with this window may have use under a former name, prefix or connection. */
    public static function looksBack(Store $store, float $windowSeconds): bool
    {
        // A yearly quota's window is that of a common year.
        return !(self::placeOf($store)->isNew ?? false) && Internal::carriesOver($store, 1.01 * $windowSeconds);
    }

    /** Whether it may have use under a key that was made from one of APP_PREVIOUS_KEYS. */
    public static function looksBeforeRotation(Store $store, float $windowSeconds): bool
    {
        $previous = array_filter((array) config('app.previous_keys'));

        return (
            $previous !== []
            && Internal::carriesOver(
                $store,
                1.01 * $windowSeconds,
                Internal::digest('rotation' . serialize([config('app.key'), $previous])),
            )
        );
    }

    public static function requireExtension(): void
    {
        if (!class_exists(Internal::class)) {
            throw MissingExtension::refusal();
        }
    }

    private function place(bool $forRedisThrottle = false): Place
    {
        $config = Settings::config();
        $settings = Settings::in($config);
        $premises = [
            $config['database']['redis'] ?? null,
            $config['app']['name'] ?? null,
            $config['app']['key'] ?? null,
        ];
        // PHP compares an array with an unchanged copy in one step.
        if ($settings !== $this->settings || $premises !== $this->premises) {
            self::requireExtension();
            $this->settings = $settings;
            $this->premises = $premises;
            $this->places = [];
            // Never behind a web server, where a store that ends with the request would limit nothing.
            $this->forTests ??= app()->runningInConsole() && app()->runningUnitTests() ? new TestStores() : null;
        } elseif (count($this->places) > self::MOST_KEPT) {
            $this->places = [];
        }

        // A test's mock has none.
        $cache = Internals::read(RateLimiter::class, 'cache', Internals::service(RateLimiter::class));
        $cache = $cache instanceof Cache ? $cache->getStore() : null;
        $tenant = '';
        $connection = null;
        if (!$settings->flag('tenants', true)) {
            $config['cache'] = $this->loaded['cache'] ?? [];
        } elseif ($forRedisThrottle) {
            $tenant = ($this->tenants ??= new Tenant($this->loaded))->ofRedis(app(Redis::class), 'default');
        } elseif ($cache !== null) {
            $tenants = $this->tenants ??= new Tenant($this->loaded);
            $connection = $tenants->connection($cache);
            $tenant = $tenants->ofCache($cache, $connection);
            // Weir follows a tenant to its connection. In a store that is named, only the prefix can set it apart.
            if ($connection !== null && $connection !== $tenants->loadedConnection && $this->hasOneStore($settings)) {
                $tenant .= "connection {$connection}\0";
            }
        }
        if ($this->forTests !== null) {
            return $this->latest = new Place($settings, $config, $this->loaded, $tenant, $cache, null, $this->forTests);
        }

        return $this->latest =
            $this->places["{$tenant}{$connection}"] ??= new Place(
                $settings,
                $config,
                $this->loaded,
                $tenant,
                $cache,
                $connection,
            );
    }

    /** Whether all tenants count in one place, whatever their caches' connections. */
    private function hasOneStore(Settings $settings): bool
    {
        return $this->forTests !== null || ($settings->text('url') ?? $settings->text('connection')) !== null;
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
