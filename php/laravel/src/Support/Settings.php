<?php

declare(strict_types=1);

namespace Weir\Laravel\Support;

use BackedEnum;
use Illuminate\Container\Container;
use Illuminate\Contracts\Config\Repository as Config;
use SensitiveParameter;
use Weir\Laravel\Algorithm;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Testing\TestControls;
use Weir\OnFailure;

/**
 * Reads config/weir.php as people type it: strings from `.env`, any letter case, stray spaces. An empty value
 * is one that is not set.
 *
 * @internal
 */
final class Settings
{
    private static ?self $current = null;

    private ?Algorithm $algorithm = null;
    private ?OnFailure $onFailure = null;

    /** @param array<array-key, mixed> $values */
    private function __construct(
        #[SensitiveParameter]
        private readonly array $values,
    ) {}

    /** Ask for each decision: a running worker's settings may change. */
    public static function current(): self
    {
        return self::in(self::config());
    }

    /** @return array<array-key, mixed> All of the application's. */
    public static function config(): array
    {
        /** @var Config $config */
        $config = Internals::service('config');

        return $config->all();
    }

    /**
     * The same object for as long as they stay the same.
     *
     * @param array<array-key, mixed> $config All of it.
     */
    public static function in(#[SensitiveParameter] array $config): self
    {
        $values = (array) ($config['weir'] ?? []);

        if (self::$current === null || self::$current->values !== $values) {
            self::$current = new self($values);
        }

        return self::$current;
    }

    /** Whether an application's test has called `Weir::disable()`. */
    public static function limitsAreOff(): bool
    {
        $app = Container::getInstance();

        return $app->resolved(TestControls::class) && $app->make(TestControls::class)->limitsAreOff;
    }

    public function text(string $key): ?string
    {
        $text = isset($this->values[$key]) ? trim($this->secret($key)) : '';

        return $text === '' ? null : $text;
    }

    /** As `text`, but spaces count. */
    public function secret(string $key): string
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

    public function flag(string $key, bool $default = false): bool
    {
        $value = $this->values[$key] ?? $default;
        if (is_bool($value)) {
            return $value;
        }
        $text = $this->text($key);

        return $text === null ? $default : self::isOn("weir.{$key}", $text);
    }

    public function number(string $key, float $default): float
    {
        $value = $this->values[$key] ?? $default;
        if (is_float($value)) {
            return $value;
        }
        $value = $this->text($key) ?? $default;

        return is_numeric($value) ? (float) $value : throw self::refusal("weir.{$key}", 'a number', $value);
    }

    public function onFailure(): OnFailure
    {
        return $this->onFailure ??= $this->enum('on_failure', OnFailure::Local);
    }

    public function algorithm(): Algorithm
    {
        return $this->algorithm ??= $this->enum('algorithm', Algorithm::SlidingWindow);
    }

    public static function isOn(string $subject, string $text): bool
    {
        $isOn = filter_var($text, FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE);

        return $isOn ?? throw self::refusal($subject, 'true or false', $text);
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

    /**
     * @template T of BackedEnum
     * @param T $default
     * @return T
     */
    private function enum(string $key, BackedEnum $default): BackedEnum
    {
        $value = $this->values[$key] ?? $default->value;
        if ($value === $default->value) {
            return $default;
        }
        $text = $value instanceof BackedEnum ? (string) $value->value : $this->text($key);

        /** @var T */
        return $text === null ? $default : self::choice("weir.{$key}", $text, $default::cases());
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
