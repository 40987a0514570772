<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Weir\Laravel\Algorithm;
use Weir\Laravel\Limits\LimiterFactory;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\States;
use Weir\Laravel\Support\Settings;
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
 *
 * api#1#fixed-window   where a route's option chooses another algorithm, and so counts apart from other routes
 * ```
 *
 * @internal
 */
final class ComputedWindows
{
    /** @param list<Part> $group With equal keys and stems. */
    public static function hold(array $group, Store $store, string $suffix): void
    {
        $group = array_values(array_filter($group, static fn(Part $part): bool => $part->algorithm !== null));
        foreach (self::names($group) as $place => $names) {
            $part = $group[$place];
            $slides = $part->algorithm === Algorithm::SlidingWindow;
            if (!$part->takesMoreStates()) {
                self::keepFirstWindow($part, $store, $names[0]);
            } elseif ($part->mayVary()) {
                // This count denies nothing that a constant sliding window admits. The other algorithms can admit
                // more, so for them it only counts, until the window is seen to change.
                $denies = $slides || self::firstWindow($part, $store, $names[0]) !== $part->window;
                $size = $denies || !$part->hasWindow() ? $part->size : Part::LARGEST_LIMIT;
                $window = max($part->window, Part::SHORTEST_WINDOW);
                $usual = $part->own->algorithm ?? Settings::current()->algorithm();
                $ending = $part->algorithm === $usual ? $suffix : "{$suffix}#{$part->algorithm?->value}";
                foreach ($names as $name) {
                    $name = States::fit($name . $ending);
                    $count = new TallyLimiter($store, $size, $window, $name, $part->onFailure, $part->lockout);
                    $part->addState($count, $part->key);
                }
            }
        }
    }

    /** A limit of no length opens no window, but one that is open still holds. */
    public static function dropClosed(Part $part): void
    {
        $states = $part->states;
        $part->states = [];
        foreach ($states as ['limiter' => $count, 'key' => $key]) {
            $now = $count->peek($key, 0);
            if ($now->resetAfter > 0 || !$now->allowed) {
                $part->addState($count, $key);
            }
        }
    }

    /**
     * Among limits with one key, only order, size and window can tell which is the same limit as in an earlier call.
     *
     * @param list<Part> $group
     * @return array<int, non-empty-list<string>> For each of them.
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

    /** A limit that has only one state goes on using that of its first window. */
    private static function keepFirstWindow(Part $part, Store $store, string $name): void
    {
        $first = $part->mayBeComputed ? self::firstWindow($part, $store, $name) : $part->window;
        if ($first !== $part->window) {
            $part->window = $first;
            $part->states = [];
            $part->addState(LimiterFactory::make($part, $store, $part->name), $part->key);
        }
    }

    /** The length of the window that is open for this client. The store notes it, and each host asks once. */
    private static function firstWindow(Part $part, Store $store, string $name): float
    {
        $key = "{$part->key} {$name}";
        $asked = (int) round($part->window * 1000);
        $about = $store->describe();
        $host = $about['hostOnly'] ? $store : new Store('local://', "{$about['prefix']}windows:");
        $noted = self::note($host, 0, $part->window)->peek($key, 0)->used();
        if ($noted === 0) {
            $note = self::note($store, $asked, $part->window)->attempt($key, $asked);
            $noted = $note->used();
            if ($host !== $store) {
                self::note($host, $noted, $note->resetAfter)->allow($key, $noted);
            }
        }

        return $noted === $asked ? $part->window : $noted / 1000.0;
    }

    /** Its count is a window's milliseconds. It has room for one such charge, and in shadow a second is no denial. */
    private static function note(Store $store, int $milliseconds, float $seconds): TallyLimiter
    {
        return new TallyLimiter($store, $milliseconds, max($seconds, Part::SHORTEST_WINDOW), shadow: true);
    }
}
