<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Database\Eloquent\Model;
use Illuminate\Foundation\Application;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Illuminate\Support\Arr;
use ReflectionProperty;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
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
        private readonly RateLimiter $limiters,
        private readonly CheckFactory $checks,
    ) {
        // RateLimiter::limiter() would put a limit's size into equal keys, so that a new plan lost its count.
        $this->callbacks = new ReflectionProperty(RateLimiter::class, 'limiters');
    }

    /** For a limiter given as one string, which may be a name with a comma in it. */
    public function argumentsOf(string $limiter): Arguments
    {
        $isName = $this->callbackOf($limiter) !== null;

        return $isName ? new Arguments([$limiter]) : Arguments::withOptions(explode(',', $limiter));
    }

    /** @return list<Check>|Response */
    public function forRequest(Arguments $arguments, Request $request): array|Response
    {
        $callback = count($arguments->positional) === 1 ? $this->callbackOf($arguments->label) : null;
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
        $callback = $this->callbackOf($arguments->label) ?? throw self::unknown($arguments->label);

        return $this->named($arguments, $callback($job), null);
    }

    private function callbackOf(string $name): ?Closure
    {
        /** @var array<string, Closure> $callbacks */
        $callbacks = $this->callbacks->getValue($this->limiters);

        return $callbacks[$name] ?? null;
    }

    /** @return list<Check> */
    private function named(Arguments $arguments, mixed $limits, ?string $address): array
    {
        $limits = is_iterable($limits) ? $limits : Arr::wrap($limits);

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
        /** @var Route|null $route */
        $route = $request->route();
        $client = $user === null
            ? ['guest', (string) $route?->getDomain(), ClientAddress::key($request->ip())]
            : ['user', (string) $user->getAuthIdentifier()];
        $limit = WeirLimit::perSecond($attempts, 60 * (float) $minutes)->by(implode('|', [
            rawurlencode($prefix),
            ...$client,
        ]));

        // The comma keeps these apart from named limiters, in whose names it is encoded.
        return $this->checks->make(rawurlencode(trim($size)) . ',', [$limit], $arguments, null);
    }

    /** Reads `60`, `10|60` (guests, then users) or the name of a user's attribute. */
    private static function attempts(string $size, ?object $user, bool $isSoleArgument): int
    {
        $choices = explode('|', $size, 2);
        $chosen = $user === null ? $choices[0] : $choices[1] ?? $choices[0];
        // @mago-expect analysis:string-member-selector
        $attempts = is_numeric($chosen) ? $chosen : $user->{$chosen} ?? null;
        if (is_numeric($attempts)) {
            return (int) min(max((float) $attempts, 0), CheckFactory::LARGEST_LIMIT);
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
