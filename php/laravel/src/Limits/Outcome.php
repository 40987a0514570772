<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Symfony\Component\HttpFoundation\Response;
use Weir\Decision;
use Weir\Internal\Part;
use Weir\Internal\Parts;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Login\Attempt;

/**
 * The extension's answer for a limiter's parts.
 *
 * @internal
 */
final class Outcome
{
    /** Whether the limiter ran for the request that is being served. */
    public bool $isOwn = false;
    public bool $holdsSlots = false;
    public ?Attempt $login = null;

    /** @param non-empty-list<Part> $parts In the order of the decision's own. */
    public function __construct(
        public readonly Definition $definition,
        public readonly array $parts,
        public readonly Decision $decision,
    ) {
        foreach ($parts as $part) {
            $this->holdsSlots = $this->holdsSlots || $part->holdsSlots && $decision->allowed;
        }
    }

    /** @param non-empty-list<Part> $parts */
    public static function attempt(Definition $definition, array $parts): self
    {
        $login = null;
        foreach ($parts as $part) {
            $login ??= $part->isLogin ? Attempt::begin($definition) : null;
        }
        // Only a middleware has a response to show to `after()`.
        $outcome = new self($definition, $parts, Parts::attempt($parts, $definition->caller !== Definition::CODE));
        $outcome->login = $outcome->decision->allowed ? $login : null;

        return $outcome;
    }

    /** The part that the decision describes. */
    public function binding(): Part
    {
        return $this->parts[$this->decision->bindingPart()];
    }

    /** @return array<int, Decision> Of the parts that have this `named()` or this full name, by their places. */
    public function decisionsNamed(string $name): array
    {
        return array_intersect_key($this->decision->parts(), Only::matching($this->parts, $name));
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
     */
    public function judge(?Response $response): void
    {
        $isRightPassword = $this->login?->end() ?? false;
        $isCutShort = $this->login?->wasCutShort($response) ?? false;
        foreach ($this->parts as $part) {
            $after = $response === null ? null : $part->limit()->afterCallback ?? null;
            if ($isRightPassword && $part->isLogin || $after !== null && !$after($response)) {
                $part->refund();
            } elseif ($after !== null || !$isCutShort) {
                $part->fail();
            }
        }
    }

    /** @param mixed $subject The request, job or whatever else the limiter ran for. */
    public function announce(mixed $subject): void
    {
        if (!$this->decision->allowed || $this->decision->degraded || $this->decision->wouldDeny) {
            Announcer::outcome($this, $subject);
        }
    }
}
