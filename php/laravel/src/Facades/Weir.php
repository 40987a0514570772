<?php

declare(strict_types=1);

namespace Weir\Laravel\Facades;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Support\Facades\Facade;
use Weir\Laravel\Limiters;
use Weir\Laravel\Testing\TestingAids;

/**
 * @method static \Weir\Decision attempt(string|\UnitEnum $limiter, mixed $request = null)
 * @method static \Weir\Decision peek(string|\UnitEnum $limiter, mixed $request = null, ?string $only = null)
 * @method static void charge(string|\UnitEnum $limiter, int $cost, mixed $request = null, ?string $only = null)
 * @method static bool reset(string|\UnitEnum $limiter, mixed $request = null, ?string $only = null)
 * @method static bool block(string|\UnitEnum $limiter, float $seconds, mixed $request = null, ?string $only = null)
 * @method static bool unblock(string|\UnitEnum $limiter, mixed $request = null, ?string $only = null)
 * @method static void settle(string $name, int $cost)
 * @method static \Weir\Decision|null decision(?string $name = null)
 * @method static string|null nameOf(\Weir\Decision|\Weir\Laravel\Events\RecordedDecision $decision)
 *
 * @see Limiters
 */
final class Weir extends Facade
{
    use TestingAids;

    /** @internal Where the container keeps the closure of `labelUsing`. */
    public const LABEL_ENDING = 'weir.label';

    /**
     * Adds what the callback returns to each denied client's label, as in "address 203.0.113.7 as ada@example.com".
     *
     * @param Closure(\Illuminate\Http\Request): mixed $callback Null or an empty string adds nothing.
     */
    public static function labelUsing(Closure $callback): void
    {
        Container::getInstance()->instance(self::LABEL_ENDING, $callback);
    }

    protected static function getFacadeAccessor(): string
    {
        return Limiters::class;
    }
}
