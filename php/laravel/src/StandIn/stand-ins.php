<?php

// The extension's names that definitions of limits use. Loaded only where the extension is not.

declare(strict_types=1);

namespace Weir;

use Weir\Laravel\StandIn;

class_alias(StandIn\OnFailure::class, OnFailure::class);
class_alias(StandIn\Period::class, Period::class);
class_alias(StandIn\Decision::class, Decision::class);

if (!function_exists('Weir\ip_key')) {
    /** Each address counts by itself, as in Laravel. */
    function ip_key(string $address, int $ipv6Prefix = 64): string
    {
        return $address;
    }
}
