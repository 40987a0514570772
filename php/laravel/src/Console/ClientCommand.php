<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Routing\Route;
use Illuminate\Routing\Router;
use InvalidArgumentException;
use Weir\Console;
use Weir\Internal\Part;
use Weir\Laravel\Limit;
use Weir\Laravel\Limits\Client;
use Weir\Laravel\Limits\ClientAddress;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Keys;
use Weir\Laravel\Limits\Only;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Store\Stores;

/**
 * A command about one client and one limiter.
 *
 * @internal
 */
final class ClientCommand extends Command
{
    private const LIMITER = '{limiter : What follows "throttle:" or "weir:" on the route, such as api or 60,1}';
    private const LIMITER_OR_LABEL = '{limiter? : What follows "throttle:" or "weir:" on the route; not needed with --label}
        {--label= : The client, exactly as weir:denied shows it, such as "user 42"}
        {--force : Do not ask first}';
    private const CLIENT = '
        {--user= : The id of the signed-in user}
        {--guard= : The guard whose provider has that user}
        {--ip= : The address of the client}
        {--header=* : A header, as "Name: value"}
        {--input=* : A field of the request, as name=value}
        {--route= : The name or path pattern of the route; --input sets its parameters}
        {--domain= : The domain of the route, if it has one}
        {--job= : For a limiter of jobs, the class of one; --input sets its properties}
        {--only= : Only the limit with this name}';

    private const NEEDS_ADDRESS = 'it goes by the address: pass --ip';
    private const IS_SHARED = 'other clients seem to have the same key: name the client more fully, or the limit with --only';

    /** @return list<self> */
    public static function all(): array
    {
        [$client, $clientOrLabel] = [self::LIMITER . self::CLIENT, self::LIMITER_OR_LABEL . self::CLIENT];

        return [
            new self("weir:inspect {$client}", 'Show where a client stands with each limit, without charging anything'),
            new self(
                "weir:reset {$clientOrLabel}",
                'Free a client: lift its lock-outs, and clear its limits. A quota is cleared only if you say so',
            ),
            new self(
                "weir:block {$client} {--seconds=3600 : How long the lock-out lasts}",
                'Lock a client out of a limiter',
            ),
            new self("weir:unblock {$clientOrLabel}", "Only lift a client's lock-outs"),
        ];
    }

    protected function act(Console $console): void
    {
        [$store, $command, $only] = [Stores::current(), $this->getName(), $this->text('only')];
        $label = $this->hasOption('label') ? $this->option('label') : null;
        if (is_string($label) === is_string($this->argument('limiter'))) {
            throw new InvalidArgumentException(
                'Give either --label, as weir:denied shows it, or a limiter and a client.',
            );
        }
        if (is_string($label)) {
            $command === 'weir:reset'
                ? $console->reset($store, $label, $only)
                : $console->unblock($store, $label, $only);

            return;
        }
        $console->open($store);
        $limits = $this->limits(mustBeOwn: $command !== 'weir:inspect');
        if ($command === 'weir:inspect') {
            // A question would be answered by the failure policy, which does not name the cause.
            $store->ping();
        }
        match ($command) {
            'weir:reset' => $console->resetLimits($limits, isNamed: $only !== null),
            'weir:block' => $console->blockLimits($limits, $this->text('seconds'), $this->label()),
            'weir:unblock' => $console->unblockLimits($limits),
            default => $console->inspectLimits($limits),
        };
    }

    /**
     * @param bool $mustBeOwn Whether to skip a limit that other clients share.
     * @return list<array{part: Part, skipped: ?string}>
     */
    private function limits(bool $mustBeOwn): array
    {
        $parts = $this->parts();
        $count = static fn(Part $part): string => "{$part->name} {$part->window} {$part->key}";
        $strangers = fn(): mixed => array_map($count, $this->client()->stranger()->parts($this->limiter()));
        // A limiter that cannot run for a made-up client shows no key to be shared.
        $looks = $mustBeOwn && ($this->text('only') ?? $this->text('job')) === null;
        [$shared, $limits] = [$looks ? (array) rescue($strangers, report: false) : [], []];
        $lacksAddress = $this->text('ip') === null;
        $elsewhere = $lacksAddress && $this->text('job') === null
            ? $this->client()->keysElsewhere($this->limiter())
            : array_column($parts, 'key');
        foreach ($parts as $part) {
            $skipped = match (true) {
                $lacksAddress && $part->limit()->key instanceof ClientAddress,
                !in_array($part->key, $elsewhere, strict: true),
                    => self::NEEDS_ADDRESS,
                in_array($count($part), $shared, strict: true) => self::IS_SHARED,
                default => null,
            };
            $limits[] = ['part' => $part, 'skipped' => $skipped];
        }

        return $limits;
    }

    /** @return list<Part> */
    private function parts(): array
    {
        [$limiter, $job, $only] = [$this->limiter(), $this->text('job'), $this->text('only')];
        if ($job !== null) {
            return Only::of($limiter->forSubject(Job::make($job, $this->pairs('input', '='))), $only);
        }
        $callback = Definition::callbackOf($limiter->label);
        $parts = /** @return list<Part> */ fn(): array => Only::of($this->client()->parts($limiter), $only);
        $areWeirLimits = static fn(): bool => $callback !== null
        && collect($parts())->every(static fn(Part $part): bool => $part->limit() instanceof Limit);
        $isRouted = app(RouteCheck::class)->confirm($limiter, $areWeirLimits);
        if (!$isRouted && Client::takesOtherThanRequest($callback) && !Client::takes($callback, $this->user())) {
            throw new InvalidArgumentException(
                "The limiter [{$limiter->label}] takes a job, not a request. Name its class with --job, and the "
                . 'properties that the limiter reads with --input=name=value.',
            );
        }

        return $parts();
    }

    /** As its own denials would have it. Null for a client that has neither a user nor an address. */
    private function label(): ?string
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
        if ($address !== null && Keys::network($address) === '') {
            throw new InvalidArgumentException("--ip must be an IPv4 or IPv6 address, not [{$address}].");
        }

        return new Client($user, $address, $headers, $input, $this->route());
    }

    private function route(): Route
    {
        $given = $this->text('route');
        if ($given === null) {
            return new Route('POST', '/', ['domain' => $this->text('domain')]);
        }
        foreach (app(Router::class)->getRoutes()->getRoutes() as $route) {
            if ($route->getName() === $given || trim($route->uri(), '/') === trim($given, '/')) {
                return $route;
            }
        }

        throw new InvalidArgumentException("There is no route [{$given}]. See route:list.");
    }

    private function limiter(): Definition
    {
        return Definition::of((string) $this->text('limiter'));
    }

    private function user(): ?Authenticatable
    {
        $id = $this->text('user');
        if ($id === null) {
            return null;
        }
        $auth = app(AuthManager::class);
        $guard = $this->text('guard') ?? $auth->getDefaultDriver();
        $provider = $auth->createUserProvider((string) (config("auth.guards.{$guard}.provider") ?? 'users'));
        $user = config("auth.guards.{$guard}") === null ? null : $provider?->retrieveById($id);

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
