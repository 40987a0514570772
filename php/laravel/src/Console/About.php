<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Symfony\Component\Console\Formatter\OutputFormatter;
use Throwable;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Settings;

/**
 * Weir's section of `php artisan about`. It does no I/O, and shows a wrong setting instead of failing on it.
 *
 * @internal
 */
final readonly class About
{
    /** @return array<string, string> */
    public function __invoke(): array
    {
        try {
            $inUse = Stores::current();
            $about = $inUse->describe();
            $store = $about['url'] . ($about['hostOnly'] ? ' (this host only)' : '');
            // Without the quotes, `about` would drop the closing colon.
            $prefix = "\"{$about['prefix']}\" (" . Prefix::explain() . ')';
        } catch (Throwable $problem) {
            $store = $problem->getMessage();
            $prefix = 'unknown';
        }

        return [
            'Extension' => extension_loaded('weir') ? (string) phpversion('weir') : 'not loaded',
            'Store' => OutputFormatter::escape($store),
            'Prefix' => OutputFormatter::escape($prefix),
            'Replaces throttle' => Settings::current()->flag('replace_throttle') ? 'yes' : 'no',
            'Replaces RateLimiter' => Settings::current()->flag('replace_rate_limiter') ? 'yes' : 'no',
        ];
    }
}
