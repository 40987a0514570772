<?php

declare(strict_types=1);

namespace Weir\Laravel\Login;

use Weir\Decision;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Limits\LimiterFactory;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\States;
use Weir\Store;
use Weir\TallyLimiter;

/**
 * A limit that may give a charge back locks out for the charges that stood, and not for those still in flight.
 *
 * Its usual states have no lock-out. States that count the failures are joined to them, and have it. An attempt asks
 * those at a cost of 0, which only a lock-out denies. Settling the decision at its cost then charges them, unless it
 * has been refunded. Their names are stored format:
 *
 * ```text
 * login#1#failed
 * login/account#failed
 * ```
 *
 * @internal
 */
final class Failures
{
    public static function join(Part $part, Store $store): void
    {
        $name = "{$part->name}#failed";
        $lockout = $part->lockoutForFailures;
        if ($part->hasWindow()) {
            $part->failures[] = LimiterFactory::make($part, $store, $name, $lockout);
        }
        // A window that is computed anew names a new state each time, and a tally outlasts that.
        if ($part->mayBeComputed && $part->algorithm === Algorithm::SlidingWindow) {
            $window = max($part->window, Part::SHORTEST_WINDOW);
            $name = States::fit($name);
            $part->failures[] = new TallyLimiter($store, $part->size, $window, $name, $part->onFailure, $lockout);
        }
        foreach ($part->failures as $count) {
            $part->addState($count, $part->key);
        }
    }

    /**
     * After a denial, has the next attempt ask in earnest those counts that are full, which starts their lock-outs.
     *
     * @param list<Part> $parts
     * @return bool Whether there are any.
     */
    public static function askIfFull(array $parts, Decision $denial): bool
    {
        $isAnyFull = false;
        foreach ($denial->parts() as $place => $decision) {
            $part = $parts[$place];
            $mayLockOut =
                $part->defersFailures && !$decision->allowed && !$decision->lockedOut && !$decision->isOutage();
            foreach ($mayLockOut ? $part->failures : [] as $count) {
                if (!$count->peek($part->key, $part->cost)->allowed) {
                    $part->defersFailures = false;
                    $isAnyFull = true;
                }
            }
        }

        return $isAnyFull;
    }
}
