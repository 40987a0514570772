<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Cache\RateLimiter;
use Illuminate\Container\Container;
use Illuminate\Contracts\Cache\Repository as Cache;
use ReflectionProperty;
use SensitiveParameter;
use Weir\Laravel\Support\Services;
use Weir\Store;

/**
 * The store for the tenant and the settings of this moment. Ask for each decision: a worker may serve many.
 *
 * @internal
 */
final class CurrentStore
{
    private const MOST_KEPT = 256;

    private ?Tenant $tenants = null;
    private ?StoreFactory $factory = null;
    private ?TestStores $forTests = null;
    /** @var array<string, Store> By tenant. */
    private array $stores = [];
    /** One that the application has bound; false if it has bound none, null until that is known. */
    private Store|false|null $bound = null;
    private ?Store $last = null;
    /** @var array<array-key, mixed> */
    private array $seen = [];
    private readonly ReflectionProperty $limiterCache;

    /** @param array<array-key, mixed> $loaded All of the configuration, before any tenant has changed it. */
    public function __construct(
        #[SensitiveParameter]
        private readonly array $loaded,
    ) {
        $this->limiterCache = new ReflectionProperty(RateLimiter::class, 'cache');
    }

    public function get(): Store
    {
        return $this->bound === false ? $this->configured() : $this->bound() ?? $this->configured();
    }

    /** Laravel's Redis middleware counts on the default connection, which hosts share whatever the cache is. */
    public function forRedisThrottle(): Store
    {
        $app = Container::getInstance();
        $store = $this->bound() ?? $this->configured($this->tenants()->ofRedis($app->make('redis'), 'default'));
        $this->factory()->refuseUnchosenHostStore($store);

        return $store;
    }

    /** What `Weir\Store` resolves to, unless the application binds its own. */
    public function configured(?string $tenant = null): Store
    {
        $factory = $this->factory();
        // A test's mock has none.
        $cache = $this->limiterCache->getValue(Services::rateLimiter());
        $cache = $cache instanceof Cache ? $cache->getStore() : null;
        $connection = null;
        if ($tenant === null && $cache !== null) {
            $tenants = $this->tenants();
            $connection = $tenants->connection($cache);
            $tenant = $tenants->ofCache($cache, $connection);
        }
        $tenant ??= '';
        // Weir follows a tenant to its connection. In a store that is named, only the prefix can set it apart.
        if ($connection !== null && $connection !== $this->tenants()->loadedConnection && $factory->hasOneStore()) {
            $tenant .= "connection {$connection}\0";
        }
        if ($factory->isForTests) {
            return $this->last = ($this->forTests ??= new TestStores())->get($factory->prefix($tenant), $cache);
        }
        if (count($this->stores) > self::MOST_KEPT) {
            $this->stores = [];
        }

        return $this->last =
            $this->stores[$tenant . ($connection ?? '')] ??= $factory->make($tenant, $cache, $connection);
    }

    /** Writes what the store has to say of wrong settings to the application's log. */
    public function logWarnings(): void
    {
        $store = $this->bound === null || $this->bound === false ? $this->last : $this->bound;
        foreach ($store?->warnings() ?? [] as $line) {
            // A full disk must not turn a degraded decision into a 500.
            rescue(static fn(): mixed => logger()->error("Weir: {$line}"), report: false);
        }
    }

    public function factory(): StoreFactory
    {
        $values = Services::config()->all();
        // PHP compares an array with an unchanged copy in one step.
        if ($this->factory === null || $values !== $this->seen && !$this->factory->isFor($values)) {
            [$this->factory, $this->stores] = [new StoreFactory($values), []];
        }
        $this->seen = $values;

        return $this->factory;
    }

    private function bound(): ?Store
    {
        if ($this->bound === null) {
            $note = function (Container $app, mixed $store): void {
                $this->bound = $store instanceof Store && $store !== $this->last ? $store : false;
            };
            $app = Container::getInstance();
            // It also returns what is bound now.
            $note($app, $app->rebinding(Store::class, $note));
        }

        return $this->bound === false ? null : $this->bound;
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
