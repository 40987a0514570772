<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

/** @internal Stands in for Weir\Decision: one that allows, and has charged nothing. */
final readonly class Decision
{
    public bool $allowed;
    public int $remaining;
    public ?float $retryAfter;
    public float $resetAfter;
    public float $delay;
    public bool $degraded;
    public bool $wouldDeny;
    public bool $lockedOut;
    public bool $startedLockout;
    public ?float $windowSeconds;

    /** @param list<self> $parts */
    public function __construct(
        public int $limit,
        public ?string $name = null,
        private array $parts = [],
    ) {
        [$this->allowed, $this->degraded, $this->wouldDeny] = [true, false, false];
        [$this->lockedOut, $this->startedLockout, $this->windowSeconds] = [false, false, null];
        [$this->remaining, $this->retryAfter, $this->resetAfter, $this->delay] = [$limit, 0.0, 0.0, 0.0];
    }

    public static function unlimited(): self
    {
        return new self(1_000_000_000_000);
    }

    /** @return list<self> */
    public function parts(): array
    {
        return $this->parts === [] ? [$this] : $this->parts;
    }

    public function bindingPart(): int
    {
        return 0;
    }

    public function used(): int
    {
        return 0;
    }

    public function resetsAt(): int
    {
        return now()->getTimestamp();
    }

    public function isOutage(): bool
    {
        return false;
    }

    /** @return array<string, string> */
    public function headers(): array
    {
        return [];
    }

    public function problem(): ?string
    {
        return null;
    }

    public function extend(): bool
    {
        return true;
    }

    public function send(): void {}

    public function refund(): void {}

    public function settle(int $cost): void {}

    public function release(): void {}

    public function report(string $label): void {}
}
