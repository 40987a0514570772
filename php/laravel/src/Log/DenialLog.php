<?php

declare(strict_types=1);

namespace Weir\Laravel\Log;

use Illuminate\Http\Request;
use Illuminate\Log\LogManager;
use Illuminate\Routing\Route;
use Throwable;
use Weir\CombinedLimit;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Support\Settings;
use Weir\Limiter;
use Weir\SlidingWindowLimiter;

/**
 * Writes denied requests, and those that a shadow limit would deny, to the log channel of the user's choice.
 *
 * @internal
 */
final readonly class DenialLog
{
    /** So that one abuser cannot use up the lines in which others would show. */
    private const LINES_PER_CLIENT = 5;

    private Limiter $perHost;
    private Limiter $perClient;

    public function __construct()
    {
        $store = FailureLog::store();
        $lines = (int) min(max(Settings::current()->number('log_lines_per_minute', 120), 0), 1_000_000);
        $this->perHost = new SlidingWindowLimiter($store, $lines, 60, 'host');
        $this->perClient = new SlidingWindowLimiter($store, self::LINES_PER_CLIENT, 60, 'client');
    }

    public function handle(RateLimitExceeded|RateLimitWouldExceed $event): void
    {
        try {
            if ($event->request !== null) {
                $this->write($event, $event->request);
            }
        } catch (Throwable $failure) {
            // A full disk must not turn a 429 into a 500.
            error_log("Weir: cannot write the denial log: {$failure->getMessage()}");
        }
    }

    private function write(RateLimitExceeded|RateLimitWouldExceed $event, Request $request): void
    {
        $user = Announcer::userId();
        // A trial has lines of its own, and cannot use up those of real denials.
        $kind = $event instanceof RateLimitWouldExceed ? 'shadow' : '';
        // Colleagues behind one address, and so one key, still get lines of their own.
        $client = implode(' ', [$kind, $event->limiter, (string) $event->limit->key, (string) $user]);
        if (!(new CombinedLimit())->add($this->perHost, $kind)->add($this->perClient, $client)->attempt()->allowed) {
            return;
        }
        /** @var Route|null $route */
        $route = $request->route();
        $peer = $request->server('REMOTE_ADDR');
        $message = $kind === '' ? 'Rate limit exceeded' : 'Rate limit would be exceeded';

        app(LogManager::class)
            ->channel(Settings::current()->text('log_channel'))
            ->warning($message, [
                'limiter' => $event->limiter,
                'limit' => $event->decision->name,
                'retry_after' => $event->decision->retryAfter,
                // The pattern, not the path, which may hold a token.
                'route' => $route?->getName() ?? $route?->uri(),
                'user_id' => $user,
                'address' => $request->ip(),
                'proxy' => $peer === $request->ip() ? null : $peer,
                'key' => $event->limit->key,
                'degraded' => $event->decision->degraded,
                'shadow' => $kind !== '',
            ]);
    }
}
