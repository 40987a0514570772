<?php

declare(strict_types=1);

namespace Weir\Laravel\Support;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Contracts\Config\Repository as Config;
use Illuminate\Foundation\Application;
use Illuminate\Routing\Router;
use ReflectionException;
use ReflectionProperty;
use Weir\Laravel\ConfigurationException;

/**
 * The one way in which Weir reaches what Laravel does not make public. It extends the container only to see into it.
 *
 * @internal
 */
abstract class Internals extends Container
{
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
        /** @var T */
        return self::$instance->instances[$name] ?? app($name);
    }

    /** @return array<array-key, mixed> All of the application's. */
    public static function config(): array
    {
        /** @var Config $config */
        $config = self::$instance->instances['config'] ?? app('config');

        return $config->all();
    }

    /** What the container has made or been given under this name, if anything. */
    public static function made(string $name): ?object
    {
        return self::$instance->instances[$name] ?? null;
    }

    /** `instance`, without a word to those who listen for it. */
    public static function keep(string $name, object $object): void
    {
        self::$instance->instances[$name] = $object;
    }

    /** `bindIf`, in a tenth of the time. */
    public static function bindLightly(string $class, Closure $maker, bool $isShared): void
    {
        self::$instance->bindings[$class] ??= ['concrete' => $maker, 'shared' => $isShared];
    }

    /** `rebinding`, which would also make what is bound now. */
    public static function whenRebound(string $name, Closure $callback): void
    {
        self::$instance->reboundCallbacks[$name][] = $callback;
    }

    /** `prependToMiddlewarePriority`, which would also overwrite what other packages have told the router. */
    public static function sortFirst(object $kernel, Router $router, string $middleware): void
    {
        $priority = new ReflectionProperty($kernel, 'middlewarePriority');
        /** @var list<string> $order */
        $order = $priority->getValue($kernel);
        if (!in_array($middleware, $order, strict: true)) {
            $priority->setValue($kernel, $router->middlewarePriority = [$middleware, ...$order]);
        }
    }

    /** Whether the container would make this with that closure and nothing else. */
    public static function isBoundTo(string $name, ?Closure $maker): bool
    {
        $app = self::$instance;

        return (
            ($app->instances[$name] ?? $app->aliases[$name] ?? $app->extenders[$name] ?? null) === null
            && ($app->bindings[$name]['concrete'] ?? null) === $maker
        );
    }

    /**
     * @param class-string $class
     * @param object|null $object Null for a static property.
     */
    public static function read(string $class, string $property, ?object $object = null): mixed
    {
        try {
            // A cast shows a protected property in a fraction of reflection's time.
            return (
                ((array) $object)["\0*\0{$property}"] ?? (new ReflectionProperty($class, $property))->getValue($object)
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
