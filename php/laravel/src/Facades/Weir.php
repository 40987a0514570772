<?php

declare(strict_types=1);

namespace Weir\Laravel\Facades;

use Closure;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Facade;
use PHPUnit\Framework\Assert;
use UnitEnum;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limiters;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Only;
use Weir\Laravel\Log\Announcer;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Testing\TestControls;
use Weir\Laravel\Testing\TestRequest;

/**
 * The methods for an application's tests are its own, so they work while it is mocked too.
 *
 * @method static \Weir\Decision attempt(string|\UnitEnum $limiter, mixed $request = null)
 * @method static \Weir\Decision peek(string|\UnitEnum $limiter, mixed $request = null, ?string $only = null)
 * @method static list<array{name: ?string, limit: int, used: int, remaining: int, resetsAt: \Carbon\CarbonImmutable, lockedOut: bool}> usage(string|\UnitEnum $limiter, mixed $subject = null)
 * @method static void charge(string|\UnitEnum $limiter, int $cost, mixed $request = null, ?string $only = null)
 * @method static bool reset(string|\UnitEnum $limiter, mixed $request = null, ?string $only = null)
 * @method static bool block(string|\UnitEnum $limiter, float $seconds, mixed $request = null, ?string $only = null)
 * @method static bool unblock(string|\UnitEnum $limiter, mixed $request = null, ?string $only = null)
 * @method static void settle(string $name, int $cost)
 * @method static \Weir\Decision|null decision(?string $name = null)
 * @method static string|null nameOf(\Weir\Decision|\Weir\Laravel\Events\RecordedDecision $decision)
 *
 * @see Limiters
 */
final class Weir extends Facade
{
    /**
     * Adds what the callback returns to each denied client's label, as in "address 203.0.113.7 as ada@example.com".
     *
     * @param Closure(\Illuminate\Http\Request): mixed $callback Null or an empty string adds nothing.
     */
    public static function labelUsing(Closure $callback): void
    {
        app()->instance(Announcer::LABEL_ENDING, $callback);
    }

    /** Admits everything, for the rest of the test or until `enable`. */
    public static function disable(): void
    {
        self::controls()->stores->limitsAreOff = true;
    }

    public static function enable(): void
    {
        self::controls()->stores->limitsAreOff = false;
    }

    /**
     * Uses up all that a client has left.
     *
     * @param mixed $request Or another subject. By default a request from this user, else the test's, at this address.
     */
    public static function exhaust(
        string|UnitEnum $limiter,
        mixed $request = null,
        ?string $only = null,
        ?Authenticatable $user = null,
        string $ip = '127.0.0.1',
    ): void {
        self::controls()->withExtension();
        $request = match (true) {
            $request === null => TestRequest::signedIn(Request::create('/', server: ['REMOTE_ADDR' => $ip]), $user),
            $request instanceof Request => TestRequest::signedIn(TestRequest::routed(clone $request), $user),
            default => $request,
        };
        $definition = Definition::of($limiter);
        $parts = $definition->forSubject($request);
        if ($parts === []) {
            throw new ConfigurationException("No limit of [{$definition->label}] applies to this client.");
        }
        foreach (Only::of($parts, $only) as $part) {
            $part->exhaust();
        }
    }

    /** @param int|null $times Null for at least once. */
    public static function assertDenied(string|UnitEnum $limiter, ?int $times = null, ?string $only = null): void
    {
        self::controls()->withExtension()->assertDenied(Definition::nameOf($limiter), $times, $only);
    }

    public static function assertNotDenied(string|UnitEnum $limiter, ?string $only = null): void
    {
        self::controls()->withExtension();
        $name = Definition::nameOf($limiter);
        // A misspelt name would never have denied.
        $isNumeric = preg_match('/^\d|[,|]/', $name) === 1;
        Assert::assertTrue(
            $isNumeric || Definition::callbackOf($name) !== null,
            "The limiter [{$name}] is not defined.",
        );
        self::assertDenied($limiter, 0, $only);
    }

    /** For a mock to return. `Decision::unlimited()` is one that allows. */
    public static function denial(float $retryAfter = 60): Decision
    {
        self::controls()->withExtension();
        $store = Stores::current();
        [$limiter, $key] = [new FixedWindowLimiter($store, 1, $retryAfter, aligned: false), random_bytes(16)];
        $limiter->allow($key);

        return $limiter->peek($key);
    }

    protected static function getFacadeAccessor(): string
    {
        return Limiters::class;
    }

    private static function controls(): TestControls
    {
        return app(TestControls::class)->inTest();
    }
}
