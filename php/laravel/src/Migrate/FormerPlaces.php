<?php

declare(strict_types=1);

namespace Weir\Laravel\Migrate;

use WeakMap;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Store\Setup;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Store;

/**
 * The stores that came before an application's present one. Up to 0.3 it counted on the cache's connection where it now
 * uses `default`, and each of APP_PREVIOUS_KEYS once made its prefix.
 *
 * @internal
 * @psalm-type Places = array{latest: list<Store>, older: list<Store>, ofEarlierReleases: list<Store|null>}
 */
final class FormerPlaces
{
    /** @var WeakMap<Store, Places>|null */
    private static ?WeakMap $known = null;

    /** @return Places For the store that `Stores` has just given. Null stands for that one. */
    public static function of(Store $store): array
    {
        self::$known ??= new WeakMap();

        return self::$known[$store] ??= self::find(app(Stores::class));
    }

    /** @return Places */
    private static function find(Stores $stores): array
    {
        $places = ['latest' => [], 'older' => [], 'ofEarlierReleases' => [null]];
        $server = $stores->place['server'] ?? null;
        if ($server === null) {
            return $places;
        }
        [$ending, $config] = [$stores->place['tenantEnding'] ?? '', Internals::config()];
        $ofCache = $server['avoided'] === null ? null : Setup::connection($config, $server['avoided']);
        if ($ofCache !== null) {
            $places['ofEarlierReleases'] = $places['latest'] = [Stores::open($ofCache, Prefix::of($config) . $ending)];
        }
        foreach (Prefix::previous($config) as $age => $prefix) {
            $former = $places[$age === 0 ? 'latest' : 'older'][] = Stores::open($server, $prefix . $ending);
            if ($ofCache !== null) {
                $former = $places['older'][] = Stores::open($ofCache, $prefix . $ending);
            }
            $places['ofEarlierReleases'][] = $former;
        }

        return $places;
    }
}
