<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

/** The system's time as Symfony's limiters and the bundle see it, once `install` has run. Null is the real one. */
final class Time
{
    public static ?float $now = null;

    /** PHP remembers which function a call found, so this must run before any limiter does. */
    public static function install(): void
    {
        $component = 'Symfony\Component\RateLimiter';
        foreach ([$component, "{$component}\\Policy", "{$component}\\Storage", 'Weir\Symfony'] as $namespace) {
            // @mago-expect lint:no-eval
            eval("namespace {$namespace}; function microtime() { return \\"
                . self::class
                . '::$now ?? \microtime(true); }');
        }
    }
}
