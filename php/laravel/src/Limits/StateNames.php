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
     * @return array<int, array{string, string, string}> For each: its name, its name by position, and its pin's.
     */
    public static function of(string $scope, array $rules, array $keys): array
    {
        [$names, $seen, $pins] = [[], [], []];
        foreach ($rules as $index => $rule) {
            $position = $seen[$rule->span] = ($seen[$rule->span] ?? 0) + 1;
            $stem = $scope;
            $first = "{$scope}#1";
            if (isset($rule->own->name)) {
                $first = $stem = $scope . '/' . rawurlencode($rule->own->name);
                $position = $seen["{$stem} {$rule->span}"] = ($seen["{$stem} {$rule->span}"] ?? 0) + 1;
            }
            $client = "{$stem} {$keys[$index]}";
            $place = $seen["{$client} {$rule->span}"] = ($seen["{$client} {$rule->span}"] ?? 0) + 1;
            $names[$index] = [
                $place === 1 ? $first : "{$stem}#1.{$place}",
                $position === 1 ? $first : "{$stem}#{$position}",
                $first,
            ];
            if ($rule->algorithm !== null) {
                $pins[$client][] = [$index, $stem];
            }
        }

        // Only their order and size can tell which of several with one key is the same limit as in an earlier call.
        // A pin that went by less would hold a new plan's minute to the old plan's day.
        foreach ($pins as $equals) {
            $count = count($equals);
            foreach ($count > 1 ? $equals : [] as $before => [$index, $stem]) {
                $names[$index][2] = "{$stem}#" . ($before + 1) . "of{$count}:" . min($rules[$index]->size, self::LARGE);
            }
        }

        /** @var array<int, array{string, string, string}> */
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
}
