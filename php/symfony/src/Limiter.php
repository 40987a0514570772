<?php

declare(strict_types=1);

namespace Weir\Symfony;

use DateTimeImmutable;
use InvalidArgumentException;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Symfony\Component\RateLimiter\Exception\ReserveNotSupportedException;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\Reservation;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\OnFailure;
use Weir\ReservingLimiter;
use Weir\StoreException;

/** One key's limiter, with Symfony's results. Their times are the system's, by which Symfony's classes wait. */
final class Limiter implements LimiterInterface
{
    private const LONGEST_WAIT = 315_576_000.0;

    private ?Decision $decision = null;
    private int $returnable = 0;

    /**
     * @internal
     * @param non-empty-list<Policy> $policies
     */
    public function __construct(
        private readonly array $policies,
        private readonly string $key,
        private readonly bool $isCompound,
        private readonly bool $canReset,
    ) {}

    /** Weir's own answer to this object's last call that asked for tokens. */
    public function decision(): ?Decision
    {
        return $this->decision;
    }

    public function consume(int $tokens = 1): RateLimit
    {
        if ($tokens < 0) {
            $this->giveBack(-$tokens);
        }
        if ($tokens <= 0) {
            $next = $this->combined(1)->peek();

            return $this->result($next, true, $next->retryAfter);
        }
        $this->refuseMoreThanTheLimit($tokens);

        $decision = $this->isCompound
            ? $this->combined($tokens)->attempt()
            : $this->policies[0]->limiter->attempt($this->key, $tokens);

        return $this->answer($decision, $tokens);
    }

    public function reserve(int $tokens = 1, ?float $maxTime = null): Reservation
    {
        if ($this->isCompound) {
            throw new ReserveNotSupportedException(self::class);
        }
        if ($tokens <= 0) {
            return new Reservation(microtime(true), $this->consume($tokens));
        }
        $this->refuseMoreThanTheLimit($tokens);
        $limiter = $this->policies[0]->limiter;
        $timeout = max(0.0, min($maxTime ?? INF, self::LONGEST_WAIT));

        $decision = $limiter instanceof ReservingLimiter ? $limiter->reserve($this->key, $timeout, $tokens) : null;
        // What cannot be booked is waited for: a counter's room, a lock-out's end, the store's return.
        if ($decision === null || !$decision->allowed && ($decision->retryAfter ?? INF) <= $timeout) {
            $decision = $limiter->wait($this->key, $timeout, $tokens);
            $delay = 0.0;
        } else {
            $delay = $decision->delay;
        }
        $result = $this->answer($decision, $tokens, $delay);

        return $decision->allowed
            ? new Reservation(microtime(true) + $delay, $result)
            : throw new MaxWaitDurationExceededException("The tokens are not free within {$timeout} seconds.", $result);
    }

    public function reset(): void
    {
        foreach ($this->canReset ? $this->policies : [] as $policy) {
            try {
                $policy->limiter->reset($this->key);
            } catch (StoreException $outage) {
                // Every successful login resets, and must not fail for an outage that the policy rides out.
                if ($policy->onFailure === OnFailure::Throw && !$policy->isShadow) {
                    throw $outage;
                }
            }
        }
    }

    private function combined(int $tokens): CombinedLimit
    {
        $combined = new CombinedLimit();
        foreach ($this->policies as $policy) {
            $combined->add($policy->limiter, $this->key, $tokens);
        }

        return $combined;
    }

    private function refuseMoreThanTheLimit(int $tokens): void
    {
        foreach ($this->policies as $policy) {
            if ($tokens > $policy->limit && !$policy->isShadow) {
                throw new InvalidArgumentException("{$tokens} tokens are more than the limit of {$policy->limit}.");
            }
        }
    }

    private function giveBack(int|float $tokens): void
    {
        if ($tokens > $this->returnable) {
            throw new InvalidArgumentException(
                "Weir gives back only what this limiter object's last call took, and only once: {$this->returnable} tokens, not {$tokens}.",
            );
        }
        foreach ($this->decision?->parts() ?? [] as $part) {
            $part->settle($this->returnable - (int) $tokens);
        }
        $this->returnable = 0;
    }

    private function answer(Decision $decision, int $tokens, float $delay = 0): RateLimit
    {
        $this->decision = $decision;
        $this->returnable = $decision->allowed ? $tokens : 0;
        if ($delay > 0) {
            return $this->result($decision, false, $delay);
        }
        // Whoever takes the last token is told when the next one comes.
        $next = $decision->allowed && $decision->remaining === 0 ? $this->combined(1)->peek() : $decision;

        return $this->result($decision, $decision->allowed, $next->retryAfter);
    }

    private function result(Decision $decision, bool $isAccepted, ?float $wait): RateLimit
    {
        // Callers such as login throttling deny by themselves when nothing remains, which a shadow must not cause.
        $isShadow = $this->policies[$decision->bindingPart()]->isShadow;
        $retryAt = microtime(true) + ($isShadow ? 0 : ceil($wait ?? 0));

        return new RateLimit(
            $isShadow ? PHP_INT_MAX - $decision->used() : $decision->remaining,
            new DateTimeImmutable(sprintf('@%.6F', $retryAt)),
            $isAccepted,
            $isShadow ? PHP_INT_MAX : $decision->limit,
        );
    }
}
