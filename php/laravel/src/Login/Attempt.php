<?php

declare(strict_types=1);

namespace Weir\Laravel\Login;

use Illuminate\Auth\Events\Failed;
use Illuminate\Auth\Events\Login;
use Illuminate\Auth\Events\Validated;
use Illuminate\Contracts\Auth\Factory as Auth;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Foundation\Http\Events\RequestHandled;
use Symfony\Component\HttpFoundation\Response;
use WeakMap;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\WeirServiceProvider;

/**
 * An admitted login, which learns from Laravel's events whether its password was right.
 *
 * @internal
 */
final class Attempt
{
    private const SECOND_FACTOR_ASKED = 'Laravel\Fortify\Events\TwoFactorAuthenticationChallenged';

    /** @var WeakMap<Dispatcher, true>|null Those that have the listeners. Under Octane one serves many requests. */
    private static ?WeakMap $dispatchers = null;

    private bool $isOpen = true;
    private bool $hasPassed = false;
    private bool $hasFailed = false;

    public static function begin(Definition $definition): self
    {
        $events = app(Dispatcher::class);
        self::$dispatchers ??= new WeakMap();
        if (!isset(self::$dispatchers[$events])) {
            self::$dispatchers[$events] = true;
            self::listenTo($events);
        }
        if ($definition->caller === Definition::CODE) {
            // One request may try several logins, as Livewire's can. A right password is not that of the ones before.
            self::endThoseFromCode(UnitOfWork::current(), $definition->label);
        }

        return new self();
    }

    /** @return bool Whether its password was right. */
    public function end(): bool
    {
        $this->isOpen = false;

        return $this->hasPassed && !$this->hasFailed;
    }

    /** Whether another limit or an error seems to have ended the request before its password was checked. */
    public function wasCutShort(?Response $response): bool
    {
        return (
            !$this->hasFailed
            && $response !== null
            && ($response->getStatusCode() === 429 || $response->isServerError())
        );
    }

    private static function listenTo(Dispatcher $events): void
    {
        $events->listen([Validated::class, self::SECOND_FACTOR_ASKED], static fn(): mixed => self::note(isRight: true));
        $events->listen(Failed::class, static fn(): mixed => self::note(isRight: false));
        $events->listen(Login::class, static function (Login $event): void {
            if (!self::isFromCookie($event)) {
                self::note(isRight: true);
            }
        });
        $events->listen(RequestHandled::class, static function (RequestHandled $event): void {
            // A sub-request's unit has ended by now, and the one that is running has not.
            $unit = $event->request->attributes->get(WeirServiceProvider::UNIT);
            self::endThoseFromCode($unit instanceof UnitOfWork ? $unit : UnitOfWork::current());
        });
    }

    /** A sub-request that has no login of its own checks the password for the request that sent it. */
    private static function note(bool $isRight): void
    {
        $isNoted = false;
        for ($unit = UnitOfWork::current(); $unit !== null && !$isNoted; $unit = $unit->isJob ? null : $unit->outer) {
            foreach ($unit->outcomes() as $outcome) {
                $attempt = $outcome->login;
                if ($attempt !== null && $attempt->isOpen) {
                    $attempt->hasPassed = $attempt->hasPassed || $isRight;
                    $attempt->hasFailed = $attempt->hasFailed || !$isRight;
                    $isNoted = true;
                }
            }
        }
    }

    /** The event itself is the same for a remember-me cookie and for a form on which "remember me" is ticked. */
    private static function isFromCookie(Login $event): bool
    {
        // An application that fires the event itself may name a guard that it doesn't have.
        $guard = $event->remember && config()->has("auth.guards.{$event->guard}")
            ? app(Auth::class)->guard($event->guard)
            : null;

        return $guard !== null && method_exists($guard, 'viaRemember') && $guard->viaRemember() === true;
    }

    /** No middleware waits for the response to an attempt of the facade's. */
    private static function endThoseFromCode(UnitOfWork $unit, ?string $limiter = null): void
    {
        foreach ($unit->outcomes() as $outcome) {
            $definition = $outcome->definition;
            $isMeant =
                $definition->caller === Definition::CODE && ($limiter ?? $definition->label) === $definition->label;
            if ($isMeant && $outcome->login?->isOpen === true) {
                $outcome->judge(null);
            }
        }
    }
}
