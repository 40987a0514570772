<?php

declare(strict_types=1);

namespace Weir\Laravel\Facades;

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
 * @method static string|null nameOf(\Weir\Decision $decision)
 *
 * @see Limiters
 */
final class Weir extends Facade
{
    use TestingAids;

    protected static function getFacadeAccessor(): string
    {
        return Limiters::class;
    }
}
