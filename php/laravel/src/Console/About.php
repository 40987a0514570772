<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Contracts\Container\Container;
use Symfony\Component\Console\Formatter\OutputFormatter;
use Throwable;
use Weir\Laravel\Store\CurrentStore;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * Weir's section of `php artisan about`. It does no I/O, and shows a wrong setting instead of failing on it.
 *
 * @internal
 */
final readonly class About
{
    public function __construct(
        private Container $app,
        private Settings $settings,
    ) {}

    /** @return array<string, string> */
    public function __invoke(): array
    {
        try {
            $store = Command::describe($this->app->make(Store::class));
            // Without the quotes, `about` would drop the closing colon.
            $prefix = 'WEIR_PREFIX="' . $this->app->make(CurrentStore::class)->factory()->prefix() . '"';
        } catch (Throwable $problem) {
            [$store, $prefix] = [$problem->getMessage(), 'unknown'];
        }

        return [
            'Extension' => extension_loaded('weir') ? (string) phpversion('weir') : 'not loaded',
            'Store' => OutputFormatter::escape($store),
            'Prefix' => OutputFormatter::escape($prefix),
            'Replaces throttle' => $this->settings->flag('replace_throttle') ? 'yes' : 'no',
            'Replaces RateLimiter' => $this->settings->flag('replace_rate_limiter') ? 'yes' : 'no',
        ];
    }
}
