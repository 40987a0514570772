<?php

declare(strict_types=1);

namespace Weir\Laravel\Support;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Foundation\Application;
use ReflectionException;
use ReflectionProperty;
use Weir\Laravel\ConfigurationException;

/**
 * The one way in which Weir reads what Laravel does not make public.
 *
 * @internal
 */
final class Internals
{
    /** @var array<string, array<string, ReflectionProperty>> */
    private static array $properties = [];
    private static ?Closure $readInstance = null;
    private static ?Closure $readBinding = null;

    /**
     * What the container's `make` returns, in a tenth of the time if it holds an instance. Each decision looks its
     * services up, as Octane and packages for tenants make them anew.
     *
     * @template T
     * @param class-string<T>|string $name
     * @return T
     */
    public static function service(string $name): mixed
    {
        /** @var Closure(Container, string): T $read */
        $read =
            self::$readInstance ??= Closure::bind(
                static fn(Container $app, string $name): mixed => $app->instances[$name] ?? $app->make($name),
                null,
                Container::class,
            );

        return $read(Container::getInstance(), $name);
    }

    /** Whether the container would make this with that closure and nothing else. */
    public static function isBoundTo(string $name, ?Closure $maker): bool
    {
        /** @var Closure(Container, string): mixed $read */
        $read =
            self::$readBinding ??= Closure::bind(
                static fn(Container $app, string $name): mixed => (
                    $app->instances[$name] ?? $app->aliases[$name] ?? $app->extenders[$name] ?? $app->bindings[$name]['concrete']
                    ?? null
                ),
                null,
                Container::class,
            );

        return $read(Container::getInstance(), $name) === $maker;
    }

    /**
     * @param class-string $class
     * @param object|null $object Null for a static property.
     */
    public static function read(string $class, string $property, ?object $object = null): mixed
    {
        try {
            return (self::$properties[$class][$property] ??= new ReflectionProperty($class, $property))->getValue(
                $object,
            );
        } catch (ReflectionException $missing) {
            $version = Application::VERSION;

            throw new ConfigurationException(
                "Weir reads {$class}::\${$property}, which Laravel {$version} does not have. Upgrade weir/laravel.",
                previous: $missing,
            );
        }
    }

    /** The object that called the method that calls this. */
    public static function caller(): ?object
    {
        /** @var object|null */
        return debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT | DEBUG_BACKTRACE_IGNORE_ARGS, 3)[2]['object'] ?? null;
    }
}
