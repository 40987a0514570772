<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Weir\Laravel\Compat\ComputedWindows;
use Weir\Laravel\Compat\EqualKeys;
use Weir\Laravel\Compat\RateLimiterCounts;
use Weir\Laravel\Login\Failures;
use Weir\Store;

/**
 * Gives a limiter's parts their states and names. The names are stored format: changing one loses users' counts.
 *
 * ```text
 * api#1       a limit of the limiter `api`; the extension adds its algorithm, window and key
 * api/daily   one that is named()
 * api#1.2     the second with the same key and window
 * ```
 *
 * @internal
 */
final class States
{
    private const LONGEST_NAME = 128;

    /**
     * Every limit has one state of its own. Each class of Compat says why it adds another.
     *
     * @param list<Part> $parts
     * @param string|null $holdSuffix What ends the names of the counts that hold windows; null if none is ever needed.
     * @param string|null $address The request's, as the trusted proxies give it.
     */
    public static function assign(
        array $parts,
        Store $store,
        Definition $definition,
        ?string $holdSuffix,
        ?string $address,
    ): void {
        // Only limits with equal keys need telling apart.
        $groups = [];
        foreach ($parts as $part) {
            $groups["{$part->key} {$part->stem}"][] = $part;
        }
        foreach ($groups as $group) {
            if (count($group) > 1) {
                EqualKeys::name($group);
            }
            foreach ($group as $part) {
                if ($part->hasWindow()) {
                    $part->addState(LimiterFactory::make($part, $store, $part->name), $part->key);
                }
            }
            $first = $group[0];
            $isHeld =
                count($group) === 1
                && $first->own === null
                && RateLimiterCounts::join($first, $store, $definition, $address);
            if (!$isHeld && $holdSuffix !== null && (count($group) > 1 || $first->mayVary())) {
                ComputedWindows::hold($group, $store, $holdSuffix);
            }
            foreach ($group as $part) {
                if ($part->lockoutForFailures > 0) {
                    Failures::join($part, $store);
                }
            }
        }
    }

    public static function fit(string $name): string
    {
        return strlen($name) > self::LONGEST_NAME ? substr($name, 0, 60) . '...' . hash('sha256', $name) : $name;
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
