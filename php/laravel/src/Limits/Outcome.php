<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Symfony\Component\HttpFoundation\Response;
use Weir\Decision;
use Weir\Laravel\Compat\RateLimiterCounts;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Login\Attempt;
use Weir\Laravel\Login\Failures;

/**
 * The extension's answer for a limiter's parts.
 *
 * @internal
 */
final readonly class Outcome
{
    /** @param non-empty-list<Part> $parts In the order of the decision's own. */
    public function __construct(
        public Definition $definition,
        public array $parts,
        public Decision $decision,
        public ?Attempt $login = null,
    ) {}

    /** @param non-empty-list<Part> $parts */
    public static function attempt(Definition $definition, array $parts): self
    {
        $login = null;
        $defersFailures = false;
        foreach ($parts as $part) {
            $isLogin = $part->login() !== null;
            $login ??= $isLogin ? Attempt::begin($definition) : null;
            // Only a middleware has a response to show to `after()`.
            if ($part->failures !== [] && ($isLogin || $definition->caller !== Definition::CODE)) {
                $defersFailures = $part->defersFailures = true;
            }
        }
        $states = $parts[0]->states;
        $decision =
            count($parts) === 1 && count($states) === 1 && $parts[0]->clearMark === null
                ? $states[0]['limiter']->attempt($states[0]['key'], $parts[0]->cost)
                : Parts::combine($parts, withClearMarks: true)->attempt();
        if ($decision->lockedOut && RateLimiterCounts::applyClears($parts)) {
            $decision = Parts::combine($parts)->attempt();
        }
        if ($defersFailures && !$decision->allowed && Failures::askIfFull($parts, $decision)) {
            $decision = Parts::combine($parts)->attempt();
        }

        return new self($definition, $parts, $decision, $decision->allowed ? $login : null);
    }

    /** A listener may have made a new lock-out longer, and the client must be told the true wait. */
    public function afterListeners(): self
    {
        $now = $this->decision->startedLockout ? Parts::combine($this->parts)->peek() : null;
        $isLonger = $now !== null && $now->lockedOut && ($now->retryAfter ?? 0) > ($this->decision->retryAfter ?? INF);

        return $isLonger ? new self($this->definition, $this->parts, $now) : $this;
    }

    /** The part that the decision describes. */
    public function binding(): Part
    {
        return $this->parts[$this->decision->bindingPart()];
    }

    public function holdsSlots(): bool
    {
        foreach ($this->parts as $part) {
            if ($part->holdsSlots) {
                return $this->decision->allowed;
            }
        }

        return false;
    }

    /** @return array<int, Decision> Of the parts that have this `named()`, by their places. */
    public function decisionsNamed(string $name): array
    {
        $isNamed = fn(int $place): bool => $this->parts[$place]->isNamed($name);

        return array_filter($this->decision->parts(), $isNamed, ARRAY_FILTER_USE_KEY);
    }

    /** For a call that can never fit, at least one window: by then the limit may have changed. */
    public function secondsToWait(): int
    {
        $seconds = $this->decision->retryAfter ?? max($this->binding()->window, $this->decision->resetAfter);

        return max(1, (int) ceil($seconds));
    }

    /**
     * Refunds the limits for which this request doesn't count: by its password, or by what `after()` says of its
     * response. For the others it is a failure, unless the application has refunded it or its login was cut short.
     *
     * @return array<int, true> The places of those refunded.
     */
    public function judge(?Response $response): array
    {
        $isRightPassword = $this->login?->end() ?? false;
        $isCutShort = $this->login?->wasCutShort($response) ?? false;
        $refunded = [];
        foreach ($this->parts as $place => $part) {
            $after = $response === null ? null : $part->limit->afterCallback ?? null;
            if ($isRightPassword && $part->login() !== null || $after !== null && !$after($response)) {
                $this->decision->parts()[$place]->refund();
                $refunded[$place] = true;
            } elseif ($part->defersFailures && ($after !== null || !$isCutShort)) {
                $this->decision->parts()[$place]->settle($part->cost);
            }
        }

        return $refunded;
    }

    /** @param mixed $subject The request, job or whatever else the limiter ran for. */
    public function announce(mixed $subject): void
    {
        if (!$this->decision->allowed || $this->decision->degraded || $this->decision->wouldDeny) {
            (new Announcer())->outcome($this, $subject);
        }
    }
}
