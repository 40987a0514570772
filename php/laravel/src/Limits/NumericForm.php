<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Database\Eloquent\Model;
use Illuminate\Foundation\Application;
use Illuminate\Http\Request;
use Illuminate\Routing\Exceptions\MissingRateLimiterException;
use Illuminate\Routing\Route;
use Weir\Internal\Part;
use Weir\Laravel\Limit;
use Weir\Laravel\Support\Settings;

/**
 * Reads `60,1`, `10|60,1,uploads` and `plan_limit,1` by Laravel's rules.
 *
 * @internal
 */
final class NumericForm
{
    /** @return list<Part> */
    public static function parts(Definition $definition, Request $request): array
    {
        [$size, $minutes, $prefix] = $definition->positional + ['60', '1', ''];
        /** @var Authenticatable|null $user */
        $user = $definition->knowsUser ? $request->user() : null;
        $attempts = self::attempts($size, $user, $definition);
        if (!is_numeric($minutes)) {
            throw Settings::refusal("the minutes in [{$definition->label}]", 'a number', $minutes);
        }
        /** @var Route|null $route */
        $route = $request->route();
        $domain = (string) $route?->getDomain();
        $address = $user === null ? $request->ip() : null;
        $client = $user === null
            ? "guest|{$domain}|" . Keys::network($address)
            : 'user|' . (string) $user->getAuthIdentifier();
        $limit = Limit::perSecond($attempts, 60 * (float) $minutes)->by(rawurlencode($prefix) . "|{$client}");
        $limit->options['hasConstantWindow'] = true;

        return $definition->parts($limit, null, $address, [
            // The comma keeps these apart from named limiters, in whose names it is encoded.
            'scope' => rawurlencode(trim($size)) . ',',
            // Only a size from a user's attribute can vary.
            'holdSuffix' => preg_match('/^[\d|]+$/', $size) === 1 ? null : ':' . (float) $minutes,
        ]);
    }

    /** Reads `60`, `10|60` (guests, then users) or the name of a user's attribute. */
    private static function attempts(string $size, ?object $user, Definition $definition): int
    {
        $choices = explode('|', $size, 2);
        $chosen = $user === null ? $choices[0] : $choices[1] ?? $choices[0];
        // @mago-expect analysis:string-member-selector
        $attempts = is_numeric($chosen) ? $chosen : $user->{$chosen} ?? null;
        if (is_numeric($attempts)) {
            return (int) min(max((float) $attempts, 0), PHP_INT_MAX >> 1);
        }

        if (!$definition->isThrottle && Definition::callbackOf($chosen) !== null) {
            throw Settings::refusal(
                "what follows the limiter [{$chosen}]",
                'options such as cost=2',
                $definition->label,
            );
        }
        if ($definition->isThrottle && class_exists(MissingRateLimiterException::class)) {
            throw $user === null
                ? MissingRateLimiterException::forLimiter($chosen)
                : MissingRateLimiterException::forLimiterAndUser($chosen, $user::class);
        }
        // Laravel 10 takes an empty attribute for 0, where later versions throw.
        $isAttribute =
            count($definition->positional) !== 1
            || count($choices) > 1
            || $user instanceof Model && array_key_exists($chosen, $user->getAttributes());

        return $isAttribute && !str_contains($chosen, ':') && version_compare(Application::VERSION, '11', '<')
            ? 0
            : throw Definition::unknown($chosen);
    }
}
