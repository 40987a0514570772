<?php

declare(strict_types=1);

namespace Weir\Laravel\Events;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Http\Request;
use Weir\Decision;

final readonly class RateLimitExceeded
{
    use SerializesFacts;

    /**
     * @param string $limiter Its name, or its numeric form such as "60,1"; "RateLimiter" for the replaced RateLimiter.
     * @param Limit $limit The binding limit, with a digest in place of its key.
     * @param Request|null $request Null for a queued job.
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
