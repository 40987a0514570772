<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Contracts\Cache\Store as CacheStore;
use Illuminate\Support\Carbon;
use Throwable;
use Weir\Store;

/**
 * The stores of an application's test. They follow its clock, and last until it flushes the limiter's cache.
 *
 * @internal
 */
final class TestStores
{
    /** @var array<string, Store> */
    private array $stores = [];
    /** @var array<string, bool> */
    private array $isMarked = [];

    public static function make(string $prefix): Store
    {
        return new Store('memory://', $prefix, static fn(): float => Carbon::now()->getPreciseTimestamp() / 1e6);
    }

    public function get(string $prefix, ?CacheStore $cache): Store
    {
        // Laravel 10 has no event for a flush, but a mark in the cache goes with it.
        $mark = "weir-test:{$prefix}";
        if (!isset($this->stores[$prefix]) || $this->isMarked[$prefix] && $cache?->get($mark) === null) {
            $this->stores[$prefix] = self::make($prefix);
            $this->isMarked[$prefix] = self::leave($mark, $cache);
        }

        return $this->stores[$prefix];
    }

    /** Limits hold in a test whose cache keeps nothing, or cannot be reached. */
    private static function leave(string $mark, ?CacheStore $cache): bool
    {
        try {
            return $cache?->forever($mark, 1) === true && $cache->get($mark) !== null;
        } catch (Throwable) {
            return false;
        }
    }
}
