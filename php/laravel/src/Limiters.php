<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Carbon\CarbonImmutable;
use Illuminate\Http\Request;
use UnitEnum;
use ValueError;
use Weir\Decision;
use Weir\Internal\Part;
use Weir\Internal\Parts;
use Weir\Laravel\Events\RecordedDecision;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Only;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Testing\TestControls;

/**
 * Runs a limiter from application code. `$limiter` is what would follow `weir:` on a route. `$request` is the current
 * one unless given, and may be whatever else the limiter takes, such as a job or a user. `$only` picks the limits that
 * have this `named()`. If the limiter returns a response, that is thrown, as it would be sent on a route.
 *
 * Not final, as tests mock the facade.
 */
class Limiters
{
    public function attempt(string|UnitEnum $limiter, mixed $request = null): Decision
    {
        $subject = $request ?? app(Request::class);
        $definition = Definition::of($limiter);
        $parts = $definition->forSubject($subject);
        $unit = UnitOfWork::current();
        if ($parts === []) {
            $unit->forget($definition->label);

            return Decision::unlimited();
        }
        $outcome = Outcome::attempt($definition, $parts);
        $outcome->isOwn = !$unit->isJob && $unit->serves($subject);
        $unit->add($outcome);
        $outcome->announce($subject);

        return $outcome->decision;
    }

    /** What `attempt` would say. It charges nothing. */
    public function peek(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): Decision
    {
        $parts = self::partsToShow($limiter, $request, $only);

        return $parts === [] ? Decision::unlimited() : Parts::peek($parts, app(Stores::class)->limitsAreOff ? 0 : null);
    }

    /**
     * Where a client stands with each limit but the shadows. It charges nothing.
     *
     * @return list<array{name: ?string, limit: int, used: int, remaining: int, resetsAt: CarbonImmutable, lockedOut: bool}>
     */
    public function usage(string|UnitEnum $limiter, mixed $subject = null): array
    {
        $isEnforced = static fn(Part $part): bool => !$part->isShadow;
        $parts = array_values(array_filter(self::partsToShow($limiter, $subject, only: null), $isEnforced));
        $usage = [];
        foreach ($parts === [] ? [] : Parts::peek($parts)->parts() as $place => $decision) {
            $usage[] = self::usageOf($decision, $parts[$place]->givenName);
        }

        return $usage;
    }

    /** Records use, whether or not there is room for it. Concurrent limits are left out. */
    public function charge(string|UnitEnum $limiter, int $cost, mixed $request = null, ?string $only = null): void
    {
        self::requireCost($cost);
        $parts = array_filter(
            self::parts($limiter, $request, $only),
            static fn(Part $part): bool => !$part->holdsSlots,
        );
        if ($parts !== []) {
            $decision = Parts::charge($parts, $cost);
            $label = Definition::of($limiter)->label;
            Announcer::degradation($label, $request instanceof Request ? $request : null, $decision);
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
        $unit = UnitOfWork::current();
        $charged = $unit->serves($request ?? app(Request::class))
            ? $unit->partsOf(Definition::of($limiter)->label)
            : [];
        $parts = $charged === [] ? self::parts($limiter, $request, $only) : Only::of($charged, $only);

        return FailureLog::unlessAway($parts, static fn(Part $part): mixed => $part->reset());
    }

    /**
     * Denies everything for this long, as when a vendor has answered with a Retry-After.
     *
     * @return bool As for `reset`.
     */
    public function block(string|UnitEnum $limiter, float $seconds, mixed $request = null, ?string $only = null): bool
    {
        $parts = self::parts($limiter, $request, $only);

        return FailureLog::unlessAway($parts, static fn(Part $part): mixed => $part->block($seconds));
    }

    /**
     * Lifts a lock-out, and keeps the use.
     *
     * @return bool As for `reset`.
     */
    public function unblock(string|UnitEnum $limiter, mixed $request = null, ?string $only = null): bool
    {
        $parts = self::parts($limiter, $request, $only);

        return FailureLog::unlessAway($parts, static fn(Part $part): mixed => $part->unblock());
    }

    /** Replaces what this request or job was charged by its true cost, once, in each limit that has this `named()`. */
    public function settle(string $name, int $cost): void
    {
        self::requireCost($cost);
        $isFound = false;
        foreach (UnitOfWork::current()->outcomes() as $outcome) {
            foreach ($outcome->decisionsNamed($name) as $place => $decision) {
                if (!$outcome->parts[$place]->holdsSlots) {
                    $isFound = true;
                    $decision->settle($cost);
                }
            }
        }
        if (!$isFound && !app(Stores::class)->limitsAreOff) {
            throw new ConfigurationException("No limit of this request or job is named [{$name}].");
        }
    }

    /** This request's or job's latest decision, or its part for the limit with this `named()`. Null if there is none. */
    public function decision(?string $name = null): ?Decision
    {
        foreach (UnitOfWork::current()->outcomes() as $outcome) {
            $decisions = $name === null ? [$outcome->decision] : array_values($outcome->decisionsNamed($name));
            if ($decisions !== []) {
                return $decisions[0];
            }
        }

        return null;
    }

    /** The `named()` of the limit that a decision, or one of its parts, describes. */
    public function nameOf(Decision|RecordedDecision $decision): ?string
    {
        return Parts::givenNameIn($decision->name ?? '');
    }

    /**
     * @internal
     * @return array{name: ?string, limit: int, used: int, remaining: int, resetsAt: CarbonImmutable, lockedOut: bool}
     */
    protected static function usageOf(Decision $decision, ?string $name): array
    {
        return [
            'name' => $name,
            'limit' => $decision->limit,
            'used' => $decision->used(),
            'remaining' => $decision->remaining,
            // In the application's zone, which is the one that Eloquent stores.
            'resetsAt' => CarbonImmutable::createFromTimestamp($decision->resetsAt(), date_default_timezone_get()),
            'lockedOut' => $decision->lockedOut,
        ];
    }

    /** @return list<Part> Also while a test has switched the limits off. */
    private static function partsToShow(string|UnitEnum $limiter, mixed $subject, ?string $only): array
    {
        $find = /** @return list<Part> */ static fn(): array => self::parts($limiter, $subject, $only);

        return app(Stores::class)->limitsAreOff ? app(TestControls::class)->asUnused($find) : $find();
    }

    private static function requireCost(int $cost): void
    {
        if ($cost < 0) {
            throw new ValueError("\$cost must be 0 or more, not {$cost}");
        }
    }

    /** @return list<Part> */
    private static function parts(string|UnitEnum $limiter, mixed $subject, ?string $only): array
    {
        return Only::of(Definition::of($limiter)->forSubject($subject ?? app(Request::class)), $only);
    }
}
