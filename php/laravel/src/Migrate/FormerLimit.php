<?php

declare(strict_types=1);

namespace Weir\Laravel\Migrate;

use BackedEnum;
use DateTimeInterface;
use Weir\Laravel\Limit;

/** @internal Up to 0.3 each option of a Limit was a property. Queued events, jobs and caches may still hold one. */
final class FormerLimit
{
    /**
     * @param array<string, mixed> $stored
     * @return array<string, mixed>
     */
    public static function properties(array $stored): array
    {
        $kept = array_intersect_key($stored, get_class_vars(Limit::class));
        $options = array_map(
            static fn(mixed $value): mixed => match (true) {
                $value instanceof BackedEnum => $value->value,
                $value instanceof DateTimeInterface => $value->getTimestamp(),
                default => $value,
            },
            array_diff_key($stored, $kept),
        );
        $options['name'] = $stored['name'] ?? null;
        $options['isUnaligned'] = ($stored['aligned'] ?? null) === false;
        $options['hidesHeaders'] = ($stored['sendsHeaders'] ?? null) === false;

        return ['options' => $options] + $kept;
    }
}
