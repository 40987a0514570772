<?php

declare(strict_types=1);

namespace Weir\Laravel\Migrate;

use Weir\Internal;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Store\Stores;
use Weir\ManagedLimiter;
use Weir\Store;

/**
 * Carries use and lock-outs over from where they were counted before. Call it before a count is used in any way, and
 * only while `Stores::looksBack` says so.
 *
 * @internal
 */
final class FormerCounts
{
    /** @param list<Part> $parts With their states. */
    public static function ofParts(array $parts, Store $store, FormerNames $names): void
    {
        $places = FormerPlaces::of($store);
        foreach ($parts as $part) {
            if (
                $part->holdsSlots || !Stores::looksBack($store, max($part->window, $part->own->lockoutSeconds ?? 0.0))
            ) {
                continue;
            }
            foreach ($part->states as ['limiter' => $limiter, 'key' => $key]) {
                self::ofState($limiter, $key, $store);
            }
            foreach ($names->of($part, $parts, $store) as ['from' => $from, 'to' => $to]) {
                foreach ($places->ofEarlierReleases as $place) {
                    // Some releases counted a call under both names.
                    Internal::carryOver($from['limiter'], $from['key'], $to['limiter'], $to['key'], true, $place);
                }
            }
        }
    }

    /** The key of `byLogin()` changes with APP_KEY, under any prefix. So its time runs from each rotation. */
    public static function ofLogin(Part $part, Store $store, ?string $address): void
    {
        $places = FormerPlaces::of($store);
        foreach (array_filter((array) config('app.previous_keys')) as $secret) {
            $formerKey = (string) $part->login()?->digest($address, trim((string) $secret));
            foreach ($part->states as ['limiter' => $limiter, 'key' => $key]) {
                foreach ([null, ...$places->latest, ...$places->older] as $place) {
                    Internal::carryOver($limiter, $formerKey, $limiter, $key, overlaps: true, fromStore: $place);
                }
            }
        }
    }

    /** For a count that has always had its name. */
    public static function ofState(ManagedLimiter $limiter, string $key, Store $store): void
    {
        $places = FormerPlaces::of($store);
        foreach ($places->latest as $place) {
            Internal::carryOver($limiter, $key, $limiter, $key, overlaps: false, fromStore: $place);
        }
        foreach ($places->older as $place) {
            Internal::carryOver($limiter, $key, $limiter, $key, overlaps: true, fromStore: $place);
        }
    }
}
