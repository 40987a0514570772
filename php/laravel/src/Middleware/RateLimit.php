<?php

declare(strict_types=1);

namespace Weir\Laravel\Middleware;

use Closure;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use UnitEnum;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Http\Gate;
use Weir\Laravel\Limits\Admissions;
use Weir\Laravel\Limits\Arguments;

/** The `weir` middleware. Extending Laravel's gives it the same place in the priority list. */
class RateLimit extends ThrottleRequests
{
    /** Routes have few forms, but code that calls `handle` itself may make up any number. */
    private const MOST_KNOWN = 256;

    /** @var array<string, Arguments> */
    private array $known = [];

    /** @internal */
    public function __construct(
        protected readonly Gate $gate,
    ) {}

    /** `RateLimit::limiter('api', cost: 10)` is `weir:api,cost=10`. */
    public static function limiter(
        string|UnitEnum $name,
        ?int $cost = null,
        ?Algorithm $algorithm = null,
        bool $shadow = false,
    ): string {
        return self::spell([Arguments::nameOf($name)], $cost, $algorithm, $shadow);
    }

    /** `RateLimit::of(60, minutes: 1)` is `weir:60,1`. */
    public static function of(
        int|string $maxAttempts,
        float $minutes = 1,
        string $prefix = '',
        ?int $cost = null,
        ?Algorithm $algorithm = null,
        bool $shadow = false,
    ): string {
        return self::spell(
            [(string) $maxAttempts, (string) $minutes, ...($prefix === '' ? [] : [$prefix])],
            $cost,
            $algorithm,
            $shadow,
        );
    }

    /**
     * @param Request $request
     * @param string|int|float ...$arguments
     * @return mixed
     */
    public function handle(mixed $request, Closure $next, mixed ...$arguments): mixed
    {
        if (count($this->known) > self::MOST_KNOWN) {
            $this->known = [];
        }
        $known =
            $this->known[implode(',', $arguments)] ??= $this->read(array_map(strval(...), array_values($arguments)));

        return $this->gate->pass($request, $next, $known);
    }

    /** Laravel calls this once the response has been sent. */
    public function terminate(Request $request): void
    {
        Admissions::of($request)?->release();
    }

    /**
     * @internal
     * @param list<string> $arguments
     */
    protected function read(array $arguments): Arguments
    {
        return Arguments::withOptions($arguments);
    }

    /** @param list<string> $arguments */
    private static function spell(array $arguments, ?int $cost, ?Algorithm $algorithm, bool $shadow): string
    {
        if ($cost !== null) {
            $arguments[] = "cost={$cost}";
        }
        if ($algorithm !== null) {
            $arguments[] = "algorithm={$algorithm->value}";
        }
        if ($shadow) {
            $arguments[] = 'shadow=true';
        }

        return static::class . ':' . implode(',', $arguments);
    }
}
