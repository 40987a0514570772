<?php

declare(strict_types=1);

namespace Weir\Symfony;

use SensitiveParameter;
use Symfony\Component\DependencyInjection\Container;
use ValueError;
use Weir\Store;

/**
 * Reads a Redis DSN as Symfony's cache does. No message quotes it, since any part of a mistyped one may be a password.
 *
 * @internal
 */
final class Dsn
{
    private const START = '#^(?:redis|valkey)(s?):(//)?(?:(?:([^:@]*+):)?([^@]*+)@)?#i';
    /** Symfony hands these to Predis or Relay, which then connect in their own ways. */
    private const REFUSED = [
        'parameters',
        'replication',
        'service',
        'connections',
        'aggregate',
        'cluster_relay_context',
    ];

    /** @param array<string, mixed> $settings The bundle's settings for the store. They outrank the DSN. */
    public static function store(#[SensitiveParameter] string $url, #[SensitiveParameter] array $settings): Store
    {
        $arguments = self::arguments(trim($url));
        foreach ($settings as $option => $given) {
            $value = match (true) {
                in_array($option, WeirBundle::TIMES, strict: true) => Setting::seconds("weir.{$option}", $given),
                in_array($option, WeirBundle::SWITCHES, strict: true) => Setting::flag("weir.{$option}", $given),
                $option === 'prefix' && $given === null => throw new ValueError(
                    'weir.prefix comes from a variable that is not set.',
                ),
                default => is_int($given) ? (string) $given : $given,
            };
            $name = $option === 'list_denials' ? 'listsDenials' : lcfirst(Container::camelize($option));
            if ($value !== null) {
                $arguments[$name] = $value === '' || $value === [] ? $arguments[$name] ?? $value : $value;
            }
        }

        return new Store(...$arguments);
    }

    /** @return array<string, mixed> */
    private static function arguments(#[SensitiveParameter] string $dsn): array
    {
        $start = $query = [];
        if (preg_match(self::START, $dsn, $start) !== 1) {
            return ['url' => $dsn];
        }
        [$scheme, $user, $password] = [strtolower("redis{$start[1]}"), $start[3] ?? '', $start[4] ?? ''];
        $parts = parse_url('file:' . ($start[2] ?? '') . substr($dsn, strlen($start[0])));
        if ($parts === false) {
            throw new ValueError('weir.url is not a Redis DSN. Percent-encode its password.');
        }
        parse_str($parts['query'] ?? '', $query);
        foreach (array_intersect(self::REFUSED, array_keys($query)) as $option) {
            throw self::refusal($option, 'is not one that Weir has. Give a URL without it');
        }
        if (isset($query['ssl']) && $scheme !== 'rediss') {
            throw self::refusal('ssl', 'needs the scheme rediss');
        }
        $service = $query['sentinel'] ?? $query['redis_sentinel'] ?? $query['sentinel_master'] ?? null;
        $service = is_array($service) ? throw self::refusal('sentinel', 'must be a name') : $service;
        $inUrl = $password === '' ? null : [rawurldecode($user), rawurldecode($password)];
        $auth = $query['auth'] ?? null;
        // With sentinels, `auth` is their login, and the primary's only if the DSN has no other.
        [$username, $password] = self::login($service === null ? $auth ?? $inUrl : $inUrl ?? $auth);
        [$sentinelUsername, $sentinelPassword] = self::login($service === null ? null : $auth);

        return [
            'url' => self::url($scheme, $parts, $query, $service),
            'username' => $username,
            'password' => $password,
            'sentinelUsername' => $sentinelUsername,
            'sentinelPassword' => $sentinelPassword,
            'tls' => (array) ($query['ssl'] ?? []),
        ];
    }

    /**
     * @param array{host?: string, port?: int, path?: string, ...} $parts
     * @param array<array-key, mixed> $query
     */
    private static function url(
        string $scheme,
        #[SensitiveParameter]
        array $parts,
        #[SensitiveParameter]
        array $query,
        ?string $service,
    ): string {
        $path = [];
        preg_match('#^(.*?)(?:/(\d*))?$#s', $parts['path'] ?? '', $path);
        [$socket, $inPath] = [$path[1], $path[2] ?? ''];
        $database = (string) ($query['dbindex'] ?? ($inPath === '' ? '0' : $inPath));
        if (
            preg_match('/^\d+$/', $database) !== 1
            || $inPath !== '' && $inPath !== $database
            || isset($parts['host']) && $socket !== ''
        ) {
            throw self::refusal('dbindex', 'must be a number, and the same as in the path');
        }
        $hosts = isset($parts['host']) ? [$parts['host'] . ':' . ($parts['port'] ?? 6379)] : array_filter([$socket]);
        foreach ((array) ($query['host'] ?? []) as $host => $own) {
            $hosts[] = $own === ''
                ? rtrim((string) $host, ':')
                : throw self::refusal('host', 'must be host[name:port], with no value');
        }
        $isCluster = filter_var($query['cluster'] ?? $query['redis_cluster'] ?? false, FILTER_VALIDATE_BOOL);
        $list = implode(',', $hosts);

        return match (true) {
            $hosts === [] => throw new ValueError('weir.url names no host.'),
            $isCluster && $service !== null => throw self::refusal('cluster', 'cannot go with sentinels'),
            $isCluster => "{$scheme}+cluster://{$list}",
            $service !== null => "{$scheme}+sentinel://{$list}/" . rawurlencode($service) . "/{$database}",
            count($hosts) > 1 => throw self::refusal(
                'host',
                'shards in the client, which Weir does not. Name one server, a Cluster or sentinels',
            ),
            str_starts_with($list, '/') => 'unix://' . str_replace('%2F', '/', rawurlencode($list)) . "?db={$database}",
            default => "{$scheme}://{$list}/{$database}",
        };
    }

    /** @return array{?string, ?string} */
    private static function login(#[SensitiveParameter] mixed $auth): array
    {
        $login = is_array($auth) ? $auth : ['', $auth ?? ''];
        [$user, $password] = [$login[0] ?? null, $login[1] ?? null];
        if (count($login) !== 2 || !is_string($user) || !is_string($password)) {
            throw self::refusal('auth', 'must be a password, or a list of a user and a password');
        }

        return [$user === '' || $user === 'default' ? null : $user, $password === '' ? null : $password];
    }

    private static function refusal(string $option, string $problem): ValueError
    {
        return new ValueError("The option \"{$option}\" in weir.url {$problem}.");
    }
}
