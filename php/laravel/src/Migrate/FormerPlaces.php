<?php

declare(strict_types=1);

namespace Weir\Laravel\Migrate;

use WeakMap;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * The stores that came before an application's present one. Up to 0.3 it counted on the cache's connection where it now
 * uses `default`, and each of APP_PREVIOUS_KEYS once made its prefix.
 *
 * @internal
 */
final class FormerPlaces
{
    /** @var WeakMap<Store, self>|null */
    private static ?WeakMap $known = null;

    /** @var list<Store> Those that the present one has taken over from. */
    public array $latest = [];
    /** @var list<Store> Those whose use may have been carried into one of the latest already. */
    public array $older = [];
    /** @var list<Store|null> Where a release with other names may have counted. Null is the present one. */
    public array $ofEarlierReleases = [null];

    public static function of(Store $store): self
    {
        self::$known ??= new WeakMap();

        return self::$known[$store] ??= new self($store);
    }

    private function __construct(Store $store)
    {
        $place = Stores::placeOf($store);
        if ($place === null) {
            return;
        }
        $cache = $place->avoidedConnection;
        if ($cache !== null) {
            $this->ofEarlierReleases = $this->latest = [$place->open(Prefix::current(), $cache)];
        }
        foreach (self::previousPrefixes() as $age => $prefix) {
            $former = $place->open($prefix);
            $age === 0 ? ($this->latest[] = $former) : ($this->older[] = $former);
            $this->ofEarlierReleases[] = $cache === null ? $former : ($this->older[] = $place->open($prefix, $cache));
        }
    }

    /** @return list<string> */
    private static function previousPrefixes(): array
    {
        if (Settings::current()->text('prefix') !== null) {
            return [];
        }
        $config = Settings::config();
        $prefixes = [];
        foreach (array_filter((array) ($config['app']['previous_keys'] ?? [])) as $key) {
            $prefixes[] = Prefix::ofKey($config, trim((string) $key));
        }

        return array_values(array_diff(array_unique($prefixes), [Prefix::current()]));
    }
}
