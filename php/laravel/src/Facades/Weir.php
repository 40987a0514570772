<?php

declare(strict_types=1);

namespace Weir\Laravel\Facades;

use Illuminate\Support\Facades\Facade;
use Weir\Laravel\Limiters;

/**
 * @method static \Weir\Decision attempt(string|\UnitEnum $limiter, ?\Illuminate\Http\Request $request = null)
 * @method static \Weir\Decision peek(string|\UnitEnum $limiter, ?\Illuminate\Http\Request $request = null)
 * @method static bool reset(string|\UnitEnum $limiter, ?\Illuminate\Http\Request $request = null, ?string $only = null)
 *
 * @see Limiters
 */
final class Weir extends Facade
{
    protected static function getFacadeAccessor(): string
    {
        return Limiters::class;
    }
}
