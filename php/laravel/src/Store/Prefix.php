<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use SensitiveParameter;
use Weir\Laravel\Support\Settings;

/**
 * An application's prefix, without a tenant's ending. It is part of the stored format.
 *
 * @internal
 */
final class Prefix
{
    /** How one that `weir:install` has made begins. */
    public const INSTALLED = 'weir-app-';

    /** @param array<array-key, mixed> $config All of it. */
    public static function of(#[SensitiveParameter] array $config): string
    {
        return (new Settings($config))->text('prefix') ?? self::ofKey($config, (string) ($config['app']['key'] ?? ''));
    }

    /**
     * @param array<array-key, mixed> $config All of it.
     * @return list<string> Those that APP_PREVIOUS_KEYS once made.
     */
    public static function previous(#[SensitiveParameter] array $config): array
    {
        $settings = new Settings($config);
        $ofKey = static fn(string $key): string => self::ofKey($config, $key);
        $prefixes = $settings->text('prefix') === null ? array_map($ofKey, Settings::previousKeys()) : [];

        return array_values(array_diff(array_unique($prefixes), [self::of($config)]));
    }

    /** Why the store that was last given has the prefix that it has. */
    public static function explain(): string
    {
        $source = Settings::current()->text('prefix') === null ? 'from APP_NAME and APP_KEY' : 'as configured';

        return match (app(Stores::class)->place['tenantEnding'] ?? null) {
            null => 'of the store that the application has bound',
            '' => $source,
            default => "{$source}, with a tenant's ending, as the cache is not where config/cache.php puts it. "
                . 'If that is no tenant, set WEIR_TENANTS=false',
        };
    }

    /**
     * APP_NAME is often left at its default, so the key has to tell applications apart.
     *
     * @param array<array-key, mixed> $config
     */
    private static function ofKey(#[SensitiveParameter] array $config, #[SensitiveParameter] string $key): string
    {
        $identity = (string) ($config['app']['name'] ?? '') . "\0" . ($key === '' ? base_path() : $key);

        return 'weir:' . substr(hash('sha256', $identity), 0, 10) . ':';
    }
}
