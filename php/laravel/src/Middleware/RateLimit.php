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
use Weir\Internal\Part;
use Weir\Internal\Parts;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Http\Refusal;
use Weir\Laravel\Http\StreamSlots;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Outcome;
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
     * @param string $throttle Which of Laravel's two it replaces.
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
        $unit->enter($request, $outcome);
        try {
            $outcome->announce($request);
            $response = $outcome->decision->allowed ? $next($request) : throw Refusal::of($outcome, $request);
            if ($response instanceof Response) {
                $outcome->judge($response);
                self::showTightest($response, $parts, $outer);
            }
        } catch (Throwable $failure) {
            $outcome->decision->release();
            $outcome->judge(null);

            throw $failure;
        } finally {
            $unit->leave();
        }
        if ($outcome->holdsSlots && $response instanceof StreamedResponse) {
            StreamSlots::releaseAfter($response, $outcome->decision);
        }

        return $response;
    }

    /** Frees the slots of a response that has been sent, before the route's later middleware do their slow work. */
    public function terminate(Request $request): void
    {
        UnitOfWork::current()->terminate($request);
    }

    /** @internal Whether `throttle` does. Early releases of Laravel 10 always do. */
    public static function hashesKeys(): bool
    {
        // @mago-expect analysis:redundant-null-coalesce
        return self::$shouldHashKeys ?? true;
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

    /**
     * An inner middleware's headers stay if it denied the request, or if its limit is tighter.
     *
     * @param list<Part> $parts
     * @param list<Part> $outer Those that the route's earlier middleware have charged.
     */
    private static function showTightest(Response $response, array $parts, array $outer): void
    {
        $inner = $response->headers->get('X-RateLimit-Remaining');
        if ($inner !== null && ($response->getStatusCode() === 429 || $response->headers->has('Retry-After'))) {
            return;
        }
        $headers = Parts::headers($parts, $outer, $inner === null ? null : (int) $inner);
        if ($headers !== [] && $inner !== null) {
            $response->headers->remove('X-RateLimit-Resource');
        }
        $response->headers->add($headers);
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
