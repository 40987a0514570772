<?php

declare(strict_types=1);

namespace Weir\Laravel\Compat;

use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\States;
use Weir\Store;

/**
 * Weir 0.1 named a limit by its place among those with the same window, whatever their keys (`api#3`), and left an
 * IPv6 address inside a key whole. Counting there too carries the use over, and holds both releases to one limit.
 *
 * @internal
 */
final class FirstRelease
{
    /** @param array<int, Part> $parts */
    public static function join(array $parts, Store $store, ?string $address, ?string $byIp): void
    {
        $isIpv6 = $address !== null && str_contains($address, ':');
        $seen = [];
        foreach ($parts as $part) {
            // A named limit takes a place among the unnamed ones too.
            $place = $seen[$part->span] = ($seen[$part->span] ?? 0) + 1;
            if (isset($part->own->name)) {
                $place = $seen["{$part->stem} {$part->span}"] = ($seen["{$part->stem} {$part->span}"] ?? 0) + 1;
            }
            $name = $place === 1 ? $part->firstName() : "{$part->stem}#{$place}";
            $key = $isIpv6 ? States::keyAsGiven($part->limit->key, $address, $byIp) : $part->key;
            if (($name !== $part->name || $key !== $part->key) && $part->hasWindow && $part->takesMoreStates()) {
                $part->addState($part->limiter($store, $name), $key);
            }
        }
    }
}
