<?php

declare(strict_types=1);

namespace Weir\Laravel\Middleware;

use Closure;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Throwable;
use UnitEnum;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Http\Refusal;
use Weir\Laravel\Http\StreamSlots;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\UnitOfWork;
use Weir\Laravel\StandIn\StandInServiceProvider;
use Weir\Laravel\StandIn\Throttle;

/** The `weir` middleware. Extending Laravel's gives it the same place in the priority list. */
class RateLimit extends ThrottleRequests
{
    /** Routes have few forms, but code that calls `handle` itself may make up any number. */
    private const MOST_KNOWN = 256;
    private const REMAINING = 'X-RateLimit-Remaining';

    /** @var array<string, Definition> */
    private array $known = [];

    /** @internal It needs none of what Laravel's is given. */
    public function __construct() {}

    /** `RateLimit::limiter('api', cost: 10)` is `weir:api,cost=10`. */
    public static function limiter(
        string|UnitEnum $name,
        ?int $cost = null,
        ?Algorithm $algorithm = null,
        bool $shadow = false,
    ): string {
        return self::spell([Definition::nameOf($name)], $cost, $algorithm, $shadow);
    }

    /** `RateLimit::of(60, minutes: 1)` is `weir:60,1`. */
    public static function of(
        int|string $maxAttempts,
        float $minutes = 1,
        string $prefix = '',
        ?int $cost = null,
        ?Algorithm $algorithm = null,
        bool $shadow = false,
    ): string {
        return self::spell(
            [(string) $maxAttempts, (string) $minutes, ...($prefix === '' ? [] : [$prefix])],
            $cost,
            $algorithm,
            $shadow,
        );
    }

    /**
     * @param Request $request
     * @param string|int|float ...$arguments
     * @return mixed
     */
    public function handle(mixed $request, Closure $next, mixed ...$arguments): mixed
    {
        if (count($this->known) > self::MOST_KNOWN) {
            $this->known = [];
        }
        $definition =
            $this->known[implode(',', $arguments)] ??= $this->read(array_map(strval(...), array_values($arguments)));
        if (!extension_loaded('weir') && StandInServiceProvider::applies()) {
            return app(Throttle::class)->pass($request, $next, $definition);
        }
        $parts = $definition->forRequest($request);
        if ($parts instanceof Response) {
            return $parts;
        }

        return $parts === [] ? $next($request) : self::pass($request, $next, Outcome::attempt($definition, $parts));
    }

    /** Laravel calls this once the response has been sent. */
    public function terminate(Request $request): void
    {
        UnitOfWork::current()->terminate($request);
    }

    /**
     * @internal
     * @param list<string> $arguments
     */
    protected function read(array $arguments): Definition
    {
        return Definition::parse($arguments);
    }

    private static function pass(Request $request, Closure $next, Outcome $outcome): mixed
    {
        $unit = UnitOfWork::current();
        if ($unit->hasMissed($request)) {
            return $unit->handle($request, static fn(): mixed => self::pass($request, $next, $outcome));
        }
        $unit->add($outcome, isOwn: true);
        try {
            $outcome->announce($request);
            $response = $outcome->decision->allowed
                ? $next($request)
                : throw Refusal::of($outcome->afterListeners(), $request);
            if ($response instanceof Response) {
                self::putHeaders($response, self::judge($outcome, $response));
            }
        } catch (Throwable $failure) {
            $outcome->decision->release();

            throw $failure;
        }
        if ($response instanceof StreamedResponse && $outcome->holdsSlots()) {
            StreamSlots::releaseAfter($response, $outcome->decision);
        }

        return $response;
    }

    /**
     * Refunds the limits whose `after()` says that this response doesn't count.
     *
     * @return array<string, string> The headers of the limit that is then the tightest, of those that have any.
     */
    private static function judge(Outcome $outcome, Response $response): array
    {
        $tightest = [];
        $decisions = count($outcome->parts) === 1 ? [$outcome->decision] : $outcome->decision->parts();
        foreach ($outcome->parts as $place => $part) {
            $isRefunded = isset($part->limit->afterCallback) && !($part->limit->afterCallback)($response);
            if ($isRefunded) {
                $decisions[$place]->refund();
            }
            $headers = $part->sendsHeaders
                ? Outcome::headersOf($part, $decisions[$place], $isRefunded ? $part->cost : 0)
                : [];
            if (
                $headers !== []
                && (int) $headers[self::REMAINING] < (int) ($tightest[self::REMAINING] ?? PHP_INT_MAX)
            ) {
                $tightest = $headers;
            }
        }

        return $tightest;
    }

    /** @param array<string, string> $headers */
    private static function putHeaders(Response $response, array $headers): void
    {
        if ($headers === []) {
            return;
        }
        $inner = $response->headers->get(self::REMAINING);
        // An inner middleware's headers stay if its limit is tighter, or if it denied the request.
        $innerDenied =
            $inner !== null && ($response->getStatusCode() === 429 || $response->headers->has('Retry-After'));
        if ($inner === null || !$innerDenied && (int) $inner > (int) $headers[self::REMAINING]) {
            foreach ($headers as $name => $value) {
                $response->headers->set($name, $value);
            }
        }
    }

    /** @param list<string> $arguments */
    private static function spell(array $arguments, ?int $cost, ?Algorithm $algorithm, bool $shadow): string
    {
        if ($cost !== null) {
            $arguments[] = "cost={$cost}";
        }
        if ($algorithm !== null) {
            $arguments[] = "algorithm={$algorithm->value}";
        }
        if ($shadow) {
            $arguments[] = 'shadow=true';
        }

        return static::class . ':' . implode(',', $arguments);
    }
}
