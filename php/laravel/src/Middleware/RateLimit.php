<?php

declare(strict_types=1);

namespace Weir\Laravel\Middleware;

use Closure;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Throwable;
use UnitEnum;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Http\Headers;
use Weir\Laravel\Http\Refusal;
use Weir\Laravel\Http\StreamSlots;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\StandIn\Throttle;

/** The `weir` middleware. Extending Laravel's gives it the same place in the priority list. */
class RateLimit extends ThrottleRequests
{
    private string $caller = Definition::WEIR;

    /** @internal It needs none of what Laravel's is given. */
    public function __construct() {}

    /**
     * @internal
     * @param string $throttle Which of Laravel's two it replaces, as Definition names them.
     */
    public static function replacing(string $throttle): self
    {
        $middleware = new self();
        $middleware->caller = $throttle;

        return $middleware;
    }

    /** `RateLimit::limiter('api', cost: 10)` is `weir:api,cost=10`. */
    public static function limiter(
        string|UnitEnum $name,
        ?int $cost = null,
        ?Algorithm $algorithm = null,
        bool $shadow = false,
    ): string {
        return self::spell([Definition::nameOf($name)], $cost, $algorithm, $shadow);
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
        $definition = $this->read(array_map(strval(...), array_values($arguments)));
        if (!extension_loaded('weir') && StandInServiceProvider::applies()) {
            return app(Throttle::class)->pass($request, $next, $definition);
        }
        $parts = $definition->forRequest($request);

        return $parts instanceof Response ? $parts : self::run($request, $next, $definition, $parts);
    }

    /**
     * @internal
     * @param list<Part> $parts
     */
    public static function run(Request $request, Closure $next, Definition $definition, array $parts): mixed
    {
        $unit = UnitOfWork::current();
        if ($parts !== [] && $unit->hasMissed($request)) {
            return $unit->handle($request, static fn(): mixed => self::run($request, $next, $definition, $parts));
        }
        $outer = $unit->enclosing($request);
        $parts = $outer === [] ? $parts : Parts::withoutRepeats($parts, $outer);
        if ($parts === []) {
            return $next($request);
        }
        $outcome = Outcome::attempt($definition, $parts);
        $unit->add($outcome, isOwn: true);
        $unit->enter($request, $parts);
        try {
            $outcome->announce($request);
            $response = $outcome->decision->allowed
                ? $next($request)
                : throw Refusal::of($outcome->afterListeners(), $request);
            if ($response instanceof Response) {
                Headers::put($response, $outcome, $outcome->judge($response), $outer);
            }
        } catch (Throwable $failure) {
            $outcome->decision->release();
            $outcome->judge(null);

            throw $failure;
        } finally {
            $unit->leave();
        }
        if ($response instanceof StreamedResponse && $outcome->holdsSlots()) {
            StreamSlots::releaseAfter($response, $outcome->decision);
        }

        return $response;
    }

    /** Laravel calls this once the response has been sent. */
    public function terminate(Request $request): void
    {
        UnitOfWork::current()->terminate($request);
    }

    /**
     * @internal
     * @param list<string> $arguments
     */
    protected function read(array $arguments): Definition
    {
        // To `throttle`, an argument such as `a=b` is a prefix, and no option.
        return $this->caller === Definition::WEIR
            ? Definition::parse($arguments)
            : new Definition($arguments, $this->caller);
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
