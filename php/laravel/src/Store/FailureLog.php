<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Weir\SlidingWindowLimiter;
use Weir\Store;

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
            $lines = Stores::latest()?->store->warnings() ?? [];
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

    /** For limits on log lines: on this host, whose disk they protect, and under a prefix that shows in no counter. */
    public static function store(): Store
    {
        $prefix = Prefix::current() . 'log:';

        return app()->runningInConsole() && app()->runningUnitTests()
            ? TestStores::make($prefix)
            : new Store('local://', $prefix);
    }
}
