<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Support\Str;
use SensitiveParameter;
use ValueError;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;

/**
 * Works out from the configuration what each decision needs. It is plain data, so `config:cache` keeps it, and a
 * request then loads neither this class nor any that reads a setting.
 *
 * @internal
 * @psalm-type LimitSettings = array{algorithm: string, onFailure: string, sendsHeaders: bool, replacesThrottle: bool}
 * @psalm-type Server = array{url: string, arguments: array<string, mixed>, avoided: ?string, isHostOnlyByDefault: bool}
 * @psalm-type Prepared = array{premises: mixed, limits: LimitSettings, prefix: string, isNew: bool, hasTenants: bool, hasOneStore: bool, replacesLaravels: bool, servers: array<string, Server>}
 */
final class Setup
{
    /**
     * @param array<array-key, mixed> $config All of it.
     * @return Prepared
     */
    public static function of(#[SensitiveParameter] array $config): array
    {
        Stores::requireExtension();
        $settings = new Settings($config);

        return [
            'premises' => Stores::premises($config),
            'limits' => [
                'algorithm' => $settings->algorithm(),
                'onFailure' => $settings->onFailure(),
                'sendsHeaders' => $settings->flag('headers', true),
                'replacesThrottle' => $settings->flag('replace_throttle'),
            ],
            'prefix' => $prefix = Prefix::of($config),
            'isNew' => str_starts_with($prefix, Prefix::INSTALLED),
            'hasTenants' => $settings->flag('tenants', true),
            'hasOneStore' => ($settings->text('url') ?? $settings->text('connection')) !== null,
            'replacesLaravels' => $settings->replacesLaravels(),
            'servers' => [],
        ];
    }

    /** Leaves it in the configuration. A wrong setting is for the first limit to report. */
    public static function prepare(): void
    {
        rescue(static function (): void {
            $config = Internals::config();
            $ofCache = Tenant::connectionOf(Tenant::limiterCache($config));
            $servers = array_fill_keys(['', (string) $ofCache], self::server($config, $ofCache));
            config([Stores::PREPARED => ['servers' => $servers] + self::of($config)]);
        }, report: false);
    }

    /**
     * Chooses in the order that config/weir.php gives.
     *
     * @param array<array-key, mixed> $loaded All of the configuration, before any tenant has changed it.
     * @param string|null $ofCache The Redis connection of the limiter's cache, which a tenant may have changed.
     * @return Server It names the cache's connection as `avoided` if `default` takes its place.
     */
    public static function server(#[SensitiveParameter] array $loaded, ?string $ofCache): array
    {
        $config = Internals::config();
        $settings = new Settings($config);
        $url = $settings->text('url');
        if ($url !== null) {
            return self::with($settings, [
                'url' => $url,
                'username' => $settings->text('username'),
                'password' => $settings->secret('password'),
                'sentinelUsername' => $settings->text('sentinel_username'),
                'sentinelPassword' => $settings->secret('sentinel_password'),
                'tls' => $settings->options('tls'),
            ]);
        }
        if (!$settings->flag('tenants', true)) {
            $loaded = $config = ['cache' => $loaded['cache'] ?? []] + $config;
        }
        $named = $settings->text('connection');
        $name = $named ?? $ofCache ?? Tenant::connectionOf(Tenant::limiterCache($config));
        if ($name === null) {
            return ['isHostOnlyByDefault' => true] + self::with($settings, ['url' => 'local://']);
        }
        $default = $named === null ? self::defaultBeside($name, $config, $loaded) : null;

        return $default === null
            ? self::connection($config, $name)
            : ['avoided' => $name] + self::with($settings, $default->storeArguments());
    }

    /**
     * @param array<array-key, mixed> $config All of it.
     * @return Server
     */
    public static function connection(#[SensitiveParameter] array $config, string $name): array
    {
        $connection = new RedisConnection((array) ($config['database']['redis'] ?? []), $name);

        return self::with(new Settings($config), $connection->storeArguments());
    }

    /** The store names its arguments, such as `$timeoutSeconds`, but the user has typed WEIR_TIMEOUT_SECONDS. */
    public static function namingVariables(ValueError $refusal): ValueError
    {
        $variable = /** @param array<string> $found */ static fn(array $found): string => 'WEIR_'
        . strtoupper(Str::snake($found[1]));
        $message = (string) preg_replace_callback('/\$(?!tls)([a-z]\w*)/', $variable, $refusal->getMessage());

        return Settings::current()->text('url') === null ? $refusal : new ValueError($message);
    }

    /**
     * @param array<string, mixed> $named The store's arguments that say where it is.
     * @return Server
     */
    private static function with(Settings $settings, #[SensitiveParameter] array $named): array
    {
        // In the constructor's order.
        $arguments = [
            'timeoutSeconds' => $settings->number('timeout_seconds', 0.25),
            'connectTimeoutSeconds' => $settings->number('connect_timeout_seconds', 1.0),
            'denialCacheSeconds' => $settings->number('denial_cache_seconds', 1.0),
            'username' => $named['username'] ?? null,
            'password' => $named['password'] ?? null,
            'sentinelUsername' => $named['sentinelUsername'] ?? null,
            'sentinelPassword' => $named['sentinelPassword'] ?? null,
            'tls' => $named['tls'] ?? [],
            'proxy' => $settings->flag('proxy'),
            'requiresDatabase' => $named['requiresDatabase'] ?? true,
            'listsDenials' => $settings->flag('list_denials', true),
        ];

        return [
            'url' => (string) $named['url'],
            'arguments' => $arguments,
            'avoided' => null,
            'isHostOnlyByDefault' => false,
        ];
    }

    /**
     * `cache:clear` empties the cache's database, so the `default` connection is better if it is the same server.
     *
     * @param array<array-key, mixed> $config
     * @param array<array-key, mixed> $loaded
     */
    private static function defaultBeside(
        string $ofCache,
        #[SensitiveParameter]
        array $config,
        #[SensitiveParameter]
        array $loaded,
    ): ?RedisConnection {
        $redis = (array) ($config['database']['redis'] ?? []);
        // A tenant's own connection may be all that sets it apart, while a tenant's own `default` must not do so.
        $isTenants =
            $ofCache !== Tenant::connectionOf(Tenant::limiterCache($loaded))
            || ($redis[$ofCache] ?? null) !== ($loaded['database']['redis'][$ofCache] ?? null);
        $redis['default'] = $loaded['database']['redis']['default'] ?? null;
        $isClearedToo = $ofCache === 'default' || Tenant::connectionOf(Tenant::cache($config, '')) === 'default';
        if ($isTenants || $isClearedToo || !isset($redis['default'])) {
            return null;
        }
        $default = new RedisConnection($redis, 'default');

        return $default->isOnServerOf(new RedisConnection($redis, $ofCache)) ? $default : null;
    }
}
