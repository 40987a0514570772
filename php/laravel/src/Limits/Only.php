<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Weir\Internal\Part;
use Weir\Laravel\ConfigurationException;

/**
 * Picks the parts that `only:` or `--only` means: those with that `named()` or that full name.
 *
 * @internal
 */
final class Only
{
    /**
     * @param list<Part> $parts
     * @return array<int, Part> By their places. All of them if the name is null.
     */
    public static function matching(array $parts, ?string $name): array
    {
        return array_filter($parts, static fn(Part $part): bool => in_array(
            $name,
            [null, $part->name, $part->givenName],
            strict: true,
        ));
    }

    /**
     * @param list<Part> $parts
     * @return list<Part>
     */
    public static function of(array $parts, ?string $name): array
    {
        $named = array_values(self::matching($parts, $name));
        $names = implode(', ', array_column($parts, 'name'));

        return $named === [] && $parts !== []
            ? throw new ConfigurationException("The limiter has no limit named [{$name}]. It has {$names}.")
            : $named;
    }
}
