<?php

declare(strict_types=1);

namespace Weir\Laravel\Cache;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Routing\Middleware\ThrottleRequests;
use ReflectionClass;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Limits\Keys;

/**
 * The keys under which Laravel's `throttle` counts. Applications rebuild them to call the RateLimiter.
 *
 * @internal
 */
final class LaravelKeys
{
    /**
     * @param list<mixed> $limits
     * @param bool $wasArray Laravel tells equal keys apart, from 11 on, but not in a collection.
     * @return array<int, string> For each of Laravel's own Limits.
     */
    public static function named(string $limiter, array $limits, bool $wasArray): array
    {
        $given = array_map(static fn(mixed $limit): ?string => $limit instanceof Limit
            && !($limit instanceof WeirLimit && $limit->isShadow)
                ? Keys::text($limit->key)
                : null, $limits);
        $given = array_filter($given, is_string(...));
        [$uses, $keys] = [array_count_values($given), []];
        foreach ($given as $index => $key) {
            /** @var Limit $limit */
            $limit = $limits[$index];
            if (!$limit instanceof WeirLimit) {
                $key = $wasArray && $uses[$key] > 1 && method_exists($limit, 'fallbackKey')
                    ? $limit->fallbackKey()
                    : $key;
                $keys[$index] = self::areHashed() ? md5($limiter . $key) : "{$limiter}:{$key}";
            }
        }

        return $keys;
    }

    public static function numeric(string $prefix, ?Authenticatable $user, string $domain, ?string $address): string
    {
        $client = $user === null ? "{$domain}|{$address}" : (string) $user->getAuthIdentifier();

        return $prefix . (self::areHashed() ? sha1($client) : $client);
    }

    private static function areHashed(): bool
    {
        return (new ReflectionClass(ThrottleRequests::class))->getStaticPropertyValue('shouldHashKeys', true) === true;
    }
}
