<?php

declare(strict_types=1);

namespace Weir\Symfony;

use InvalidArgumentException;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Symfony\Component\RateLimiter\Exception\ReserveNotSupportedException;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\Reservation;
use Weir\CombinedLimit;
use Weir\Decision;

/** One key's limiter, with Symfony's results. */
final class Limiter implements LimiterInterface
{
    private const LONGEST_WAIT = 315_576_000.0;

    private ?Decision $decision = null;
    private int $returnable = 0;

    /** @internal */
    public function __construct(
        private readonly Count $count,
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
            $next = $this->count->peek();

            return $this->count->result($next, true, $next->retryAfter);
        }
        $this->refuseMoreThanTheLimit($tokens);

        return $this->answer($this->count->attempt($tokens), $tokens);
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
        $timeout = max(0.0, min($maxTime ?? INF, self::LONGEST_WAIT));

        $decision = $this->count->ask($tokens, static fn(CombinedLimit $limit): Decision => $limit->reserve($timeout));
        $isStopped = false;
        // What cannot be booked is waited for: a counter's room, a lock-out's end, the store's return.
        if (!$decision->allowed && ($decision->retryAfter ?? INF) <= $timeout) {
            $wait = static fn(CombinedLimit $limit): Decision => $limit->wait($timeout);
            try {
                $decision = StopSignal::during(fn(): Decision => $this->count->ask($tokens, $wait));
            } catch (StopSignal) {
                // As with Symfony's own wait, the work in hand goes ahead and is counted, so that its worker can end.
                $decision = $this->count->ask($tokens, static fn(CombinedLimit $limit): Decision => $limit->charge());
                $isStopped = true;
            }
        }
        $result = $this->answer($decision, $tokens);

        return $decision->allowed || $isStopped
            ? new Reservation(microtime(true) + $decision->delay, $result)
            : throw new MaxWaitDurationExceededException("The tokens are not free within {$timeout} seconds.", $result);
    }

    public function reset(): void
    {
        if ($this->canReset) {
            $this->count->reset();
        }
    }

    private function refuseMoreThanTheLimit(int $tokens): void
    {
        foreach ($this->count->policies as $policy) {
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

    private function answer(Decision $decision, int $tokens): RateLimit
    {
        $this->decision = $decision;
        $this->returnable = $decision->allowed ? $tokens : 0;
        $this->count->report($decision);

        return $this->count->answer($decision);
    }
}
