<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use Weir\Decision;
use Weir\Limiter;

/**
 * The lease that comes to mind first: a slice is charged when it is taken, spent for a while afterwards, and what is
 * left of it is given back.
 */
final class NaiveLease
{
    private ?Decision $taken = null;
    private int $size = 0;
    private int $spent = 0;
    private float $end = 0;

    public function __construct(
        private readonly Limiter $limiter,
        private readonly float $seconds,
        private readonly Closure $clock,
    ) {}

    public function allow(string $key): bool
    {
        if ($this->spent === $this->size || ($this->clock)() >= $this->end) {
            $this->taken?->settle($this->spent);
            $this->end = ($this->clock)() + $this->seconds;
            $wanted = max(1, intdiv($this->limiter->peek($key, 0)->remaining, 4));
            $this->taken = $this->limiter->attempt($key, $wanted);
            [$this->size, $this->spent] = [$this->taken->allowed ? $wanted : 0, 0];
        }

        return $this->size > 0 && ++$this->spent > 0;
    }
}
