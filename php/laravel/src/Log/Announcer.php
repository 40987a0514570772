<?php

declare(strict_types=1);

namespace Weir\Laravel\Log;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Http\Request;
use Weir\Decision;
use Weir\Internal\Part;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Login\LoginKey;
use Weir\Laravel\Store\FailureLog;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;
use Weir\Laravel\Testing\TestControls;

/**
 * Tells the store's list, the log and the application's listeners of each decision that is not a plain admission.
 *
 * @internal
 */
final class Announcer
{
    /** Where the container keeps the closure of `Weir::labelUsing`. */
    public const LABEL_ENDING = 'weir.label';

    private static bool $isDispatching = false;

    /** A limit's key may be a secret, so it is never that. What a client typed comes last, so it names nobody else. */
    public static function label(mixed $subject): string
    {
        if ($subject instanceof Authenticatable) {
            return 'user ' . (string) $subject->getAuthIdentifier();
        }
        $request = $subject instanceof Request ? $subject : self::routedRequest();
        if ($request === null) {
            return 'no request';
        }
        $user = self::userId() ?? self::challengedUserId($request);
        $label = $user === null ? 'address ' . Keys::network($request->ip()) : 'user ' . (string) $user;
        /** @var Closure|null $ending */
        $ending = Internals::made(self::LABEL_ENDING);
        // Input such as `email[]=...` must not turn a 429 into a 500.
        $text = $ending === null ? null : rescue(static fn(): ?string => Keys::text($ending($request)), report: false);

        return $text === null || $text === '' ? $label : "{$label} as {$text}";
    }

    /** Only of one whom the request has authenticated already: a denied flood must not reach the database. */
    public static function userId(): mixed
    {
        $auth = Internals::made('auth');

        return $auth instanceof AuthManager && $auth->hasResolvedGuards() && $auth->guard()->hasUser()
            ? $auth->guard()->id()
            : null;
    }

    public static function outcome(Outcome $outcome, mixed $subject): void
    {
        $limiter = $outcome->definition->label;
        $decision = $outcome->decision;
        $request = $subject instanceof Request ? $subject : null;
        self::degradation($limiter, $request, $decision);
        foreach ($decision->wouldDeny ? $decision->parts() : [] as $place => $part) {
            if ($part->wouldDeny) {
                $limit = self::withoutSecrets($outcome->parts[$place]);
                $event = new RateLimitWouldExceed($limiter, $limit, $request, $part, self::labelOf($outcome, $subject));
                $part->report("{$event->label} (shadow)");
                self::publish($event);
            }
        }
        if (!$decision->allowed && !$decision->isOutage()) {
            if (app()->bound(TestControls::class)) {
                app(TestControls::class)->noteDenial($limiter, $outcome->binding());
            }
            $label = self::labelOf($outcome, $subject);
            $limit = self::withoutSecrets($outcome->binding());
            $decision->report($label);
            self::publish(new RateLimitExceeded($limiter, $limit, $request, $decision, $label));
        }
    }

    /** For the replaced RateLimiter, which is not told whom it limits. */
    public static function rateLimiterDenial(Part $count, Decision $decision, float $seconds): void
    {
        // A listener may use the RateLimiter to throttle its own alerts.
        if (!self::$isDispatching && !$decision->isOutage()) {
            $request = self::routedRequest();
            $limit = WeirLimit::perSecond($decision->limit, $seconds)->by($count->key);
            $event = new RateLimitExceeded($count->name, $limit, $request, $decision, self::label($request));
            $decision->report($event->label);
            self::publish($event);
        }
    }

    public static function degradation(string $limiter, ?Request $request, Decision $decision): void
    {
        if ($decision->degraded) {
            FailureLog::write();
            self::dispatch(new RateLimitDegraded($limiter, $request, $decision));
        }
    }

    /** Its limit, fit for listeners and logs: the original's key may be an API key. */
    private static function withoutSecrets(Part $part): Limit
    {
        return (clone $part->limit())->by($part->key);
    }

    private static function labelOf(Outcome $outcome, mixed $subject): string
    {
        foreach ($outcome->parts as $part) {
            $key = $part->limit()->key;
            if ($key instanceof LoginKey) {
                return $key->label(($subject instanceof Request ? $subject : self::routedRequest())?->ip());
            }
        }

        return self::label($subject);
    }

    /** Fortify's user who has given their password, and has yet to give their second factor. */
    private static function challengedUserId(Request $request): ?string
    {
        $id = $request->hasSession() ? $request->session()->get('login.id') : null;

        return $id === null ? null : Keys::text($id);
    }

    /** A command or a queue worker has a made-up request, if any. */
    private static function routedRequest(): ?Request
    {
        $request = app()->bound('request') ? app(Request::class) : null;

        return $request?->route() === null ? null : $request;
    }

    private static function publish(RateLimitExceeded|RateLimitWouldExceed $event): void
    {
        if (Settings::current()->text('log_channel') !== null) {
            app()->singletonIf(DenialLog::class);
            app(DenialLog::class)->handle($event);
        }
        self::dispatch($event);
    }

    /** The dispatcher is looked up each time, as Event::fake() and Octane replace it. */
    private static function dispatch(object $event): void
    {
        $wasDispatching = self::$isDispatching;
        self::$isDispatching = true;
        try {
            /** @var Dispatcher $events */
            $events = Internals::service('events');
            $events->dispatch($event);
        } finally {
            self::$isDispatching = $wasDispatching;
        }
    }
}
