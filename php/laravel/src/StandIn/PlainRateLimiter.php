<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Support\Arr;
use SensitiveParameter;
use Symfony\Component\HttpFoundation\Response;
use UnitEnum;
use Weir\Laravel\Cache\GuardedRateLimiter;
use Weir\Laravel\Limit;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Store\Stores;

/**
 * Laravel's own limiter, which shows Laravel's middleware only the limits that it can keep. Not final, as
 * tests mock the facade.
 *
 * @internal
 */
class PlainRateLimiter extends GuardedRateLimiter
{
    /** @param string|UnitEnum $name */
    public function limiter(mixed $name): ?Closure
    {
        /** @var Closure|null $callback */
        $callback = $this->limiters[Definition::nameOf($name)] ?? null;
        if ($callback === null) {
            return null;
        }
        // Laravel's own treatment of equal keys applies to what is left.
        $inner = (new RateLimiter($this->cache))->for('', static fn(mixed ...$subject): mixed => self::plain($callback(
            ...$subject,
        )));

        return $inner->limiter('');
    }

    public function tooManyAttempts(#[SensitiveParameter] mixed $key, mixed $maxAttempts): bool
    {
        // @mago-expect analysis:mixed-argument
        return !app(Stores::class)->limitsAreOff && parent::tooManyAttempts((string) $key, $maxAttempts);
    }

    private static function plain(mixed $given): mixed
    {
        if ($given instanceof Response) {
            return $given;
        }
        $limits = [];
        foreach (is_iterable($given) ? $given : Arr::wrap($given) as $limit) {
            if (!$limit instanceof Limit) {
                $limits[] = $limit;
            } elseif (array_filter(Arr::only($limit->options, ['isShadow', 'period', 'holdSeconds'])) === []) {
                // Weir's limits may have equal keys and still count apart, which Laravel 10's cannot.
                $key = implode('|', [$limit->name, Definition::secondsOf($limit), Keys::text($limit->key)]);
                $limits[] = (clone $limit)->by($key);
            }
        }
        $limits = array_filter($limits, static fn(mixed $limit): bool => !$limit instanceof Unlimited);

        return $limits === [] ? LaravelLimit::none() : array_values($limits);
    }
}
