<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

/**
 * Names the states of one limiter's limits. The names are part of the stored format: changing one loses users' counts.
 *
 * ```text
 * api#1          a limit of the limiter `api`; the extension adds its algorithm, window and key
 * api/daily      one that is named()
 * api#1.2        the second with the same key and window
 * api#3          where Weir 0.1 counts the third with the same window, whatever their keys
 * api#2of3:100   the pin of the second of three with the same key, whose size is 100
 * api#100per60   a second pin for such a limit of Laravel's own, by size and window
 * ```
 *
 * @internal
 */
final class StateNames
{
    private const LONGEST = 128;
    /** Sizes from here on are alike to a pin, so that it carries the use from the log to the counter and back. */
    private const LARGE = 100_000;

    /**
     * @param string $scope The limiter's part of each name: printable ASCII.
     * @param array<int, Rule> $rules
     * @param array<int, string> $keys
     * @return array<int, array{string, string, list<string>}> For each: its name, its name by position, and its pins'.
     */
    public static function of(string $scope, array $rules, array $keys): array
    {
        // The usual case, in a tenth of the time.
        if (count($rules) === 1 && isset($rules[0]) && !isset($rules[0]->own->name)) {
            $name = "{$scope}#1";

            return [[$name, $name, [$name]]];
        }
        $names = $seen = $equals = [];
        foreach ($rules as $index => $rule) {
            $position = $seen[$rule->span] = ($seen[$rule->span] ?? 0) + 1;
            $stem = $scope;
            $first = "{$scope}#1";
            if (isset($rule->own->name)) {
                $first = $stem = $scope . '/' . rawurlencode($rule->own->name);
                $position = $seen["{$stem} {$rule->span}"] = ($seen["{$stem} {$rule->span}"] ?? 0) + 1;
            }
            $client = "{$keys[$index]} {$rule->span} {$stem}";
            $place = $seen[$client] = ($seen[$client] ?? 0) + 1;
            $names[$index] = [
                $place === 1 ? $first : "{$stem}#1.{$place}",
                $position === 1 ? $first : "{$stem}#{$position}",
                [$first],
            ];
            if ($rule->algorithm !== null) {
                $equals[$stem][$keys[$index]][$index] = $rule;
            }
        }
        foreach ($equals as $stem => $byKey) {
            foreach ($byKey as $group) {
                $names = count($group) > 1 ? self::apart($names, strval($stem), $group) : $names;
            }
        }

        return $names;
    }

    public static function fit(string $name): string
    {
        return strlen($name) > self::LONGEST ? substr($name, 0, 60) . '...' . hash('sha256', $name) : $name;
    }

    /** What `named()` was given, if it was, and if the name fitted. */
    public static function givenIn(string $name): ?string
    {
        $found = [];
        $isCut = preg_match('/^.{60}\.{3}[0-9a-f]{64}$/', $name) === 1;

        return !$isCut && preg_match('~^[^/]*/(.*?)(?:#.*|\~\d+)?$~', $name, $found) === 1
            ? rawurldecode($found[1])
            : null;
    }

    /**
     * Among limits with one key, only order, size and window can tell which is the same limit as in an earlier call.
     *
     * @param array<int, array{string, string, list<string>}> $names
     * @param array<int, Rule> $group
     * @return array<int, array{string, string, list<string>}>
     */
    private static function apart(array $names, string $stem, array $group): array
    {
        [$place, $twins, $bySize] = [0, [], []];
        foreach ($group as $index => $rule) {
            // A pin that went by less would hold a new plan's minute to the old plan's day.
            $pins = ["{$stem}#" . ++$place . 'of' . count($group) . ':' . min($rule->size, self::LARGE)];
            if ($rule->own === null) {
                // Laravel's own way holds a limit whose place changes.
                $asLaravel = "{$stem}#{$rule->size}per{$rule->window}";
                $pins = isset($bySize[$asLaravel]) ? $pins : [...$pins, $bySize[$asLaravel] = $asLaravel];
                if (!isset($rule->limit->afterCallback)) {
                    $twins[$rule->span][$index] = $rule->size;
                }
            }
            $names[$index][2] = $pins;
        }

        // Twins count the same calls, so they can swap states. The first, which calls without a twin share, goes
        // to the largest: a smaller one may be meant for some calls only.
        $swapped = $names;
        foreach ($twins as $sizes) {
            $inOrder = array_keys($sizes);
            arsort($sizes);
            foreach (array_keys($sizes) as $rank => $index) {
                $swapped[$index] = [$names[$inOrder[$rank]][0], $names[$inOrder[$rank]][1], $names[$index][2]];
            }
        }

        return $swapped;
    }
}
