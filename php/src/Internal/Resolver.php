<?php

declare(strict_types=1);

namespace Weir\Laravel\Internal;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Request;
use Illuminate\Routing\Exceptions\MissingRateLimiterException;
use Illuminate\Routing\Route;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;

/**
 * Finds the limits that middleware arguments stand for, by Laravel's rules.
 *
 * @internal
 */
final class Resolver
{
    /** @var Closure(string): ?Closure */
    private readonly Closure $callbackOf;

    public function __construct(
        RateLimiter $limiters,
        private readonly CheckFactory $checks,
    ) {
        // RateLimiter::limiter() would put a limit's size into equal keys, so that a new plan lost its count.
        $read = static fn(string $name): ?Closure => $limiters->limiters[$name] ?? null;
        $this->callbackOf = Closure::bind($read, null, RateLimiter::class);
    }

    /** For a limiter given as one string, which may be a name with a comma in it. */
    public function argumentsOf(string $limiter): Arguments
    {
        $isName = ($this->callbackOf)($limiter) !== null;

        return $isName ? new Arguments([$limiter]) : Arguments::withOptions(explode(',', $limiter));
    }

    /** @return list<Check>|Response */
    public function forRequest(Arguments $arguments, Request $request): array|Response
    {
        $callback = count($arguments->positional) === 1 ? ($this->callbackOf)($arguments->label) : null;
        if ($callback === null) {
            return $this->numeric($arguments, $request);
        }
        $limits = $callback($request);

        return $limits instanceof Response ? $limits : $this->named($arguments, $limits, $request->ip());
    }

    /** @return list<Check> */
    public function forJob(string $limiter, object $job): array
    {
        $arguments = $this->argumentsOf($limiter);
        $callback = ($this->callbackOf)($arguments->label) ?? throw self::unknown($arguments->label);

        return $this->named($arguments, $callback($job), null);
    }

    /** @return list<Check> */
    private function named(Arguments $arguments, mixed $limits, ?string $address): array
    {
        $limits = is_iterable($limits) ? $limits : ($limits === null ? [] : [$limits]);

        return $this->checks->make(rawurlencode($arguments->label), $limits, $arguments, $address);
    }

    /** @return list<Check> */
    private function numeric(Arguments $arguments, Request $request): array
    {
        [$size, $minutes, $prefix] = $arguments->positional + ['60', '1', ''];
        /** @var Authenticatable|null $user */
        $user = $arguments->knowsUser ? $request->user() : null;
        $attempts = self::attempts($size, $user, count($arguments->positional) === 1);
        if (!is_numeric($minutes)) {
            throw Settings::refusal("the minutes in [{$arguments->label}]", 'a number', $minutes);
        }
        $route = $request->route();
        $client = $user !== null
            ? 'user|' . (string) $user->getAuthIdentifier()
            : 'guest|' . ($route instanceof Route ? $route->getDomain() ?? '' : '') . '|' . ClientAddress::key($request->ip());
        $limit = WeirLimit::perSecond($attempts, 60 * (float) $minutes)->by($client);

        // The comma keeps these apart from named limiters, in whose names it is encoded.
        return $this->checks->make(rawurlencode(trim($size)) . ',' . rawurlencode($prefix), [$limit], $arguments, null);
    }

    /** Reads `60`, `10|60` (guests, then users) or the name of a user's attribute. */
    private static function attempts(string $size, ?object $user, bool $mayBeLimiterName): int
    {
        $choices = explode('|', $size, 2);
        $chosen = $user === null ? $choices[0] : $choices[1] ?? $choices[0];
        // @mago-expect analysis:string-member-selector
        $attempts = is_numeric($chosen) ? $chosen : $user->{$chosen} ?? null;
        if (is_numeric($attempts)) {
            return (int) min(max((float) $attempts, 0), CheckFactory::LARGEST_LIMIT);
        }

        // Laravel 10 takes a missing attribute for 0, where later versions throw.
        return $mayBeLimiterName || class_exists(MissingRateLimiterException::class) ? throw self::unknown($chosen) : 0;
    }

    private static function unknown(string $name): ConfigurationException
    {
        return new ConfigurationException("Rate limiter [{$name}] is not defined. Define it with RateLimiter::for().");
    }
}
