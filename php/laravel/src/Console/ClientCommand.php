<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Routing\Route;
use Illuminate\Routing\Router;
use InvalidArgumentException;
use RuntimeException;
use Weir\Console;
use Weir\Laravel\Limits\Client;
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
        {--only= : Only the limit with this name}
        {--json : Print JSON}';
    protected const LABEL_OR_CLIENT = '
        {limiter? : What follows "throttle:" or "weir:" on the route; not needed with --label}
        {--label= : The client, exactly as weir:denied shows it, such as "user 42"}
        {--force : Do not ask first}' . self::CLIENT;

    protected const NEEDS_ADDRESS = 'it goes by the address: pass --ip';
    private const IS_SHARED = 'other clients seem to have the same key: name the client more fully, or the limit with --only';

    /** Null if the client is named by a limiter and a request instead. */
    protected function givenLabel(): ?string
    {
        $label = $this->option('label');
        if (is_string($label) === is_string($this->argument('limiter'))) {
            throw new InvalidArgumentException(
                'Give either --label, as weir:denied shows it, or a limiter and a client.',
            );
        }

        return is_string($label) ? $label : null;
    }

    /** @return list<Part> */
    protected function parts(): array
    {
        [$limiter, $job] = [$this->limiter(), $this->text('job')];
        if ($job !== null) {
            return Parts::named($limiter->forSubject(Job::make($job, $this->pairs('input', '='))), $this->text('only'));
        }
        $callback = Definition::callbackOf($limiter->label);
        $parts = /** @return list<Part> */ fn(): array => Parts::named(
            $this->client()->parts($limiter),
            $this->text('only'),
        );
        $areWeirLimits = static fn(): bool => $callback !== null
        && !in_array(null, array_column($parts(), 'own'), strict: true);
        $isRouted = $this->laravel->make(RouteCheck::class)->confirm($limiter, $areWeirLimits);
        if (!$isRouted && Client::takesOtherThanRequest($callback) && !Client::takes($callback, $this->user())) {
            throw new InvalidArgumentException(
                "The limiter [{$limiter->label}] takes a job, not a request. Name its class with --job, and the "
                . 'properties that the limiter reads with --input=name=value.',
            );
        }

        return $parts();
    }

    protected function lacksAddress(Part $part): bool
    {
        return $this->text('ip') === null && Client::goesByAddress($part);
    }

    /**
     * Does something to each limit that is this client's own.
     *
     * @param list<Part> $parts
     * @param Closure(Part): string $change Says what it did.
     */
    protected function changeEach(Console $console, array $parts, Closure $change): void
    {
        $count = static fn(Part $part): string => "{$part->name} {$part->window} {$part->key}";
        $strangers = fn(): mixed => array_map($count, $this->client()->stranger()->parts($this->limiter()));
        // A limiter that cannot run for a made-up client shows no key to be shared.
        $shared = ($this->text('only') ?? $this->text('job')) === null ? (array) rescue($strangers, report: false) : [];
        $limits = [];
        foreach ($parts as $part) {
            $skipped = match (true) {
                $this->lacksAddress($part) => self::NEEDS_ADDRESS,
                in_array($count($part), $shared, strict: true) => self::IS_SHARED,
                default => null,
            };
            $limits[] = self::tell(
                $console,
                $part,
                $skipped === null ? $change($part) : "skipped, as {$skipped}",
                $skipped,
            );
        }
        $console->note(['limits' => $limits]);
        if (!in_array(null, array_column($limits, 'skipped'), strict: true)) {
            throw new RuntimeException('No limit applies to this client alone.');
        }
    }

    /** @return array<string, mixed> The same for `--json`. */
    protected static function tell(Console $console, Part $part, string $result, ?string $skipped = null): array
    {
        $span = $part->span();
        $console->say("{$part->name} (" . (is_string($span) ? $span : "{$part->window} s") . "): {$result}");

        return ['name' => $part->name, 'window_seconds' => $part->window, 'skipped' => $skipped, 'result' => $result];
    }

    /** As its own denials would have it. Null for a client that has neither a user nor an address. */
    protected function clientLabel(): ?string
    {
        $hasLabel = $this->text('job') === null && ($this->text('user') ?? $this->text('ip')) !== null;

        return $hasLabel ? $this->client()->send(Announcer::label(...)) : null;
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

        return new Client($user, $address, $headers, $input, $this->route());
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
        return Definition::of(trim((string) filter_var($this->argument('limiter'))));
    }

    private function user(): ?Authenticatable
    {
        $id = $this->text('user');
        if ($id === null) {
            return null;
        }
        $auth = $this->laravel->make(AuthManager::class);
        $guard = $this->text('guard') ?? $auth->getDefaultDriver();
        $user = $auth->createUserProvider((string) (config("auth.guards.{$guard}.provider") ?? 'users'))?->retrieveById(
            $id,
        );

        return $user ?? throw new InvalidArgumentException("The guard [{$guard}] has no user [{$id}].");
    }

    /** @return array<string, string> */
    private function pairs(string $option, string $separator): array
    {
        $pairs = [];
        /** @var list<string> $values */
        $values = $this->option($option);
        foreach ($values as $given) {
            $pair = array_map(trim(...), explode($separator, $given, 2));
            $pairs[$pair[0]] = $pair[1] ?? throw new InvalidArgumentException(
                "Give --{$option} as name{$separator}value.",
            );
        }

        return $pairs;
    }
}
