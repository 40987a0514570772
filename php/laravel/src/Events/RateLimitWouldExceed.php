<?php

declare(strict_types=1);

namespace Weir\Laravel\Events;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Http\Request;
use Weir\Decision;

/** A shadow limit would have denied a request or a job. */
final readonly class RateLimitWouldExceed
{
    use SerializesFacts;

    /**
     * @param string $limiter Its name, or its numeric form such as "60,1".
     * @param Limit $limit The shadow limit, with a digest in place of its key.
     * @param Request|null $request Null for a queued job.
     * @param Decision|RecordedDecision $decision That limit's part of the decision.
     * @param string $label The client, as `weir:denied` shows it.
     */
    public function __construct(
        public string $limiter,
        public Limit $limit,
        public ?Request $request,
        public Decision|RecordedDecision $decision,
        public string $label = '',
    ) {}
}
