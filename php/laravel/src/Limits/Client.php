<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Auth\RequestGuard;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Illuminate\Support\Arr;
use Illuminate\Support\Facades\Facade;
use ReflectionFunction;
use ReflectionParameter;
use RuntimeException;
use Symfony\Component\HttpFoundation\Response;
use Weir\Internal\Part;

/**
 * A client that is not calling now, as a command or the facade describes one, and the request that it would send.
 *
 * @internal
 */
final readonly class Client
{
    /** These stand in for an unknown address. No client has either. */
    private const NO_ADDRESS = '192.0.2.0';
    private const OTHER_ADDRESS = '198.51.100.1';

    /**
     * @param array<string, string> $headers
     * @param array<string, string> $input
     */
    public function __construct(
        private ?Authenticatable $user,
        private ?string $address = null,
        private array $headers = [],
        private array $input = [],
        private Route $route = new Route('POST', '/', []),
    ) {}

    /** Whether the limiter wants this user's request, and not the user. A numeric one is null. */
    public static function standsForRequest(Authenticatable $user, ?Closure $limiter): bool
    {
        $hasSubject = $limiter === null || self::parameterOf($limiter) !== null;

        return $hasSubject && !self::takes($limiter, $user) && !self::takesOtherThanRequest($limiter);
    }

    /** @return list<Part> A user has no address, so limits that go by one are left out. */
    public static function partsOfUser(Authenticatable $user, Definition $limiter): array
    {
        // A limiter may tell tenants apart by their domains.
        $client = new self($user, headers: ['Host' => app(Request::class)->getHttpHost()]);
        $elsewhere = $client->keysElsewhere($limiter);
        $isUsers = static fn(Part $part): bool => in_array($part->key, $elsewhere, strict: true);

        return array_values(array_filter($client->parts($limiter), $isUsers));
    }

    /** A limiter that takes nothing asks `auth()` or `request()`, which must give this user and not the caller. */
    public static function limitsFor(Authenticatable $user, Closure $limiter): mixed
    {
        $run = static fn(): mixed => $limiter($user);

        return self::parameterOf($limiter) === null ? (new self($user))->send($run, clone app(Request::class)) : $run();
    }

    /** Given a request, a limiter for something else would fail, or read nulls and name another key. */
    public static function takesOtherThanRequest(?Closure $limiter): bool
    {
        $parameter = self::parameterOf($limiter);

        return (
            $parameter !== null
            && !self::takes($limiter, new Request())
            && preg_match('/^(r|req|request|_)$/i', $parameter->name) !== 1
        );
    }

    /** Whether the limiter's parameter has a type, and that takes this subject. */
    public static function takes(?Closure $limiter, ?object $subject): bool
    {
        $types = explode('|', ltrim((string) self::parameterOf($limiter)?->getType(), '?'));

        return array_filter($types, static fn(string $type): bool => $subject instanceof $type) !== [];
    }

    /** @return list<string> Its keys at another address. Any other key goes by the address, however that is hashed. */
    public function keysElsewhere(Definition $limiter): array
    {
        $moved = new self($this->user, self::OTHER_ADDRESS, $this->headers, $this->input, $this->route);

        return array_column($moved->parts($limiter), 'key');
    }

    /** @return list<Part> */
    public function parts(Definition $limiter): array
    {
        $takesUser = self::takes(Definition::callbackOf($limiter->label), $this->user);
        $parts = $this->send(fn(Request $request): mixed => $takesUser
            ? $limiter->forSubject($this->user)
            : $limiter->forRequest($request));

        return $parts instanceof Response
            ? throw new RuntimeException(
                "The limiter answers this client itself, with status {$parts->getStatusCode()}.",
            )
            : $parts;
    }

    /** A client that differs in all that names this one. A key that both have is not this client's own. */
    public function stranger(): self
    {
        $user = $this->user;
        if ($user !== null) {
            $user = clone $user;
            foreach ([$user->getAuthIdentifierName(), 'email'] as $attribute) {
                // @mago-expect analysis:string-member-selector
                $user->{$attribute} = '0';
            }
        }
        $other = static fn(string $value): string => "1{$value}1";
        $address = $this->address === null ? null : self::NO_ADDRESS;

        return new self(
            $user,
            $address,
            array_map($other, $this->headers),
            array_map($other, $this->input),
            $this->route,
        );
    }

    /**
     * Limiters may use `request()` and `auth()`, so the application sees this client while `$work` runs.
     *
     * @template T
     * @param Closure(Request): T $work
     * @param Request|null $request In place of the one that describes it.
     * @return T
     */
    public function send(Closure $work, ?Request $request = null): mixed
    {
        $use = static function (AuthManager $auth, Request $request): void {
            // In this order, as Laravel has a new request ask that manager for its user.
            app()->instance('auth', $auth);
            app()->instance('request', $request);
            Facade::clearResolvedInstance('auth');
            Facade::clearResolvedInstance('request');
        };
        [$request, $ownAuth, $ownRequest] = [
            $request ?? $this->request(),
            app(AuthManager::class),
            app(Request::class),
        ];
        $ownResolver = $ownRequest->getUserResolver();
        try {
            $use($this->auth($request), $request);

            return $work($request);
        } finally {
            $use($ownAuth, $ownRequest);
            $ownRequest->setUserResolver($ownResolver);
        }
    }

    private static function parameterOf(?Closure $limiter): ?ReflectionParameter
    {
        return $limiter === null ? null : (new ReflectionFunction($limiter))->getParameters()[0] ?? null;
    }

    /** The user is signed in to each guard that is not for another kind of user. No session or event learns of it. */
    private function auth(Request $request): AuthManager
    {
        [$auth, $user] = [new AuthManager(app()), $this->user];
        $guard = static function (mixed $_app, string $name) use ($request, $user): RequestGuard {
            $model = config('auth.providers.' . (string) config("auth.guards.{$name}.provider") . '.model');
            $isTheirs = $name === config('auth.defaults.guard') || !is_string($model) || $user instanceof $model;
            $guard = new RequestGuard(static fn(): mixed => null, $request);

            return $isTheirs && $user !== null ? $guard->setUser($user) : $guard;
        };
        foreach (Arr::pluck((array) config('auth.guards'), 'driver') as $driver) {
            $auth->extend((string) $driver, $guard);
        }
        // A label names only the user of a guard that has been asked for.
        $auth->guard();

        return $auth;
    }

    private function request(): Request
    {
        // The route's parameters are taken from the input.
        $value = /** @param array<string> $found */ fn(array $found): string => rawurlencode(
            $this->input[$found[1]] ?? '',
        );
        $path = '/' . trim((string) preg_replace_callback('/\{(\w+)\??}/', $value, $this->route->uri()), '/');
        $server = ['REMOTE_ADDR' => $this->address ?? self::NO_ADDRESS];
        $request = Request::create(
            $path,
            (string) $this->route->methods()[0],
            Arr::undot($this->input),
            server: $server,
        );
        $request->query->add($request->request->all());
        $request->headers->add($this->headers);
        $route = (clone $this->route)->bind($request);

        return $request->setRouteResolver(static fn(): Route => $route);
    }
}
