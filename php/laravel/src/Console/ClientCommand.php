<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Request;
use Illuminate\Routing\Route;
use Illuminate\Routing\Router;
use InvalidArgumentException;
use RuntimeException;
use Stringable;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\Limits\ClientAddress;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Laravel\Log\Announcer;

use function Weir\ip_key;

/**
 * A command about one client and one limiter.
 *
 * @internal
 */
abstract class ClientCommand extends Command
{
    protected const LIMITER = ' {limiter : What follows "throttle:" or "weir:" on the route, such as api or 60,1}';
    protected const CLIENT = '
        {--user= : The id of the signed-in user}
        {--guard= : The guard whose provider has that user}
        {--ip= : The address of the client}
        {--header=* : A header, as "Name: value"}
        {--input=* : A field of the request, as name=value}
        {--route= : The name or path pattern of the route; --input sets its parameters}
        {--domain= : The domain of the route, if it has one}
        {--job= : For a limiter of jobs, the class of one; --input sets its properties}
        {--only= : Just the limit with this name}
        {--json : Print JSON}';

    protected const NEEDS_ADDRESS = 'it goes by the address: pass --ip';

    /** @return list<Part> */
    protected function parts(): array
    {
        $limiter = $this->limiter();
        $job = $this->text('job');
        if ($job !== null) {
            $parts = $limiter->forSubject(Job::make($job, $this->pairs('input', '=')));

            return Parts::named($parts, $this->text('only'));
        }
        $isRouted = $this->laravel->make(RouteCheck::class)->confirm($limiter);
        $callback = Definition::callbackOf($limiter->label);
        if (!$isRouted && $callback !== null && Job::isTakenBy($callback) && !$this->takesUser($this->user())) {
            throw new InvalidArgumentException(
                "The limiter [{$limiter->label}] takes a job, not a request. Name its class with --job, and the "
                . 'properties that the limiter reads with --input=name=value.',
            );
        }

        return Parts::named($this->limitsOf($this->client()), $this->text('only'));
    }

    protected static function label(Part $part): string
    {
        return "{$part->name} (" . (is_string($part->span()) ? $part->span() : "{$part->window} s") . ')';
    }

    protected function lacksAddress(Part $part): bool
    {
        $key = $part->limit->key;

        return (
            $this->text('ip') === null
            && (
                $key instanceof ClientAddress
                || (is_string($key) || $key instanceof Stringable)
                && str_contains((string) $key, Client::NO_ADDRESS)
            )
        );
    }

    /**
     * Does something to each limit that is this client's own.
     *
     * @param Closure(Part): string $change Says what it did.
     * @return array<string, mixed>
     */
    protected function changeEach(Closure $change): array
    {
        $parts = $this->parts();
        $state = static fn(Part $part): string => "{$part->name} {$part->window} {$part->key}";
        // A limiter that cannot run for a made-up client shows no key to be shared.
        $shared =
            $this->text('only') === null && $this->text('job') === null
                ? rescue(
                    fn(): mixed => array_map($state, $this->limitsOf($this->client()->stranger())),
                    [],
                    report: false,
                )
                : [];

        $limits = [];
        foreach ($parts as $part) {
            $skipped = match (true) {
                $this->lacksAddress($part) => self::NEEDS_ADDRESS,
                in_array($state($part), $shared, strict: true)
                    => 'other clients seem to have the same key: name the client more fully, or the limit with --only',
                default => null,
            };
            $result = $skipped === null ? $change($part) : "skipped, as {$skipped}";
            $limits[] = [
                'name' => $part->name,
                'window_seconds' => $part->window,
                'skipped' => $skipped,
                'result' => $result,
            ];
            $this->say(self::label($part) . ": {$result}");
        }
        $changedAny = in_array(null, array_column($limits, 'skipped'), strict: true);

        return ['limits' => $limits] + ($changedAny ? [] : ['error' => 'No limit applies to this client alone.']);
    }

    /** As its own denials would have it. Null for a client that has neither a user nor an address. */
    protected function clientLabel(): ?string
    {
        return (
            $this->text('job') === null && ($this->text('user') ?? $this->text('ip')) !== null
                ? $this->client()->send($this->laravel, Announcer::label(...))
                : null
        );
    }

    private function client(): Client
    {
        [$user, $address] = [$this->user(), $this->text('ip')];
        [$headers, $input] = [$this->pairs('header', ':'), $this->pairs('input', '=')];
        if ($user === null && $address === null && $headers === [] && $input === []) {
            throw new InvalidArgumentException(
                'Name the client with --user, --ip, --header, --input or --job.'
                . ($this->hasOption('label') ? ' Give a label of weir:denied as --label="user 42".' : ''),
            );
        }
        if ($address !== null) {
            ip_key($address);
        }

        return new Client($user, $this->text('guard'), $address, $headers, $input, $this->route());
    }

    private function route(): Route
    {
        $given = $this->text('route');
        if ($given === null) {
            return new Route('POST', '/', ['domain' => $this->text('domain')]);
        }
        foreach ($this->laravel->make(Router::class)->getRoutes()->getRoutes() as $route) {
            if ($route->getName() === $given || trim($route->uri(), '/') === trim($given, '/')) {
                return $route;
            }
        }

        throw new InvalidArgumentException("There is no route [{$given}]. See route:list.");
    }

    private function limiter(): Definition
    {
        /** @var string $limiter */
        $limiter = $this->argument('limiter');

        return Definition::of(trim($limiter));
    }

    /** @return list<Part> */
    private function limitsOf(Client $client): array
    {
        $limiter = $this->limiter();
        $parts = $client->send($this->laravel, fn(Request $request): mixed => $this->takesUser($client->user)
            ? $limiter->forSubject($client->user)
            : $limiter->forRequest($request));

        return $parts instanceof Response
            ? throw new RuntimeException(
                "The limiter answers this client itself, with status {$parts->getStatusCode()}.",
            )
            : $parts;
    }

    private function takesUser(?Authenticatable $user): bool
    {
        $callback = Definition::callbackOf($this->limiter()->label);

        return (
            $user !== null
            && $callback !== null
            && Job::isTakenBy($callback)
            && Job::accepts($callback, $user::class)
        );
    }

    protected function text(string $option): ?string
    {
        $value = $this->option($option);

        return is_string($value) && trim($value) !== '' ? trim($value) : null;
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

        return (
            $provider?->retrieveById($id) ?? throw new InvalidArgumentException(
                "The guard [{$guard}] has no user [{$id}].",
            )
        );
    }

    /** @return array<string, string> */
    private function pairs(string $option, string $separator): array
    {
        $pairs = [];
        /** @var list<string> $values */
        $values = $this->option($option);
        foreach ($values as $given) {
            $pair = explode($separator, $given, 2);
            if (count($pair) < 2) {
                throw new InvalidArgumentException("Give --{$option} as name{$separator}value.");
            }
            $pairs[trim($pair[0])] = trim($pair[1]);
        }

        return $pairs;
    }
}
