<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use BackedEnum;
use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Symfony\Component\HttpFoundation\Response;
use UnitEnum;
use Weir\Internal\Part;
use Weir\Internal\Parts;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Login\LoginKey;
use Weir\Laravel\Migrate\FormerKeys;
use Weir\Laravel\Migrate\FormerPlaces;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;

use function count;
use function is_array;
use function is_string;

/**
 * A limiter as a route, a job or a call names it: what follows `weir:`. It finds the limits that this stands for, and
 * has the extension make a part of each.
 *
 * @internal
 * @psalm-import-type Described from Parts
 */
final readonly class Definition
{
    /** Who runs it: Weir's middleware for routes or jobs, one of Laravel's two that Weir replaces, or the facade. */
    public const WEIR = 'weir';
    public const THROTTLE = ThrottleRequests::class;
    public const REDIS_THROTTLE = ThrottleRequestsWithRedis::class;
    public const JOB = 'job';
    public const CODE = 'code';

    /** The limiter's name or numeric form, for events and logs. */
    public string $label;
    public bool $isThrottle;

    /**
     * @param list<string> $positional
     * @param array{cost?: int, algorithm?: string, isShadow?: bool} $options
     */
    public function __construct(
        public array $positional,
        public string $caller = self::WEIR,
        public array $options = [],
        public bool $knowsUser = true,
    ) {
        $this->label = $positional === [] ? '60,1' : implode(',', $positional);
        $this->isThrottle = $caller === self::THROTTLE || $caller === self::REDIS_THROTTLE;
    }

    /** For a limiter given as one string, which may be a name with a comma in it. */
    public static function of(string|UnitEnum $limiter, string $caller = self::CODE): self
    {
        $text = self::nameOf($limiter);
        $isName = self::callbackOf($text) !== null;

        return $isName ? new self([$text], $caller) : self::parse(explode(',', $text), $caller);
    }

    /** @param list<string> $arguments */
    public static function parse(array $arguments, string $caller = self::WEIR, bool $knowsUser = true): self
    {
        $positional = $options = [];
        foreach ($arguments as $argument) {
            [$name, $value] = explode('=', $argument, 2) + ['', ''];
            match ($name === $argument ? null : strtolower(trim($name))) {
                null => $positional[] = trim($argument),
                'cost' => $options['cost'] = max(1, Settings::whole('the option cost', $value)),
                'algorithm' => $options['algorithm'] = Settings::choice(
                    'the option algorithm',
                    $value,
                    Algorithm::cases(),
                ),
                'shadow' => $options['isShadow'] = Settings::isOn('the option shadow', $value),
                default => throw new ConfigurationException(
                    "Weir has no middleware option [{$name}]. It has cost, algorithm and shadow.",
                ),
            };
        }
        if (count($positional) > 3) {
            throw new ConfigurationException(
                "Weir does not know the argument [{$positional[3]}]: after limit, minutes and prefix come name=value options.",
            );
        }

        return new self($positional, $caller, $options, $knowsUser);
    }

    /** As Laravel spells an enum that names a limiter. */
    public static function nameOf(string|UnitEnum $limiter): string
    {
        return match (true) {
            $limiter instanceof BackedEnum => (string) $limiter->value,
            $limiter instanceof UnitEnum => $limiter->name,
            default => $limiter,
        };
    }

    /** RateLimiter::limiter() would put a limit's size into equal keys, so that a new plan lost its count. */
    public static function callbackOf(string $name): ?Closure
    {
        /** @var array<string, Closure> $callbacks */
        $callbacks = Internals::read(RateLimiter::class, 'limiters', Internals::service(RateLimiter::class));

        return $callbacks[$name] ?? null;
    }

    public static function unknown(string $name): ConfigurationException
    {
        return new ConfigurationException("Rate limiter [{$name}] is not defined. Define it with RateLimiter::for().");
    }

    /** Laravel 10 counts in minutes. */
    public static function secondsOf(Limit $limit): float
    {
        // @mago-expect analysis:non-existent-property
        // @mago-expect analysis:redundant-null-coalesce
        return (float) ($limit->decaySeconds ?? (60 * (float) $limit->decayMinutes));
    }

    /** @return list<Part>|Response A limiter may answer the request itself. */
    public function forRequest(Request $request): array|Response
    {
        $callback = $this->callback();
        if ($callback === null) {
            return NumericForm::parts($this, $request);
        }
        $given = $callback($request);

        return $given instanceof Response ? $given : $this->parts($given, $address = $request->ip(), $address);
    }

    /**
     * For a request, a job, or whatever else a named limiter takes. A response that the limiter returns is thrown.
     *
     * @return list<Part>
     */
    public function forSubject(mixed $subject): array
    {
        if ($subject instanceof Request) {
            $parts = $this->forRequest($subject);

            return $parts instanceof Response ? throw new HttpResponseException($parts) : $parts;
        }
        $callback = $this->callback();
        $isUser = $subject instanceof Authenticatable;
        if ($isUser && Client::standsForRequest($subject, $callback)) {
            return Client::partsOfUser($subject, $this);
        }
        $callback ??= throw self::unknown($this->label);
        $byIp = $this->caller === self::CODE ? app(Request::class)->ip() : null;

        // Its key is not compared with this address: a subject must have the same key wherever it is named.
        return $this->parts($isUser ? Client::limitsFor($subject, $callback) : $callback($subject), null, $byIp);
    }

    /**
     * Every part is made here, for routes, jobs, the facade and the commands.
     *
     * @param mixed $given A Limit, several or null.
     * @param string|null $address The request's, as the trusted proxies give it.
     * @param string|null $byIp The address that `byIp()` stands for.
     * @param array{scope?: string, holdSuffix?: ?string} $naming Where it is not a named limiter's.
     * @return list<Part>
     */
    public function parts(mixed $given, ?string $address, ?string $byIp, array $naming = []): array
    {
        $stores = Internals::service(Stores::class);
        if ($stores->limitsAreOff) {
            return [];
        }
        $store = $stores->store($this->isThrottle, $this->caller === self::REDIS_THROTTLE);
        [$settings, $isNew] = [$stores->setup['limits'], $stores->place['isNew'] ?? false];
        $limiter = Internals::service(RateLimiter::class);
        // Where `throttle` is not replaced, it charges the RateLimiter's count itself.
        $isReached = $settings['replacesThrottle'] || $this->caller === self::CODE;
        $limiter = $isReached && $limiter instanceof ReplacedRateLimiter ? $limiter : null;
        [$limits, $rotation] = [[], null];
        foreach (is_iterable($given ??= []) ? $given : [$given] as $limit) {
            if (!$limit instanceof Limit) {
                throw Settings::refusal("each limit of [{$this->label}]", 'a Limit', get_debug_type($limit));
            }
            if (!$limit instanceof Unlimited) {
                $limits[] = $this->describe($limit, $byIp, $limiter);
                $rotation ??= $limit->key instanceof LoginKey ? LoginKey::rotation() : null;
            }
        }
        $former = fn(): mixed => (
            (new FormerKeys($this, $byIp, is_array($given)))->of($limits) + FormerPlaces::of($store)
        );
        $run = [
            'scope' => rawurlencode($this->label),
            'holdSuffix' => '',
            'address' => $address,
            'byIp' => $byIp,
            'isNew' => $isNew,
            'rotation' => $rotation,
            // A route learns of these in its decision's own round trip.
            'appliesClears' => $this->caller === self::CODE || $this->caller === self::JOB,
            ...$this->options,
            ...$naming,
        ];

        return Parts::of($store, $settings, $former, $limits, $run);
    }

    /**
     * @param ReplacedRateLimiter|null $limiter If that has to reach Laravel's own Limits.
     * @return Described
     */
    private function describe(Limit $limit, ?string $byIp, ?ReplacedRateLimiter $limiter): array
    {
        $key = $limit->key instanceof ClientAddress ? null : $limit->key ?? '';
        $text = $key === null || is_string($key) ? $key : Keys::text($key);
        $isWeirs = $limit instanceof WeirLimit;

        return [
            'limit' => $limit,
            'key' => $text,
            'isByIp' => $key === null,
            'login' => $key instanceof LoginKey ? $key->digest($byIp) : null,
            'size' => (int) $limit->maxAttempts,
            'seconds' => self::secondsOf($limit),
            'hasAfter' => isset($limit->afterCallback),
            'options' => $isWeirs ? $this->optionsOf($limit) : null,
            'rateLimiterKey' => $isWeirs || $text === null ? null : $limiter?->keyOfThrottle($this->label, $text),
        ];
    }

    /** @return array<string, scalar|null> */
    private function optionsOf(WeirLimit $limit): array
    {
        $options = $limit->options;
        if (isset($options['period'])) {
            $options['timezone'] ??= (string) (config('app.timezone') ?? 'UTC');
        }
        $hasAlgorithm = isset($options['algorithm']) || ($options['leaseSeconds'] ?? 0.0) !== 0.0;

        return $hasAlgorithm && ($options['period'] ?? $options['holdSeconds'] ?? null) !== null
            ? throw new ConfigurationException(
                "A calendar or concurrent limit of [{$this->label}] takes neither an algorithm nor a lease.",
            )
            : $options;
    }

    private function callback(): ?Closure
    {
        // Before a limiter can fail for a class that it names.
        Stores::requireExtension();

        return count($this->positional) === 1 ? self::callbackOf($this->label) : null;
    }
}
