<?php

declare(strict_types=1);

namespace Weir\Laravel\Support;

use BackedEnum;
use SensitiveParameter;
use SensitiveParameterValue;
use Weir\Laravel\Algorithm;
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
    private SensitiveParameterValue $values;

    /** @param array<array-key, mixed> $config All of the application's. */
    public function __construct(#[SensitiveParameter] array $config)
    {
        $this->values = new SensitiveParameterValue((array) ($config['weir'] ?? []));
    }

    public static function current(): self
    {
        return new self(Internals::config());
    }

    /** @return list<string> APP_PREVIOUS_KEYS. */
    public static function previousKeys(): array
    {
        $keys = array_filter((array) config('app.previous_keys'));

        return array_values(array_map(static fn(mixed $key): string => trim((string) $key), $keys));
    }

    public function text(string $key): ?string
    {
        $text = trim($this->secret($key));

        return $text === '' ? null : $text;
    }

    /** As `text`, but spaces count. */
    public function secret(string $key): string
    {
        $value = $this->value($key) ?? '';

        return is_scalar($value) ? (string) $value : throw self::refusal("weir.{$key}", 'a string', $value);
    }

    /** @return array<array-key, mixed> */
    public function options(string $key): array
    {
        $value = $this->value($key) ?? [];

        return is_array($value) ? $value : throw self::refusal("weir.{$key}", 'an array', $value);
    }

    public function flag(string $key, bool $default = false): bool
    {
        $value = $this->value($key);
        if (is_bool($value)) {
            return $value;
        }

        return $this->text($key) === null ? $default : self::isOn("weir.{$key}", $this->secret($key));
    }

    public function number(string $key, float $default): float
    {
        $value = $this->text($key) ?? $default;

        return is_numeric($value) ? (float) $value : throw self::refusal("weir.{$key}", 'a number', $value);
    }

    public function onFailure(): string
    {
        return self::choice('weir.on_failure', $this->text('on_failure') ?? 'local', OnFailure::cases());
    }

    public function algorithm(): string
    {
        return self::choice('weir.algorithm', $this->text('algorithm') ?? 'sliding-window', Algorithm::cases());
    }

    public function replacesLaravels(): bool
    {
        return $this->flag('replace_throttle') || $this->flag('replace_rate_limiter');
    }

    public static function isOn(string $subject, string $text): bool
    {
        $isOn = filter_var($text, FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE);

        return $isOn ?? throw self::refusal($subject, 'true or false', $text);
    }

    /**
     * `Token_Bucket`, `token bucket` and `tokenBucket` all give `token-bucket`.
     *
     * @param list<BackedEnum> $cases
     */
    public static function choice(string $subject, string $text, array $cases): string
    {
        $names = array_map(static fn(BackedEnum $case): string => (string) $case->value, $cases);
        $plain = static fn(string $name): string => str_replace(['-', '_', ' '], '', strtolower(trim($name)));
        $byPlain = array_combine(array_map($plain, $names), $names);

        return $byPlain[$plain($text)] ?? throw self::refusal($subject, 'one of ' . implode(', ', $names), $text);
    }

    public static function whole(string $subject, string $text): int
    {
        $whole = filter_var($text, FILTER_VALIDATE_INT, FILTER_NULL_ON_FAILURE);

        return $whole ?? throw self::refusal($subject, 'a whole number', $text);
    }

    public static function refusal(string $subject, string $expected, mixed $given): ConfigurationException
    {
        $shown = is_string($given) ? addcslashes($given, "\0..\37\177") : get_debug_type($given);

        return new ConfigurationException("Weir needs {$subject} to be {$expected}, not [{$shown}].");
    }

    private function value(string $key): mixed
    {
        $value = $this->values->getValue()[$key] ?? null;

        return $value instanceof BackedEnum ? $value->value : $value;
    }
}
