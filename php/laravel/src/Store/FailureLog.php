<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Closure;
use Weir\Internal\Part;
use Weir\Laravel\Support\Internals;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;

/**
 * Tells the application's log that the store does not work.
 *
 * @internal
 */
final class FailureLog
{
    /** Logs the store's wrong settings, or else that it does not answer. A host logs each at most once a minute. */
    public static function write(): void
    {
        // Neither a full disk nor a store that cannot be made may turn a degraded decision into a 500.
        rescue(static function (): void {
            $lines = (app(Stores::class)->place['store'] ?? null)?->warnings() ?? [];
            $store = Stores::current();
            $lines = [...$lines, ...$store->warnings()];
            $url = $store->describe()['url'];
            if ((new SlidingWindowLimiter(self::store(), 1, 60, 'outage'))->allow($url) && $lines === []) {
                $lines = ["{$url} could not answer, so limits follow their on_failure. weir:status names the cause."];
            }
            foreach ($lines as $line) {
                logger()->error("Weir: {$line}");
            }
        }, report: false);
    }

    /**
     * Changes each part by itself, as each has its own failure policy.
     *
     * @param list<Part> $parts
     * @param Closure(Part): mixed $change
     * @return bool False if the store is away, unless the policy is to throw.
     */
    public static function unlessAway(array $parts, Closure $change): bool
    {
        $isDone = true;
        foreach ($parts as $part) {
            try {
                $change($part);
            } catch (StoreException $failure) {
                self::write();
                $isDone = $part->throwsOnFailure ? throw $failure : false;
            }
        }

        return $isDone;
    }

    /** For limits on log lines: on this host, whose disk they protect, and under a prefix that shows in no counter. */
    public static function store(): Store
    {
        $prefix = Prefix::of(Internals::config()) . 'log:';

        return app(Stores::class)->isInTest ? TestStores::make($prefix) : new Store('local://', $prefix);
    }
}
