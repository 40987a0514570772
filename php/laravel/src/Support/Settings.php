<?php

declare(strict_types=1);

namespace Weir\Laravel\Support;

use BackedEnum;
use Weir\Laravel\ConfigurationException;
use Weir\OnFailure;

/**
 * Reads config/weir.php as people type it: strings from `.env`, any letter case, stray spaces. An empty value
 * is one that is not set.
 *
 * @internal
 */
final readonly class Settings
{
    /** @param array<array-key, mixed> $values */
    public function __construct(
        #[\SensitiveParameter]
        private array $values,
    ) {}

    public static function current(): self
    {
        return new self((array) Services::config()->get('weir'));
    }

    public function text(string $key): ?string
    {
        $text = trim($this->secret($key) ?? '');

        return $text === '' ? null : $text;
    }

    /** As `text`, but spaces count. */
    public function secret(string $key): ?string
    {
        $value = $this->values[$key] ?? '';
        if (!is_scalar($value)) {
            throw self::refusal("weir.{$key}", 'a string', $value);
        }

        return (string) $value;
    }

    /** @return array<array-key, mixed> */
    public function options(string $key): array
    {
        $value = $this->values[$key] ?? [];

        return is_array($value) ? $value : throw self::refusal("weir.{$key}", 'an array', $value);
    }

    public function flag(string $key): bool
    {
        $value = $this->text($key);

        return (
            filter_var($value ?? '', FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE) ?? throw self::refusal(
                "weir.{$key}",
                'true or false',
                $value,
            )
        );
    }

    public function number(string $key, float $default): float
    {
        $value = $this->text($key) ?? $default;

        return is_numeric($value) ? (float) $value : throw self::refusal("weir.{$key}", 'a number', $value);
    }

    /**
     * @template T of BackedEnum
     * @param list<T> $cases
     * @return T|null
     */
    public function enum(string $key, array $cases): ?BackedEnum
    {
        $value = $this->values[$key] ?? null;
        $text = $value instanceof BackedEnum ? (string) $value->value : $this->text($key);

        return $text === null ? null : self::choice("weir.{$key}", $text, $cases);
    }

    public function onFailure(): OnFailure
    {
        return $this->enum('on_failure', OnFailure::cases()) ?? OnFailure::Local;
    }

    /**
     * `Token_Bucket`, `token bucket` and `tokenBucket` all mean `token-bucket`.
     *
     * @template T of BackedEnum
     * @param list<T> $cases
     * @return T
     */
    public static function choice(string $subject, string $text, array $cases): BackedEnum
    {
        $names = array_map(static fn(BackedEnum $case): string => (string) $case->value, $cases);
        $plain = static fn(string $name): string => str_replace(['-', '_', ' '], '', strtolower(trim($name)));
        $index = array_search($plain($text), array_map($plain, $names), strict: true);

        return $index === false
            ? throw self::refusal($subject, 'one of ' . implode(', ', $names), $text)
            : $cases[$index];
    }

    public static function whole(string $subject, string $text): int
    {
        return (
            filter_var($text, FILTER_VALIDATE_INT, FILTER_NULL_ON_FAILURE) ?? throw self::refusal(
                $subject,
                'a whole number',
                $text,
            )
        );
    }

    public static function refusal(string $subject, string $expected, mixed $given): ConfigurationException
    {
        $shown = is_string($given) ? addcslashes($given, "\0..\37\177") : get_debug_type($given);

        return new ConfigurationException("Weir needs {$subject} to be {$expected}, not [{$shown}].");
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
