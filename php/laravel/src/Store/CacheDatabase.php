<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Weir\FixedWindowLimiter;
use Weir\Laravel\Support\Internals;
use Weir\OnFailure;
use Weir\Store;

/**
 * Finds out whether `cache:clear` would erase a store's counts.
 *
 * @internal
 */
final class CacheDatabase
{
    public static function warning(Store $store): ?string
    {
        $about = $store->describe();
        $connection = Tenant::connectionOf(Tenant::cache(Internals::config(), ''));
        // A cache that Weir cannot reach is not where Weir's keys are.
        $isShared =
            !$about['hostOnly']
            && $connection !== null
            && rescue(static fn(): bool => self::isOn($store, $connection), false, report: false) === true;
        if (!$isShared) {
            return null;
        }
        // Another connection's name would not help: one URL may serve them all.
        $remedy = str_contains($about['url'], '+cluster:')
            ? 'A Cluster has one database, so set WEIR_URL to another Redis.'
            : "Give the connection [{$connection}] in config/database.php a database of its own (one in its url outranks "
            . 'its database), or set WEIR_URL to another database or another Redis.';

        return "Weir shares a Redis database with the cache, so cache:clear erases every count. {$remedy}";
    }

    /** One database has many spellings, so this leaves a mark through Weir's connection and looks through the other. */
    private static function isOn(Store $store, string $connection): bool
    {
        $other = Stores::open(Setup::connection(Internals::config(), $connection), $store->describe()['prefix']);
        $key = 'status-' . bin2hex(random_bytes(8));
        (new FixedWindowLimiter($store, 1, 1, onFailure: OnFailure::Throw))->block($key, 5);

        return !(new FixedWindowLimiter($other, 1, 1, onFailure: OnFailure::Throw))->peek($key)->allowed;
    }
}
