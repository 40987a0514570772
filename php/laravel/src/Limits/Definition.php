<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use BackedEnum;
use Closure;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Container\Container;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Request;
use Symfony\Component\HttpFoundation\Response;
use UnitEnum;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Compat\ComputedWindows;
use Weir\Laravel\Compat\RateLimiterCounts;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Login\LoginKey;
use Weir\Laravel\Migrate\FormerCounts;
use Weir\Laravel\Migrate\FormerNames;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;

/**
 * A limiter as a route, a job or a call names it: what follows `weir:`. It finds the limits that this stands for.
 *
 * @internal
 */
final readonly class Definition
{
    /** Who runs it: Weir's middleware for routes or jobs, one of Laravel's two that Weir replaces, or the facade. */
    public const WEIR = 'weir';
    public const THROTTLE = 'throttle';
    public const REDIS_THROTTLE = 'redis throttle';
    public const JOB = 'job';
    public const CODE = 'code';

    /** The limiter's name or numeric form, for events and logs. */
    public string $label;
    public bool $isThrottle;

    /** @param list<string> $positional */
    public function __construct(
        public array $positional,
        public string $caller = self::WEIR,
        public ?int $cost = null,
        public ?Algorithm $algorithm = null,
        public bool $isShadow = false,
        public bool $knowsUser = true,
    ) {
        $this->label = $positional === [] ? '60,1' : implode(',', $positional);
        $this->isThrottle = $caller === self::THROTTLE || $caller === self::REDIS_THROTTLE;
    }

    /** For a limiter given as one string, which may be a name with a comma in it. */
    public static function of(string|UnitEnum $limiter, string $caller = self::CODE): self
    {
        $text = self::nameOf($limiter);

        return (
            self::callbackOf($text) === null ? self::parse(explode(',', $text), $caller) : new self([$text], $caller)
        );
    }

    /** @param list<string> $arguments */
    public static function parse(array $arguments, string $caller = self::WEIR, bool $knowsUser = true): self
    {
        $positional = [];
        $cost = null;
        $algorithm = null;
        $isShadow = false;
        foreach ($arguments as $argument) {
            if (!str_contains($argument, '=')) {
                $positional[] = trim($argument);
                continue;
            }
            [$option, $value] = explode('=', $argument, 2);
            match (strtolower(trim($option))) {
                'cost' => $cost = max(1, Settings::whole('the option cost', $value)),
                'algorithm' => $algorithm = Settings::choice('the option algorithm', $value, Algorithm::cases()),
                'shadow' => $isShadow = Settings::isOn('the option shadow', $value),
                default => throw new ConfigurationException(
                    "Weir has no middleware option [{$option}]. It has cost, algorithm and shadow.",
                ),
            };
        }
        if (count($positional) > 3) {
            throw new ConfigurationException(
                "Weir does not know the argument [{$positional[3]}]: after limit, minutes and prefix come name=value options.",
            );
        }

        return new self($positional, $caller, $cost, $algorithm, $isShadow, $knowsUser);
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
        $limiter = Internals::service(RateLimiter::class);
        /** @var array<string, Closure> $callbacks */
        $callbacks = Internals::read(RateLimiter::class, 'limiters', $limiter);

        return $callbacks[$name] ?? null;
    }

    public static function unknown(string $name): ConfigurationException
    {
        return new ConfigurationException("Rate limiter [{$name}] is not defined. Define it with RateLimiter::for().");
    }

    /** @return list<Part>|Response A limiter may answer the request itself. */
    public function forRequest(Request $request): array|Response
    {
        $callback = $this->callback();
        if ($callback === null) {
            return NumericForm::parts($this, $request);
        }
        $given = $callback($request);

        return $given instanceof Response ? $given : $this->forLimits($given, $request);
    }

    /**
     * @param mixed $given What the named limiter has returned for this request.
     * @return list<Part>
     */
    public function forLimits(mixed $given, Request $request): array
    {
        $address = $request->ip();

        return $this->parts($given, rawurlencode($this->label), address: $address, byIp: $address);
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
        $byIp = $this->caller === self::CODE ? Container::getInstance()->make(Request::class)->ip() : null;

        $given = $isUser ? Client::limitsFor($subject, $callback) : $callback($subject);

        // Its key is not compared with this address: a subject must have the same key wherever it is named.
        return $this->parts($given, rawurlencode($this->label), byIp: $byIp);
    }

    /**
     * Every part is made here, for routes, jobs, the facade and the commands.
     *
     * @param mixed $given A Limit, several or null.
     * @param string $scope The limiter's part of each name: printable ASCII.
     * @param string|null $holdSuffix What ends the names of the counts that hold windows; null if none is ever needed.
     * @param string|null $address The request's, as the trusted proxies give it.
     * @param string|null $byIp The address that `byIp()` stands for.
     * @return list<Part>
     */
    public function parts(
        mixed $given,
        string $scope,
        ?string $holdSuffix = '',
        ?string $address = null,
        ?string $byIp = null,
    ): array {
        if (Settings::limitsAreOff()) {
            return [];
        }
        $store = $this->isThrottle ? Stores::forThrottle($this->caller === self::REDIS_THROTTLE) : Stores::current();
        $settings = Settings::current();
        $parts = [];
        $longest = 0.0;
        $given ??= [];
        foreach (is_iterable($given) ? $given : [$given] as $limit) {
            if (!$limit instanceof Limit) {
                throw Settings::refusal("each limit of [{$this->label}]", 'a Limit', get_debug_type($limit));
            }
            if (!$limit instanceof Unlimited) {
                $parts[] = $part = new Part($limit, Keys::of($limit->key, $address, $byIp), $scope, $this, $settings);
                $longest = max($longest, $part->window, $part->own->lockoutSeconds ?? 0.0);
            }
        }
        States::assign($parts, $store, $this, $holdSuffix, $address);
        if (Stores::looksBack($store, $longest)) {
            FormerCounts::ofParts($parts, $store, new FormerNames($this, $address, $byIp, is_array($given)));
        }
        // A route learns of these in its decision's own round trip.
        if ($this->caller === self::CODE || $this->caller === self::JOB) {
            RateLimiterCounts::applyClears($parts);
        }

        $counted = [];
        foreach ($parts as $part) {
            if ($part->limit->key instanceof LoginKey && Stores::looksBeforeRotation($store, $longest)) {
                FormerCounts::ofLogin($part, $store, $byIp);
            }
            if (!$part->hasWindow()) {
                ComputedWindows::dropClosed($part);
            }
            if ($part->states !== []) {
                $counted[] = $part;
            }
        }

        return $counted;
    }

    private function callback(): ?Closure
    {
        // Before a limiter can fail for a class that it names.
        Stores::requireExtension();

        return count($this->positional) === 1 ? self::callbackOf($this->label) : null;
    }
}
