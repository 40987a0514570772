<?php

declare(strict_types=1);

namespace Weir\Laravel\Events;

use Illuminate\Http\Request;
use Weir\Decision;

/** The store could not answer, so a failure policy did. */
final readonly class RateLimitDegraded
{
    use SerializesFacts;

    /** @param Request|null $request Null for a queued job. */
    public function __construct(
        public string $limiter,
        public ?Request $request,
        public Decision|RecordedDecision $decision,
    ) {}
}
