<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Contracts\Container\Container;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Illuminate\Support\Arr;
use Illuminate\Support\Facades\Facade;

/**
 * A client as an operator describes one, and the request that it would send.
 *
 * @internal
 */
final readonly class Client
{
    /** Stands in for an unknown address, so that limits which go by the address can be recognised. No client has it. */
    public const NO_ADDRESS = '192.0.2.0';

    /**
     * @param array<string, string> $headers
     * @param array<string, string> $input
     */
    public function __construct(
        public ?Authenticatable $user,
        private ?string $guard,
        private ?string $address,
        private array $headers,
        private array $input,
        private Route $route,
    ) {}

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

        return new self(
            $user,
            $this->guard,
            $this->address === null ? null : self::NO_ADDRESS,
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
     * @return T
     */
    public function send(Container $app, Closure $work): mixed
    {
        [$request, $user, $auth] = [$this->request(), $this->user, $app->make(AuthManager::class)];
        [$ownRequest, $ownGuard] = [$app->make(Request::class), $auth->getDefaultDriver()];
        $use = static function (Request $request, string $guard) use ($app, $auth): void {
            $app->instance('request', $request);
            Facade::clearResolvedInstance('request');
            $auth->forgetGuards()->shouldUse($guard);
        };
        try {
            $use($request, $this->guard ?? $ownGuard);
            if ($user !== null) {
                $auth->guard()->setUser($user);
                $request->setUserResolver(static fn(): Authenticatable => $user);
            }

            return $work($request);
        } finally {
            $use($ownRequest, $ownGuard);
        }
    }

    /** The route's parameters are taken from the input. */
    private function path(): string
    {
        $value = /** @param array<string> $found */ fn(array $found): string => rawurlencode(
            $this->input[$found[1]] ?? '',
        );

        return '/' . trim((string) preg_replace_callback('/\{(\w+)\??}/', $value, $this->route->uri()), '/');
    }

    private function request(): Request
    {
        $request = Request::create(
            $this->path(),
            (string) $this->route->methods()[0],
            Arr::undot($this->input),
            server: [
                'REMOTE_ADDR' => $this->address ?? self::NO_ADDRESS,
            ],
        );
        $request->query->add($request->request->all());
        $request->headers->add($this->headers);
        $route = (clone $this->route)->bind($request);

        return $request->setRouteResolver(static fn(): Route => $route);
    }
}
