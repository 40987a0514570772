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
        $isMeant = static fn(Part $part): bool => $name === $part->name || $name === $part->givenName;

        return $name === null ? $parts : array_filter($parts, $isMeant);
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
