<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Http\Request;
use UnitEnum;
use ValueError;
use Weir\Decision;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Limits\Admissions;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Limits\Check;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Resolver;
use Weir\Laravel\Limits\Scope;
use Weir\Laravel\Limits\StateNames;
use Weir\Laravel\Store\CurrentStore;
use Weir\Laravel\Testing\TestControls;
use Weir\OnFailure;
use Weir\StoreException;

/**
 * Runs a limiter from application code. `$limiter` is what would follow `weir:` on a route. `$request` is the current
 * one unless given, and may be whatever else the limiter takes, such as a job or a user. `$only` picks the limits that
 * have this `named()`. If the limiter returns a response, that is thrown, as it would be sent on a route.
 *
 * Not final, as tests mock the facade.
 */
class Limiters
{
    /** @internal */
    public function __construct(
        private readonly Resolver $resolver,
        private readonly CurrentStore $stores,
        private readonly TestControls $tests,
    ) {}

    public function attempt(string|UnitEnum $limiter, mixed $request = null): Decision
    {
        $request ??= self::request();
        $arguments = $this->arguments($limiter);
        $checks = $this->checks($arguments, $request);
        $admissions = Scope::current();
        if ($checks === []) {
            $admissions->forget($arguments);

            return Decision::unlimited();
        }
        $outcome = Outcome::attempt($checks);
        $admissions->add($arguments, $outcome, $request instanceof Request && Admissions::of($request) === $admissions);
        $outcome->announce($arguments->label, $request instanceof Request ? $request : null);

        return $outcome->decision;
    }

    /** What `attempt` would say. It charges nothing. */
    public function peek(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): Decision
    {
        $checks = $this->tests->forPeeking(fn(): mixed => $this->checks($this->arguments($limiter), $request));
        $checks = Check::named($checks, $only);

        return $checks === [] ? Decision::unlimited() : Outcome::peek($checks)->decision;
    }

    /** Records use, whether or not there is room for it. Concurrent limits are left out. */
    public function charge(string|UnitEnum $limiter, int $cost, mixed $request = null, ?string $only = null): void
    {
        self::requireCost($cost);
        $arguments = $this->arguments($limiter);
        $degraded = null;
        foreach (Check::named($this->checks($arguments, $request), $only) as $check) {
            foreach ($check->charge($cost) as $decision) {
                $degraded = $decision->degraded ? $decision : $degraded;
            }
        }
        if ($degraded !== null) {
            Outcome::dispatch(
                new RateLimitDegraded($arguments->label, $request instanceof Request ? $request : null, $degraded),
            );
        }
    }

    /**
     * Forgets the use and any lock-out. If the limiter has run for this request, it is what that charged, even if the
     * client has signed in since.
     *
     * @return bool False if the store is away. Only a limit whose policy is to throw makes that an exception.
     */
    public function reset(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): bool
    {
        $request ??= self::request();
        $arguments = $this->arguments($limiter);
        $charged = $request instanceof Request ? Admissions::of($request)?->checksOf($arguments->label) ?? [] : [];
        $checks = $charged === [] ? $this->checks($arguments, $request) : $charged;

        return $this->change($checks, $only, static fn(Check $check): mixed => $check->reset());
    }

    /**
     * Denies everything for this long, as when a vendor has answered with a Retry-After.
     *
     * @return bool As for `reset`.
     */
    public function block(string|UnitEnum $limiter, float $seconds, mixed $request = null, ?string $only = null): bool
    {
        $checks = $this->checks($this->arguments($limiter), $request);

        return $this->change($checks, $only, static fn(Check $check): mixed => $check->block($seconds));
    }

    /**
     * Lifts a lock-out, and keeps the use.
     *
     * @return bool As for `reset`.
     */
    public function unblock(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): bool
    {
        $checks = $this->checks($this->arguments($limiter), $request);

        return $this->change($checks, $only, static fn(Check $check): mixed => $check->unblock());
    }

    /** Replaces what this request or job was charged by its true cost, once, in each limit that has this `named()`. */
    public function settle(string $name, int $cost): void
    {
        self::requireCost($cost);
        if (!Scope::current()->settle($name, $cost) && !$this->tests->limitsAreOff) {
            throw new ConfigurationException("No limit of this request or job is named [{$name}].");
        }
    }

    /** This request's or job's latest decision, or its part for the limit with this `named()`. Null if there is none. */
    public function decision(?string $name = null): ?Decision
    {
        return Scope::current()->decision($name);
    }

    /** The `named()` of the limit that a decision, or one of its parts, describes. */
    public function nameOf(Decision $decision): ?string
    {
        return StateNames::givenIn($decision->name ?? '');
    }

    private static function request(): Request
    {
        return Container::getInstance()->make(Request::class);
    }

    private static function requireCost(int $cost): void
    {
        if ($cost < 0) {
            throw new ValueError("\$cost must be 0 or more, not {$cost}");
        }
    }

    private function arguments(string|UnitEnum $limiter): Arguments
    {
        return $this->resolver->argumentsOf(Arguments::nameOf($limiter));
    }

    /** @return list<Check> */
    private function checks(Arguments $arguments, mixed $subject): array
    {
        return $this->resolver->forSubject($arguments, $subject ?? self::request());
    }

    /**
     * @param list<Check> $checks
     * @param Closure(Check): mixed $change
     */
    private function change(array $checks, ?string $only, Closure $change): bool
    {
        $isDone = true;
        foreach (Check::named($checks, $only) as $check) {
            try {
                $change($check);
            } catch (StoreException $failure) {
                $this->stores->logWarnings();
                $isDone = $check->rule->onFailure === OnFailure::Throw ? throw $failure : false;
            }
        }

        return $isDone;
    }
}
