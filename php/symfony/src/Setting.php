<?php

declare(strict_types=1);

namespace Weir\Symfony;

use ValueError;

/**
 * Reads a value as YAML, the environment or a database gives it. Each method returns null for one that is not set.
 *
 * @internal
 */
final class Setting
{
    public static function seconds(string $name, mixed $value): ?float
    {
        return self::isUnset($value)
            ? null
            : (float) self::parsed($name, $value, FILTER_VALIDATE_FLOAT, 'a number of seconds');
    }

    public static function count(string $name, mixed $value): ?int
    {
        return self::isUnset($value) ? null : (int) self::parsed($name, $value, FILTER_VALIDATE_INT, 'a whole number');
    }

    public static function flag(string $name, mixed $value): ?bool
    {
        return self::isUnset($value) ? null : (bool) self::parsed($name, $value, FILTER_VALIDATE_BOOL, 'true or false');
    }

    public static function word(string $name, mixed $value): ?string
    {
        return match (true) {
            self::isUnset($value) => null,
            is_string($value) => strtr(strtolower(trim($value)), '-', '_'),
            default => throw self::refusal($name, $value, 'a word'),
        };
    }

    /**
     * @param array<array-key, mixed> $given
     * @param list<string> $known
     */
    public static function refuseOthers(array $given, array $known): void
    {
        foreach (array_diff(array_keys(array_filter($given)), $known) as $option) {
            throw new ValueError("Weir has no option \"{$option}\".");
        }
    }

    private static function isUnset(mixed $value): bool
    {
        return $value === null || is_string($value) && trim($value) === '';
    }

    private static function parsed(string $name, mixed $value, int $filter, string $expected): int|float|bool
    {
        /** @var int|float|bool|null $parsed */
        $parsed = is_bool($value) && $filter !== FILTER_VALIDATE_BOOL
            ? null
            : filter_var($value, $filter, FILTER_NULL_ON_FAILURE);

        return $parsed ?? throw self::refusal($name, $value, $expected);
    }

    private static function refusal(string $name, mixed $value, string $expected): ValueError
    {
        $given = is_scalar($value) ? var_export($value, return: true) : get_debug_type($value);

        return new ValueError("{$name} must be {$expected}, not {$given}.");
    }
}
