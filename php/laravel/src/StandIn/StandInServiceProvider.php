<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

use Illuminate\Cache\RateLimiter;
use Illuminate\Support\ServiceProvider;
use Weir\Laravel\Limiters as WeirLimiters;
use Weir\Laravel\Support\Settings;

/**
 * Lets an application run without the extension, in the local and testing environments only.
 *
 * @internal
 */
final class StandInServiceProvider extends ServiceProvider
{
    /** Whether Laravel's own limiter stands in for Weir. */
    public static function applies(): bool
    {
        return !extension_loaded('weir') && app()->environment('local', 'testing') === true;
    }

    public function register(): void
    {
        // In every environment: else a definition would fail for an enum, before Weir could say what is missing.
        require_once __DIR__ . '/stand-ins.php';
        if (!self::applies()) {
            return;
        }
        $this->app->singleton(WeirLimiters::class, Limiters::class);
        $this->app->extend(RateLimiter::class, static function (RateLimiter $limiter): RateLimiter {
            if (Settings::current()->flag('replace_rate_limiter')) {
                MissingExtension::warnOnce();
            }

            return $limiter::class === RateLimiter::class ? new PlainRateLimiter($limiter) : $limiter;
        });
    }
}
