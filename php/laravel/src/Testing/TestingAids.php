<?php

declare(strict_types=1);

namespace Weir\Laravel\Testing;

use Illuminate\Container\Container;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Contracts\Auth\Factory as Auth;
use Illuminate\Http\Request;
use PHPUnit\Framework\Assert;
use UnitEnum;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Store\Stores;

/**
 * The facade's methods for an application's tests. They work while it is mocked too.
 *
 * @internal
 */
trait TestingAids
{
    /** Admits everything, for the rest of the test or until `enable`. */
    public static function disable(): void
    {
        self::controls()->limitsAreOff = true;
    }

    public static function enable(): void
    {
        self::controls()->limitsAreOff = false;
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
        $app = Container::getInstance();
        $request ??= Request::create('/', server: ['REMOTE_ADDR' => $ip])->setUserResolver(
            static fn(?string $guard = null): mixed => $user ?? $app->make(Auth::class)->guard($guard)->user(),
        );
        $definition = Definition::of($limiter);
        $parts = $definition->forSubject($request);
        if ($parts === []) {
            throw new ConfigurationException("No limit of [{$definition->label}] applies to this client.");
        }
        foreach (Part::named($parts, $only) as $part) {
            foreach ($part->states as ['limiter' => $state, 'key' => $key]) {
                $state->wait($key, 0, $state->peek($key, 0)->remaining);
            }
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

    private static function controls(): TestControls
    {
        return Container::getInstance()->make(TestControls::class)->inTest();
    }
}
