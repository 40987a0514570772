<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Weir\Laravel\Algorithm;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\States;
use Weir\Store;
use Weir\TallyLimiter;

/**
 * Laravel holds a key to its first window until that ends, so a limiter may compute another window for each call, such
 * as the minutes until midnight. Each would be a new state here, so such a limit also has a count that holds it.
 *
 * ```text
 * api#1          that count, for the only limit with its key
 * api#2of3:100   for the second of three with the same key, whose size is 100
 * api#100per60   one more for such a limit of Laravel's own, by size and window
 * ```
 *
 * @internal
 */
final class ComputedWindows
{
    /** @param array<int, Part> $parts */
    public static function hold(array $parts, Store $store, string $suffix): void
    {
        $groups = [];
        foreach ($parts as $part) {
            if ($part->algorithm !== null) {
                $groups["{$part->key} {$part->stem}"][] = $part;
            }
        }
        foreach ($groups as $group) {
            foreach (self::names($group) as $place => $names) {
                foreach (self::needsHolding($group[$place]) ? $names : [] as $name) {
                    $group[$place]->addState(self::count($group[$place], $store, $name . $suffix), $group[$place]->key);
                }
            }
        }
    }

    /**
     * A limit of no length opens no window, but one that is open still holds.
     *
     * @param array<int, Part> $parts
     * @return array<int, Part>
     */
    public static function withoutClosed(array $parts): array
    {
        foreach ($parts as $index => $part) {
            if (!$part->hasWindow) {
                $states = $part->states;
                $part->states = [];
                foreach ($states as ['limiter' => $count, 'key' => $key]) {
                    $now = $count->peek($key, 0);
                    if ($now->resetAfter > 0 || !$now->allowed) {
                        $part->addState($count, $key);
                    }
                }
            }
            if ($part->states === []) {
                unset($parts[$index]);
            }
        }

        return $parts;
    }

    /** An algorithm that was chosen for this limit is left as it is, unless holding it cannot change what it admits. */
    private static function needsHolding(Part $part): bool
    {
        return (
            $part->mayVary
            && $part->takesMoreStates()
            && ($part->algorithm === Algorithm::SlidingWindow || !$part->choseAlgorithm)
        );
    }

    /**
     * Among limits with one key, only order, size and window can tell which is the same limit as in an earlier call.
     *
     * @param non-empty-list<Part> $group
     * @return array<int, list<string>> For each of them.
     */
    private static function names(array $group): array
    {
        $total = count($group);
        if ($total === 1) {
            return [[$group[0]->firstName()]];
        }
        $names = [];
        $taken = [];
        foreach ($group as $place => $part) {
            // A name that went by less would hold a new plan's minute to the old plan's day. Large sizes are alike,
            // so that the use is carried from the sliding window to the sliding counter and back.
            $names[$place] = ["{$part->stem}#" . ($place + 1) . "of{$total}:" . min($part->size, Part::LARGE)];
            // Laravel's own way holds a limit whose place changes.
            $asLaravel = "{$part->stem}#{$part->size}per{$part->window}";
            if ($part->own === null && !isset($taken[$asLaravel])) {
                $names[$place][] = $taken[$asLaravel] = $asLaravel;
            }
        }

        return $names;
    }

    /**
     * While the window stays the same, it denies nothing that the sliding window admits. The other algorithms may
     * admit up to twice the limit in such a window, so they are held to that.
     */
    private static function count(Part $part, Store $store, string $name): TallyLimiter
    {
        $size = $part->algorithm === Algorithm::SlidingWindow ? $part->size : Part::size(2 * $part->size);
        $window = max($part->window, Part::SHORTEST_WINDOW);

        return new TallyLimiter($store, $size, $window, States::fit($name), $part->onFailure, $part->lockout);
    }
}
