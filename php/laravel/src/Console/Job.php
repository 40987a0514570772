<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Database\Eloquent\Model;
use Illuminate\Http\Request;
use InvalidArgumentException;
use ReflectionClass;
use ReflectionFunction;
use ReflectionNamedType;
use ReflectionProperty;

/**
 * A job, or another subject of a limiter, as an operator describes one.
 *
 * @internal
 */
final class Job
{
    /** Given a request, a limiter for something else would fail, or read nulls and name another key. */
    public static function isTakenBy(Closure $limiter): bool
    {
        $parameter = (new ReflectionFunction($limiter))->getParameters()[0] ?? null;
        return (
            $parameter !== null
            && !self::accepts($limiter, Request::class)
            && preg_match('/^(r|req|request|_)$/i', $parameter->name) !== 1
        );
    }

    /** Whether the limiter's parameter has a type, and that takes this class. */
    public static function accepts(Closure $limiter, string $class): bool
    {
        $type = (string) ((new ReflectionFunction($limiter))->getParameters()[0] ?? null)?->getType();
        $isParent = static fn(string $parent): bool => is_a($class, $parent, allow_string: true);

        return array_filter(explode('|', ltrim($type, '?')), $isParent) !== [];
    }

    /** @param array<string, string> $values Of its properties. A model is given by its id. */
    public static function make(string $class, array $values): object
    {
        if (!class_exists($class)) {
            throw new InvalidArgumentException("There is no class [{$class}].");
        }
        if (is_subclass_of($class, Model::class)) {
            /** @var Model */
            return $class::query()->where($values)->sole();
        }
        $reflection = new ReflectionClass($class);
        $job = $reflection->newInstanceWithoutConstructor();
        foreach ($reflection->getProperties() as $property) {
            if (!$property->isStatic() && !$property->hasType() && $property->getDefaultValue() === null) {
                self::forget($job, $property);
            }
        }
        foreach ($values as $name => $value) {
            if (!$reflection->hasProperty($name)) {
                throw new InvalidArgumentException("The class [{$class}] has no property [{$name}].");
            }
            $property = $reflection->getProperty($name);
            $type = $property->getType();
            $model = $type instanceof ReflectionNamedType ? $type->getName() : '';
            $property->setValue(
                $job,
                is_subclass_of($model, Model::class) ? $model::query()->findOrFail($value) : $value,
            );
        }

        return $job;
    }

    /** So that a limiter which reads it fails, as it does for a typed one. */
    private static function forget(object $job, ReflectionProperty $property): void
    {
        /** @var Closure(): void $unset */
        $unset = Closure::bind(
            static function () use ($job, $property): void {
                // @mago-expect analysis:string-member-selector
                // @mago-expect analysis:ambiguous-object-property-access
                unset($job->{$property->name});
            },
            null,
            $property->class,
        );
        $unset();
    }
}
