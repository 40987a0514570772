<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Weir\CombinedLimit;
use Weir\Laravel\ConfigurationException;

/**
 * Picks from a limiter's parts, and puts them together for the extension.
 *
 * @internal
 */
final class Parts
{
    /**
     * @param array<Part> $parts
     * @param int|null $cost In place of each one's own.
     * @param bool $withClearMarks Whether a client whom `RateLimiter::clear()` has freed shows as locked out.
     */
    public static function combine(array $parts, ?int $cost = null, bool $withClearMarks = false): CombinedLimit
    {
        $all = new CombinedLimit();
        foreach ($parts as $part) {
            foreach ($part->states as $index => ['limiter' => $limiter, 'key' => $key]) {
                $isDeferred = $part->defersFailures && in_array($limiter, $part->failures, strict: true);
                $charge = $isDeferred ? 0 : $cost ?? $part->cost;
                $index === 0 ? $all->add($limiter, $key, $charge) : $all->also($limiter, $key, $charge);
            }
            if ($withClearMarks && $part->clearMark !== null) {
                $all->also($part->clearMark['limiter'], $part->clearMark['key'], 0);
            }
        }

        return $all;
    }

    /**
     * Leaves out what the same limiter has just been charged for the same key, with the same options. A shadow is
     * left out at any cost: it has the enforced limit's count, so its charge would deny the client.
     *
     * @param list<Part> $parts
     * @param list<Part> $charged
     * @return list<Part>
     */
    public static function withoutRepeats(array $parts, array $charged): array
    {
        $count = /** @return list<mixed> */ static fn(Part $part): array => [
            $part->name,
            $part->key,
            $part->size,
            $part->algorithm,
            // A window that is computed may have moved on meanwhile.
            $part->mayBeComputed ? null : $part->span(),
        ];
        foreach ($charged as $earlier) {
            foreach ($parts as $place => $part) {
                $isRepeat = $part->isShadow === $earlier->isShadow ? $part->cost === $earlier->cost : $part->isShadow;
                if ($isRepeat && $count($part) === $count($earlier)) {
                    unset($parts[$place]);
                    break;
                }
            }
        }

        return array_values($parts);
    }

    /**
     * Those with this `named()` or this full name; all of them if it is null.
     *
     * @param list<Part> $parts
     * @return list<Part>
     */
    public static function named(array $parts, ?string $name): array
    {
        if ($name === null || $parts === []) {
            return $parts;
        }
        $named = array_values(array_filter($parts, static fn(Part $part): bool => $part->isNamed($name)));
        if ($named === []) {
            $names = implode(', ', array_column($parts, 'name'));

            throw new ConfigurationException("The limiter has no limit named [{$name}]. It has {$names}.");
        }

        return $named;
    }
}
