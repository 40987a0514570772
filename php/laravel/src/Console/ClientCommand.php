<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Request;
use InvalidArgumentException;
use RuntimeException;
use Stringable;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Limits\Check;
use Weir\Laravel\Limits\ClientAddress;
use Weir\Laravel\Limits\Resolver;

use function Weir\ip_key;

/**
 * A command about one client and one limiter.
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
        {--job= : For a limiter of jobs, the class of one; --input sets its properties}
        {--only= : Just the limit with this name}
        {--json : Print JSON}';

    protected const NEEDS_ADDRESS = 'it goes by the address: pass --ip';

    /** @return list<Check> */
    protected function checks(): array
    {
        [$resolver, $limiter, $job] = [$this->laravel->make(Resolver::class), $this->limiter(), $this->text('job')];
        if ($job !== null) {
            $checks = $resolver->forSubject($limiter, Job::make($job, $this->pairs('input', '=')));

            return Check::named($checks, $this->text('only'));
        }
        $isRouted = $this->laravel->make(RouteCheck::class)->confirm($limiter);
        $callback = $resolver->callbackOf($limiter->label);
        if (!$isRouted && $callback !== null && Job::isTakenBy($callback) && !$this->takesUser($this->user())) {
            throw new InvalidArgumentException(
                "The limiter [{$limiter->label}] takes a job, not a request. Name its class with --job, and the "
                . 'properties that the limiter reads with --input=name=value.',
            );
        }

        return Check::named($this->limitsOf($this->client()), $this->text('only'));
    }

    protected static function label(Check $check): string
    {
        return (
            "{$check->name} (" . (is_string($check->rule->span) ? $check->rule->span : "{$check->rule->window} s") . ')'
        );
    }

    protected function lacksAddress(Check $check): bool
    {
        $key = $check->limit->key;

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
     * @param Closure(Check): string $change Says what it did.
     * @return array<string, mixed>
     */
    protected function changeEach(Closure $change): array
    {
        $checks = $this->checks();
        $state = static fn(Check $check): string => "{$check->name} {$check->rule->window} {$check->key}";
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
        foreach ($checks as $check) {
            $skipped = match (true) {
                $this->lacksAddress($check) => self::NEEDS_ADDRESS,
                in_array($state($check), $shared, strict: true)
                    => 'other clients seem to have the same key: name the client more fully, or the limit with --only',
                default => null,
            };
            $result = $skipped === null ? $change($check) : "skipped, as {$skipped}";
            $limits[] = [
                'name' => $check->name,
                'window_seconds' => $check->rule->window,
                'skipped' => $skipped,
                'result' => $result,
            ];
            $this->say(self::label($check) . ": {$result}");
        }
        $changedAny = in_array(null, array_column($limits, 'skipped'), strict: true);

        return ['limits' => $limits] + ($changedAny ? [] : ['error' => 'No limit applies to this client alone.']);
    }

    private function client(): Client
    {
        [$user, $address] = [$this->user(), $this->text('ip')];
        [$headers, $input] = [$this->pairs('header', ':'), $this->pairs('input', '=')];
        if ($user === null && $address === null && $headers === [] && $input === []) {
            throw new InvalidArgumentException('Name the client with --user, --ip, --header, --input or --job.');
        }
        if ($address !== null) {
            ip_key($address);
        }

        return new Client($user, $this->text('guard'), $address, $headers, $input, $this->text('domain'));
    }

    private function limiter(): Arguments
    {
        /** @var string $limiter */
        $limiter = $this->argument('limiter');

        return $this->laravel->make(Resolver::class)->argumentsOf(trim($limiter));
    }

    /** @return list<Check> */
    private function limitsOf(Client $client): array
    {
        [$resolver, $limiter] = [$this->laravel->make(Resolver::class), $this->limiter()];
        $checks = $client->send($this->laravel, fn(Request $request): mixed => $this->takesUser($client->user)
            ? $resolver->forSubject($limiter, $client->user)
            : $resolver->forRequest($limiter, $request));

        return $checks instanceof Response
            ? throw new RuntimeException(
                "The limiter answers this client itself, with status {$checks->getStatusCode()}.",
            )
            : $checks;
    }

    private function takesUser(?Authenticatable $user): bool
    {
        $callback = $this->laravel->make(Resolver::class)->callbackOf($this->limiter()->label);

        return (
            $user !== null
            && $callback !== null
            && Job::isTakenBy($callback)
            && Job::accepts($callback, $user::class)
        );
    }

    private function text(string $option): ?string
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
