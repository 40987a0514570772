<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Container\Container;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Database\Eloquent\Model;
use Illuminate\Foundation\Application;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use ReflectionProperty;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\Cache\LaravelKeys;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Fallback\MissingExtension;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Support\Services;
use Weir\Laravel\Support\Settings;

/**
 * Finds the limits that middleware arguments stand for, by Laravel's rules.
 *
 * @internal
 */
final class Resolver
{
    private readonly ReflectionProperty $callbacks;

    public function __construct(
        private readonly CheckFactory $checks,
    ) {
        // Before a definition can fail for a class that it names.
        MissingExtension::refuseOutdated();
        // RateLimiter::limiter() would put a limit's size into equal keys, so that a new plan lost its count.
        $this->callbacks = new ReflectionProperty(RateLimiter::class, 'limiters');
    }

    /** For a limiter given as one string, which may be a name with a comma in it. */
    public function argumentsOf(string $limiter, Caller $caller = Caller::Code): Arguments
    {
        return (
            $this->callbackOf($limiter) !== null
                ? new Arguments([$limiter], caller: $caller)
                : Arguments::withOptions(explode(',', $limiter), $caller)
        );
    }

    /** @return list<Check>|Response */
    public function forRequest(Arguments $arguments, Request $request): array|Response
    {
        $callback = count($arguments->positional) === 1 ? $this->callbackOf($arguments->label) : null;
        if ($callback === null) {
            return $this->checks->make(self::numeric($arguments, $request), $arguments);
        }
        $limits = $callback($request);

        return $limits instanceof Response
            ? $limits
            : $this->checks->make(self::named($arguments, $limits, $request->ip()), $arguments);
    }

    /**
     * For a request, a job, or whatever else a named limiter takes. A response that the limiter returns is thrown.
     *
     * @return list<Check>
     */
    public function forSubject(Arguments $arguments, mixed $subject): array
    {
        if ($subject instanceof Request) {
            $checks = $this->forRequest($arguments, $subject);

            return $checks instanceof Response ? throw new HttpResponseException($checks) : $checks;
        }
        $callback = $this->callbackOf($arguments->label) ?? throw self::unknown($arguments->label);

        // Text is not compared with this address: a subject must have the same key wherever it is named.
        $byIp = $arguments->caller === Caller::Code ? Container::getInstance()->make(Request::class)->ip() : null;

        return $this->checks->make(self::named($arguments, $callback($subject), null, $byIp), $arguments);
    }

    public function callbackOf(string $name): ?Closure
    {
        /** @var array<string, Closure> $callbacks */
        $callbacks = $this->callbacks->getValue(Services::rateLimiter());

        return $callbacks[$name] ?? null;
    }

    /** The replaced RateLimiter, if this caller uses its counts. */
    private static function shared(Arguments $arguments): ?ReplacedRateLimiter
    {
        $limiter = $arguments->caller === Caller::Middleware ? null : Services::rateLimiter();

        return $limiter instanceof ReplacedRateLimiter ? $limiter : null;
    }

    private static function named(
        Arguments $arguments,
        mixed $given,
        ?string $address,
        ?string $byIp = null,
    ): Definition {
        $limits = match (true) {
            is_iterable($given) => iterator_to_array($given, false),
            $given === null => [],
            default => [$given],
        };
        $shared = self::shared($arguments);
        $laravelKeys = $shared === null
            ? []
            : array_map($shared->digest(...), LaravelKeys::named($arguments->label, $limits, is_array($given)));

        return new Definition(rawurlencode($arguments->label), $limits, $address, $laravelKeys, '', $byIp);
    }

    private static function numeric(Arguments $arguments, Request $request): Definition
    {
        [$size, $minutes, $prefix] = $arguments->positional + ['60', '1', ''];
        /** @var Authenticatable|null $user */
        $user = $arguments->knowsUser ? $request->user() : null;
        $attempts = self::attempts($size, $user, count($arguments->positional) === 1);
        if (!is_numeric($minutes)) {
            throw Settings::refusal("the minutes in [{$arguments->label}]", 'a number', $minutes);
        }
        /** @var Route|null $route */
        $route = $request->route();
        [$domain, $address] = $user === null ? [(string) $route?->getDomain(), $request->ip()] : ['', null];
        $client = $user === null
            ? "guest|{$domain}|" . ClientAddress::key($address)
            : 'user|' . (string) $user->getAuthIdentifier();
        $limit = WeirLimit::perSecond($attempts, 60 * (float) $minutes)->by(rawurlencode($prefix) . "|{$client}");
        $laravelKey = self::shared($arguments)?->digest(LaravelKeys::numeric($prefix, $user, $domain, $address));

        return new Definition(
            // The comma keeps these apart from named limiters, in whose names it is encoded.
            rawurlencode(trim($size)) . ',',
            [$limit],
            null,
            $laravelKey === null ? [] : [$laravelKey],
            // The window is the route's, so only a size from a user's attribute can vary.
            pin: preg_match('/^[\d|]+$/', $size) === 1 ? null : ':' . (float) $minutes,
        );
    }

    /** Reads `60`, `10|60` (guests, then users) or the name of a user's attribute. */
    private static function attempts(string $size, ?object $user, bool $isSoleArgument): int
    {
        $choices = explode('|', $size, 2);
        $chosen = $user === null ? $choices[0] : $choices[1] ?? $choices[0];
        // @mago-expect analysis:string-member-selector
        $attempts = is_numeric($chosen) ? $chosen : $user->{$chosen} ?? null;
        if (is_numeric($attempts)) {
            return (int) min(max((float) $attempts, 0), Rule::LARGEST_LIMIT);
        }

        // Laravel 10 takes an empty attribute for 0, where later versions throw.
        $isAttribute =
            !$isSoleArgument
            || count($choices) > 1
            || $user instanceof Model && array_key_exists($chosen, $user->getAttributes());

        return !$isAttribute || version_compare(Application::VERSION, '11', '>=') ? throw self::unknown($chosen) : 0;
    }

    private static function unknown(string $name): ConfigurationException
    {
        return new ConfigurationException("Rate limiter [{$name}] is not defined. Define it with RateLimiter::for().");
    }
}
