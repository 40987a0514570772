<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use SensitiveParameter;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * The prefix of an application that sets none. It is part of the stored format.
 *
 * @internal
 */
final class Prefix
{
    /**
     * APP_NAME is often left at its default, so the key has to tell applications apart.
     *
     * @param array<array-key, mixed> $config All of it.
     */
    public static function ofKey(#[SensitiveParameter] array $config, #[SensitiveParameter] string $key): string
    {
        $identity = (string) ($config['app']['name'] ?? '') . "\0" . ($key === '' ? base_path() : $key);

        return 'weir:' . substr(hash('sha256', $identity), 0, 10) . ':';
    }

    /** The application's, without a tenant's ending. */
    public static function current(): string
    {
        return Settings::current()->text('prefix') ?? self::ofKey(Settings::config(), (string) config('app.key'));
    }

    /** Why this store has the prefix that it has. */
    public static function explain(Store $store): string
    {
        $source = Settings::current()->text('prefix') === null ? 'from APP_NAME and APP_KEY' : 'as configured';

        return match (Stores::placeOf($store)?->tenantEnding) {
            null => 'of the store that the application has bound',
            '' => $source,
            default => "{$source}, with a tenant's ending, as the cache is not where config/cache.php puts it. "
                . 'If that is no tenant, set WEIR_TENANTS=false',
        };
    }
}
