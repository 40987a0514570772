<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Cache\Repository as Cache;
use Illuminate\Contracts\Cache\Store as CacheStore;
use Illuminate\Contracts\Redis\Factory as Redis;
use SensitiveParameter;
use ValueError;
use Weir\Internal\Parts;
use Weir\Laravel\StandIn\MissingExtension;
use Weir\Laravel\Support\Internals;
use Weir\Store;

/**
 * The store for the tenant and the settings of this moment. Ask for each decision: a worker may serve many.
 *
 * @internal
 * @psalm-import-type Prepared from Setup
 * @psalm-import-type Server from Setup
 * @psalm-type Place = array{store: Store, server: Server|null, tenantEnding: string, isNew: bool}
 */
final class Stores
{
    /** The key under which a cached configuration has what `Setup` has worked out. */
    public const PREPARED = 'weir-prepared';
    private const MOST_KEPT = 256;

    /** What the provider has bound `Weir\Store` to. */
    public ?Closure $binding = null;
    /**
     * Whether a test has booted the application, whatever environment it goes on to try. Never behind a web server,
     * where a store that ends with the request would limit nothing.
     */
    public bool $isInTest = false;
    /** Whether an application's test has called `Weir::disable()`. */
    public bool $limitsAreOff = false;
    /** @var Prepared As of the store that was last given. */
    public array $setup;
    /** @var Place|null Where that store is, unless the application has bound it. One that `isNew` has no former counts. */
    public ?array $place = null;

    private ?Tenant $tenants = null;
    private ?TestStores $forTests = null;
    /** @var array<string, Place> By tenant. */
    private array $places = [];

    /** @param array<array-key, mixed> $loaded All of the configuration, before any tenant has changed it. */
    public function __construct(
        #[SensitiveParameter]
        private readonly array $loaded,
    ) {}

    public static function current(): Store
    {
        return Internals::service(self::class)->store();
    }

    public static function requireExtension(): void
    {
        if (!class_exists(Parts::class)) {
            throw MissingExtension::refusal();
        }
    }

    /**
     * @param array<array-key, mixed> $config All of it.
     * @return array<string, mixed> All that `Setup` goes by. Error pages and debug bars hide a secret by its name.
     */
    public static function premises(#[SensitiveParameter] array $config): array
    {
        $key = $config['app']['key'] ?? '';

        return [
            'weir' => $config['weir'] ?? null,
            'cache' => $config['cache'] ?? null,
            'redis' => $config['database']['redis'] ?? null,
            'name' => $config['app']['name'] ?? null,
            'key' => $key === '' ? base_path() : $key,
            'cafile' => ini_get('openssl.cafile'),
            'capath' => ini_get('openssl.capath'),
        ];
    }

    /** @param Server $server */
    public static function open(#[SensitiveParameter] array $server, string $prefix): Store
    {
        try {
            // Spreading names takes as long as making the store.
            return new Store($server['url'], $prefix, null, ...array_values($server['arguments']));
        } catch (ValueError $refusal) {
            throw Setup::namingVariables($refusal);
        }
    }

    /**
     * @param bool $isForThrottle Whether it is for a limit that Laravel would have kept in its cache.
     * @param bool $isRedisVariant That middleware counts on the default connection, whatever the cache is.
     * @param bool $mayBeBound An application may bind its own, also for one request.
     */
    public function store(bool $isForThrottle = false, bool $isRedisVariant = false, bool $mayBeBound = true): Store
    {
        $config = Internals::config();
        $premises = self::premises($config);
        /** @var Prepared|null $setup */
        $setup = $this->setup ?? $this->loaded[self::PREPARED] ?? null;
        if ($setup === null || $premises !== $setup['premises']) {
            [$setup, $this->places] = [Setup::of($config), []];
        }
        // PHP compares an array with an unchanged copy in one step, but not with the cached configuration's own.
        $setup['premises'] = $premises;
        $this->setup = $setup;
        if ($mayBeBound && !Internals::isBoundTo(Store::class, $this->binding)) {
            // It may be the configured one, or have been made from that.
            $bound = app(Store::class);
            $this->place = ($this->place['store'] ?? null) === $bound ? $this->place : null;

            return $bound;
        }
        // A test's mock has none.
        $cache = Internals::read(RateLimiter::class, 'cache', Internals::service(RateLimiter::class));
        $cache = $cache instanceof Cache ? $cache->getStore() : null;
        $place = $this->place = $this->ofTenant($cache, $isRedisVariant);
        if (($place['server']['isHostOnlyByDefault'] ?? false) && ($isForThrottle || $setup['replacesLaravels'])) {
            SharedLimits::refuse($config, $cache, $isRedisVariant);
        }

        return $place['store'];
    }

    /** @return Place */
    private function ofTenant(?CacheStore $cache, bool $isRedisVariant): array
    {
        $setup = $this->setup;
        $tenant = '';
        $connection = null;
        if ($setup['hasTenants'] && $isRedisVariant) {
            $tenant = ($this->tenants ??= new Tenant($this->loaded))->ofRedis(app(Redis::class), 'default');
        } elseif ($setup['hasTenants'] && $cache !== null) {
            $connection = ($this->tenants ??= new Tenant($this->loaded))->connection($cache);
            $tenant = $this->tenants->ofCache($cache, $connection, $this->isInTest || $setup['hasOneStore']);
        }
        if (isset($this->places["{$tenant}{$connection}"]) && !$this->isInTest) {
            return $this->places["{$tenant}{$connection}"];
        }
        $ending = $tenant === '' ? '' : substr(hash('sha256', $tenant), 0, 16) . ':';
        if ($this->isInTest) {
            $store = ($this->forTests ??= new TestStores())->get($setup['prefix'] . $ending, $cache);

            return ['store' => $store, 'server' => null, 'tenantEnding' => $ending, 'isNew' => true];
        }
        $server = $setup['servers'][(string) $connection] ?? Setup::server($this->loaded, $connection);
        $store = self::open($server, $setup['prefix'] . $ending);
        $this->places = count($this->places) < self::MOST_KEPT ? $this->places : [];

        return $this->places["{$tenant}{$connection}"] = [
            'store' => $store,
            'server' => $server,
            'tenantEnding' => $ending,
            'isNew' => $setup['isNew'],
        ];
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
