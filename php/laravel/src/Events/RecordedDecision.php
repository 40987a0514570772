<?php

declare(strict_types=1);

namespace Weir\Laravel\Events;

use Weir\Decision;

/**
 * What a queued listener gets in place of a Decision, which cannot leave its process: the same properties.
 */
final readonly class RecordedDecision
{
    /**
     * @internal
     * @mago-expect lint:excessive-parameter-list
     */
    public function __construct(
        public bool $allowed,
        public int $limit,
        public int $remaining,
        public ?float $retryAfter,
        public float $resetAfter,
        public ?string $name,
        public bool $degraded,
        public float $delay,
        public bool $wouldDeny,
        public bool $lockedOut,
        public bool $startedLockout,
        public ?float $windowSeconds,
        private int $used,
    ) {}

    /** @internal */
    public static function of(Decision $decision): self
    {
        // @mago-expect analysis:too-few-arguments
        return new self(...get_object_vars($decision), used: $decision->used());
    }

    public function used(): int
    {
        return $this->used;
    }
}
