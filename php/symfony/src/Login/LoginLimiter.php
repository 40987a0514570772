<?php

declare(strict_types=1);

namespace Weir\Symfony\Login;

use Symfony\Component\RateLimiter\Exception\ReserveNotSupportedException;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\Reservation;
use Weir\Symfony\Count;

/**
 * One of a login's two counts. Symfony asks for no tokens before it checks a password, and for one after any failure.
 *
 * @internal
 */
final class LoginLimiter implements LimiterInterface
{
    public function __construct(
        private readonly Count $count,
        private readonly string $label,
    ) {}

    public function consume(int $tokens = 1): RateLimit
    {
        if ($tokens <= 0) {
            return $this->peek();
        }
        $decision = $this->count->attempt($tokens);
        $this->count->report($decision, $this->label);

        return $this->count->answer($decision);
    }

    public function reserve(int $tokens = 1, ?float $maxTime = null): Reservation
    {
        throw new ReserveNotSupportedException(self::class);
    }

    public function reset(): void
    {
        $this->count->reset();
    }

    /** Symfony words its refusal from this, and only then counts the try that starts a lock-out. */
    private function peek(): RateLimit
    {
        $next = $this->count->peek();
        $startsLockout = !$next->allowed && !$next->lockedOut && !$next->isOutage();
        $lockout = $startsLockout ? $this->count->policies[$next->bindingPart()]->lockoutSeconds : 0.0;

        return $this->count->result($next, true, max($next->retryAfter ?? 0.0, $lockout));
    }
}
