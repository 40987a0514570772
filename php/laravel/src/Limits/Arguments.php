<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use BackedEnum;
use UnitEnum;
use Weir\Laravel\Algorithm;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Support\Settings;

/**
 * What follows the colon in a route's middleware.
 *
 * @internal
 */
final readonly class Arguments
{
    /** The limiter's name or numeric form, for events and logs. */
    public string $label;

    /** @param list<string> $positional */
    public function __construct(
        public array $positional,
        public ?int $cost = null,
        public ?Algorithm $algorithm = null,
        public bool $knowsUser = true,
        public bool $isShadow = false,
        public Caller $caller = Caller::Middleware,
    ) {
        $this->label = $positional === [] ? '60,1' : implode(',', $positional);
    }

    /** @param list<string> $arguments */
    public static function withOptions(array $arguments, Caller $caller = Caller::Middleware): self
    {
        $positional = [];
        $cost = null;
        $algorithm = null;
        $isShadow = false;
        foreach ($arguments as $argument) {
            if (!str_contains($argument, '=')) {
                $positional[] = trim($argument);
                continue;
            }
            [$option, $value] = explode('=', $argument, 2);
            match (strtolower(trim($option))) {
                'cost' => $cost = max(1, Settings::whole('the option cost', $value)),
                'algorithm' => $algorithm = Settings::choice('the option algorithm', $value, Algorithm::cases()),
                'shadow' => $isShadow = self::isOn($value),
                default => throw new ConfigurationException(
                    "Weir has no middleware option [{$option}]. It has cost, algorithm and shadow.",
                ),
            };
        }
        if (count($positional) > 3) {
            throw new ConfigurationException(
                "Weir does not know the argument [{$positional[3]}]: after limit, minutes and prefix come name=value options.",
            );
        }

        return new self($positional, $cost, $algorithm, isShadow: $isShadow, caller: $caller);
    }

    /** As Laravel spells an enum that names a limiter. */
    public static function nameOf(string|UnitEnum $limiter): string
    {
        return match (true) {
            $limiter instanceof BackedEnum => (string) $limiter->value,
            $limiter instanceof UnitEnum => $limiter->name,
            default => $limiter,
        };
    }

    public function beforeAuthentication(): self
    {
        return new self($this->positional, $this->cost, $this->algorithm, knowsUser: false, isShadow: $this->isShadow);
    }

    private static function isOn(string $value): bool
    {
        return (
            filter_var($value, FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE) ?? throw Settings::refusal(
                'the option shadow',
                'true or false',
                $value,
            )
        );
    }
}
