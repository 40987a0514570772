<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Support\Arr;
use UnitEnum;
use Weir\Decision as WeirDecision;
use Weir\Laravel\Events\RecordedDecision;
use Weir\Laravel\Limit;
use Weir\Laravel\Limiters as WeirLimiters;
use Weir\Laravel\Limits\Client;
use Weir\Laravel\Limits\Definition;

/**
 * The facade: it allows everything, and changes nothing. Not final, as tests mock it.
 *
 * @internal
 */
class Limiters extends WeirLimiters
{
    public function __construct()
    {
        MissingExtension::warnOnce();
    }

    public function attempt(string|UnitEnum $limiter, mixed $request = null): WeirDecision
    {
        return $this->peek($limiter, $request);
    }

    /** With a part for each limit, as code that shows usage expects. */
    public function peek(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): WeirDecision
    {
        $parts = self::unused($limiter, $request, $only);

        // Here the two classes are one.
        // @mago-expect analysis:invalid-return-statement
        return $parts === [] ? Decision::unlimited() : new Decision($parts[0]->limit, $parts[0]->name, $parts);
    }

    public function usage(string|UnitEnum $limiter, mixed $subject = null): array
    {
        $usage = [];
        foreach (self::unused($limiter, $subject, only: null) as $part) {
            // @mago-expect analysis:invalid-argument
            $usage[] = self::usageOf($part, $part->name);
        }

        return $usage;
    }

    public function charge(string|UnitEnum $limiter, int $cost, mixed $request = null, ?string $only = null): void {}

    public function reset(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): bool
    {
        return true;
    }

    public function block(string|UnitEnum $limiter, float $seconds, mixed $request = null, ?string $only = null): bool
    {
        return true;
    }

    public function unblock(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): bool
    {
        return true;
    }

    public function settle(string $name, int $cost): void {}

    public function decision(?string $name = null): WeirDecision
    {
        return WeirDecision::unlimited();
    }

    public function nameOf(WeirDecision|RecordedDecision $decision): ?string
    {
        return $decision->name;
    }

    /** @return list<Decision> */
    private static function unused(string|UnitEnum $limiter, mixed $subject, ?string $only): array
    {
        $callback = Definition::callbackOf(Definition::nameOf($limiter)) ?? static fn(mixed $_): mixed => null;
        $given = $subject instanceof Authenticatable && Client::standsForRequest($subject, $callback)
            ? (new Client($subject))->send($callback)
            : $callback($subject ?? request());
        $parts = [];
        foreach (is_iterable($given) ? $given : Arr::wrap($given) as $limit) {
            $name = $limit instanceof Limit ? $limit->name : null;
            if ($limit instanceof LaravelLimit && !$limit instanceof Unlimited && ($only ?? $name) === $name) {
                $parts[] = new Decision((int) $limit->maxAttempts, $name);
            }
        }

        return $parts;
    }
}
