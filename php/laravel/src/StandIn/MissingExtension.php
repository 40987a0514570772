<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

use Weir\Laravel\ConfigurationException;

/**
 * What is said where the extension is not loaded, or is older than this package.
 *
 * @internal
 */
final class MissingExtension
{
    private const SECONDS_BETWEEN_WARNINGS = 86_400;

    public static function refusal(): ConfigurationException
    {
        $problem = extension_loaded('weir')
            ? 'weir/laravel needs version 0.4 or later of the weir PHP extension, and '
            . (string) phpversion('weir')
            . ' is loaded.'
            : 'The weir PHP extension is not loaded.';

        return new ConfigurationException("{$problem} " . self::advice());
    }

    /** A file remembers it, as the cache may end with the request. */
    public static function warnOnce(): void
    {
        $mark = storage_path('framework/cache/weir-warned');
        clearstatcache(filename: $mark);
        if (is_file($mark) && (int) filemtime($mark) > (time() - self::SECONDS_BETWEEN_WARNINGS)) {
            return;
        }
        logger()->warning(
            "The weir PHP extension is not loaded, so Laravel's own limiter stands in, and shadow, concurrent and "
                . 'calendar limits are skipped. Outside the local and testing environments this is an error. '
                . self::advice(),
        );
        rescue(static fn(): bool => touch($mark), report: false);
    }

    private static function advice(): string
    {
        $php = PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        $build = 'run `make && sudo make install` in a clone of Weir, then restart PHP-FPM and the queue workers.';

        return match (self::system()) {
            'Windows' => 'Weir does not run on Windows itself: use WSL or a Linux container.',
            'Docker'
                => "This is an official PHP image: build Weir into it with packaging/Dockerfile of Weir's repository.",
            'Darwin' => "To install it for PHP {$php} on macOS, run `xcode-select --install`, and {$build}",
            'Alpine' => "To install it for PHP {$php} on Alpine, run `apk add make`, and {$build}",
            'Debian' => "To install it for PHP {$php} on Debian or Ubuntu, {$build}",
            default => "Install make, clang and the development files of PHP {$php}, and {$build}",
        };
    }

    private static function system(): string
    {
        // With open_basedir, even asking for a file is an error.
        $has = static fn(string $file): bool => (
            rescue(static fn(): bool => is_file($file), false, report: false) === true
        );

        return match (true) {
            $has('/usr/local/bin/docker-php-ext-enable') => 'Docker',
            $has('/etc/alpine-release') => 'Alpine',
            $has('/etc/debian_version') => 'Debian',
            default => PHP_OS_FAMILY,
        };
    }
}
