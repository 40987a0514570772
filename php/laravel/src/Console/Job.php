<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Closure;
use Illuminate\Database\Eloquent\Model;
use InvalidArgumentException;
use ReflectionClass;
use ReflectionNamedType;
use ReflectionProperty;

/**
 * A job, or another subject of a limiter, as an operator describes one.
 *
 * @internal
 */
final class Job
{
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
