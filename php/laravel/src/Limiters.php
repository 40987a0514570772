<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Container\Container;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Request;
use Symfony\Component\HttpFoundation\Response;
use UnitEnum;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Limits\Check;
use Weir\Laravel\Limits\CheckFactory;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Resolver;
use Weir\OnFailure;
use Weir\Store;
use Weir\StoreException;

/**
 * Runs a limiter from application code. `$limiter` is what would follow `weir:` on a route, and `$request` is
 * the current one unless given. If the limiter returns a response, that is thrown, as it would be sent on a route.
 */
final class Limiters
{
    /** @internal */
    public function __construct(
        private readonly Resolver $resolver,
    ) {}

    public function attempt(string|UnitEnum $limiter, ?Request $request = null): Decision
    {
        [$arguments, $request, $checks] = $this->resolve($limiter, $request);
        if ($checks === []) {
            return self::exempt();
        }
        $outcome = Outcome::attempt($checks);
        $outcome->announce($arguments->label, $request);

        return $outcome->decision;
    }

    /** What `attempt` would say. It charges nothing. */
    public function peek(string|UnitEnum $limiter, ?Request $request = null): Decision
    {
        [, , $checks] = $this->resolve($limiter, $request);

        return $checks === [] ? self::exempt() : Outcome::peek($checks)->decision;
    }

    /**
     * @param string|null $only Resets just the limit that has this `named()`.
     * @return bool False if the store is away. Only a limit whose policy is to throw makes that an exception.
     */
    public function reset(string|UnitEnum $limiter, ?Request $request = null, ?string $only = null): bool
    {
        [, , $checks] = $this->resolve($limiter, $request);
        foreach (Check::named($checks, $only) as $check) {
            try {
                $check->limiter->reset($check->key);
            } catch (StoreException $failure) {
                return $check->onFailure === OnFailure::Throw ? throw $failure : false;
            }
        }

        return true;
    }

    /** @return array{Arguments, Request, list<Check>} */
    private function resolve(string|UnitEnum $limiter, ?Request $request): array
    {
        $request ??= Container::getInstance()->make(Request::class);
        $arguments = $this->resolver->argumentsOf(Arguments::nameOf($limiter));
        $checks = $this->resolver->forRequest($arguments, $request);
        if ($checks instanceof Response) {
            throw new HttpResponseException($checks);
        }

        return [$arguments, $request, $checks];
    }

    private static function exempt(): Decision
    {
        return (new FixedWindowLimiter(new Store('memory://'), CheckFactory::LARGEST_LIMIT, 1))->peek('');
    }
}
