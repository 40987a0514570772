<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Contracts\Config\Repository as Config;
use Weir\FixedWindowLimiter;
use Weir\Laravel\Store\RedisConnection;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Store\Tenant;
use Weir\Laravel\Support\Settings;
use Weir\OnFailure;
use Weir\Store;

/**
 * Finds what works today and will hurt later, of what only Laravel knows.
 *
 * @internal
 */
final readonly class Checkup
{
    public function __construct(
        private Config $config,
        private Stores $stores,
    ) {}

    /** The line for `.env` that keeps today's counts, unless it is there. */
    public function prefixAdvice(): ?string
    {
        return Settings::current()->text('prefix') === null
            ? "Set WEIR_PREFIX={$this->stores->prefix()} to keep today's counts when APP_KEY or APP_NAME changes."
            : null;
    }

    public function rotatedKey(): ?string
    {
        $previous = array_values(array_filter((array) $this->config->get('app.previous_keys')));
        if ($previous === [] || Settings::current()->text('prefix') !== null) {
            return null;
        }
        $prefixes = array_map(
            fn(mixed $key): string => 'WEIR_PREFIX=' . $this->stores->prefixOfKey(trim((string) $key)),
            $previous,
        );

        return (
            'APP_KEY has been rotated, which started every count anew. To return to those of APP_PREVIOUS_KEYS, set '
            . implode(' or ', $prefixes)
            . ' instead.'
        );
    }

    public function sharedDatabase(Store $store): ?string
    {
        return !$store->describe()['hostOnly'] && $this->sharesDatabaseWithCache($store)
            ? 'Weir shares a Redis database with the cache, so cache:clear erases every count, quota and lock-out. '
            . 'Give it another, with WEIR_CONNECTION or WEIR_URL.'
            : null;
    }

    /** One database has many spellings, so this leaves a mark through Weir's connection and looks through the cache's. */
    private function sharesDatabaseWithCache(Store $store): bool
    {
        $cache = Tenant::cache($this->config->all(), '');
        if (($cache['driver'] ?? null) !== 'redis') {
            return false;
        }
        $connection = new RedisConnection(
            (array) $this->config->get('database.redis'),
            (string) ($cache['connection'] ?? 'default'),
        );
        $marks = static fn(Store $store): FixedWindowLimiter => new FixedWindowLimiter(
            $store,
            1,
            1,
            onFailure: OnFailure::Throw,
        );
        $isShared = static function () use ($store, $connection, $marks): bool {
            $key = 'status-' . bin2hex(random_bytes(8));
            $marks($store)->block($key, 5);

            return !$marks(new Store(...$connection->storeArguments(), prefix: $store->describe()['prefix']))
                ->peek($key)->allowed;
        };

        // A cache that Weir cannot reach is not where Weir's keys are.
        return rescue($isShared, false, report: false) === true;
    }
}
