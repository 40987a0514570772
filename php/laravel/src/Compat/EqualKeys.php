<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Weir\Laravel\Limits\Part;

/**
 * Numbers the limits that have equal keys and windows.
 *
 * Laravel tells its own Limits apart by size, so one may be left out of some calls. They count the same calls, so they
 * can swap states. The first state, which calls with only one of them use, goes to the largest: a smaller one may be
 * meant for some calls only.
 *
 * @internal
 */
final class EqualKeys
{
    /** @param list<Part> $group With equal keys and stems. */
    public static function name(array $group): void
    {
        $seen = [];
        foreach (self::largestFirst($group) as $part) {
            $place = $seen[$part->span()] = ($seen[$part->span()] ?? 0) + 1;
            $part->name = $place === 1 ? $part->name : "{$part->stem}#1.{$place}";
        }
    }

    /**
     * @param array<int, Part> $parts
     * @return array<int, Part> The same, with Laravel's own Limits in each other's places.
     */
    public static function largestFirst(array $parts): array
    {
        $groups = [];
        foreach ($parts as $index => $part) {
            if ($part->own === null && !isset($part->limit->afterCallback)) {
                $groups["{$part->key} {$part->span()}"][$index] = $part;
            }
        }
        foreach ($groups as $group) {
            $places = array_keys($group);
            usort($group, static fn(Part $one, Part $other): int => $other->size <=> $one->size);
            $parts = array_replace($parts, array_combine($places, $group));
        }

        return $parts;
    }
}
