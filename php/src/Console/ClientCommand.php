<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Illuminate\Support\Arr;
use Illuminate\Support\Facades\Facade;
use InvalidArgumentException;
use RuntimeException;
use Stringable;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\Internal\Check;
use Weir\Laravel\Internal\ClientAddress;
use Weir\Laravel\Internal\Resolver;

use function Weir\ip_key;

/**
 * A command about one client. It makes up the request that the client would send, and runs the limiter on it.
 *
 * @internal
 */
abstract class ClientCommand extends Command
{
    protected const CLIENT = '
        {limiter : What follows "throttle:" or "weir:" on the route, such as api or 60,1}
        {--user= : The id of the signed-in user}
        {--guard= : The guard whose provider has that user}
        {--ip= : The address of the client}
        {--header=* : A header, as "Name: value"}
        {--input=* : A field of the request, as name=value}
        {--domain= : The domain of the route, if it has one}
        {--only= : Just the limit with this name}
        {--json : Print JSON}';

    /** Stands in for `--ip`, so that limits which go by the address can be recognised. No client has it. */
    private const NO_ADDRESS = '192.0.2.0';

    /** @return list<Check> */
    protected function checks(): array
    {
        $resolver = $this->laravel->make(Resolver::class);
        /** @var string $limiter */
        $limiter = $this->argument('limiter');
        $arguments = $resolver->argumentsOf($limiter);
        $checks = $this->asClient(static fn(Request $request): array|Response => $resolver->forRequest($arguments, $request));
        if ($checks instanceof Response) {
            throw new RuntimeException("The limiter answers this client itself, with status {$checks->getStatusCode()}.");
        }

        return Check::named($checks, $this->text('only'));
    }

    protected function lacksAddress(Check $check): bool
    {
        $key = $check->limit->key;

        return $this->text('ip') === null && (
            $key instanceof ClientAddress
            || (is_string($key) || $key instanceof Stringable) && str_contains((string) $key, self::NO_ADDRESS)
        );
    }

    /**
     * Does something to each limit that is this client's own.
     *
     * @param Closure(Check): void $change
     * @return array<string, mixed>
     */
    protected function changeEach(string $done, Closure $change): array
    {
        $limits = [];
        foreach ($this->checks() as $check) {
            $skipped = match (true) {
                $this->lacksAddress($check) => 'it goes by the address: pass --ip',
                in_array($check->limit->key, ['', null], strict: true) && $this->text('only') === null
                    => 'it has no key, so all clients share it: name it with --only',
                default => null,
            };
            if ($skipped === null) {
                $change($check);
            }
            $limits[] = ['name' => $check->name, 'window_seconds' => $check->windowSeconds, 'skipped' => $skipped];
            $this->say("{$check->name} ({$check->windowSeconds} s): " . ($skipped === null ? $done : "skipped, as {$skipped}"));
        }
        $changedAny = in_array(null, array_column($limits, 'skipped'), strict: true);

        return ['limits' => $limits] + ($changedAny ? [] : ['error' => 'No limit applies to this client alone.']);
    }

    private function text(string $option): ?string
    {
        $value = $this->option($option);

        return is_string($value) && trim($value) !== '' ? trim($value) : null;
    }

    /**
     * Limiters may use `request()` and `auth()`, so the application sees the client for that long.
     *
     * @template T
     * @param Closure(Request): T $work
     * @return T
     */
    private function asClient(Closure $work): mixed
    {
        [$request, $user] = [$this->request(), $this->user()];
        $auth = $this->laravel->make(AuthManager::class);
        [$ownRequest, $ownGuard] = [$this->laravel->make('request'), $auth->getDefaultDriver()];
        $this->useRequest($request);
        try {
            $auth->forgetGuards()->shouldUse($this->text('guard'));
            if ($user !== null) {
                $auth->guard()->setUser($user);
                $request->setUserResolver(static fn(): Authenticatable => $user);
            }

            return $work($request);
        } finally {
            $auth->forgetGuards()->shouldUse($ownGuard);
            $this->useRequest($ownRequest);
        }
    }

    private function useRequest(mixed $request): void
    {
        $this->laravel->instance('request', $request);
        Facade::clearResolvedInstance('request');
    }

    private function request(): Request
    {
        [$address, $headers, $input] = [$this->text('ip'), $this->pairs('header', ':'), $this->pairs('input', '=')];
        if ($address === null && $this->text('user') === null && $headers === [] && $input === []) {
            throw new InvalidArgumentException('Name the client with --user, --ip, --header or --input.');
        }
        if ($address !== null) {
            ip_key($address);
        }
        $request = Request::create('/', 'POST', Arr::undot($input), server: ['REMOTE_ADDR' => $address ?? self::NO_ADDRESS]);
        $request->query->add($request->request->all());
        $request->headers->add($headers);
        $route = (new Route('POST', '/', ['domain' => $this->text('domain')]))->bind($request);

        return $request->setRouteResolver(static fn(): Route => $route);
    }

    private function user(): ?Authenticatable
    {
        $id = $this->text('user');
        if ($id === null) {
            return null;
        }
        $auth = $this->laravel->make(AuthManager::class);
        $guard = $this->text('guard') ?? $auth->getDefaultDriver();
        $provider = $auth->createUserProvider((string) (config("auth.guards.{$guard}.provider") ?? 'users'));

        return $provider?->retrieveById($id) ?? throw new InvalidArgumentException("The guard [{$guard}] has no user [{$id}].");
    }

    /** @return array<string, string> */
    private function pairs(string $option, string $separator): array
    {
        $pairs = [];
        foreach ((array) $this->option($option) as $given) {
            $pair = explode($separator, (string) $given, 2);
            if (count($pair) < 2) {
                throw new InvalidArgumentException("Give --{$option} as name{$separator}value.");
            }
            $pairs[trim($pair[0])] = trim($pair[1]);
        }

        return $pairs;
    }
}
