<?php

declare(strict_types=1);

namespace App;

use Weir\Decision;
use Weir\Laravel\Facades\Weir;

/** Where the user stands with each limit. Looking charges nothing. */
final class Usage
{
    /** @return array<string, array<string, int>|null> */
    public function __invoke(): array
    {
        // One part for each limit, in the limiter's order. Limit::none() has none.
        [$plan, $ai] = [Weir::peek('plan')->parts(), Weir::peek('ai')->parts()];

        return array_map(self::row(...), [
            'requests' => $plan[0] ?? null,
            'rows_per_day' => $plan[1] ?? null,
            'tokens_per_minute' => $ai[0] ?? null,
            'tokens_per_month' => $ai[1] ?? null,
            'streams' => $ai[2] ?? null,
        ]);
    }

    /** @return array<string, int>|null */
    private static function row(?Decision $part): ?array
    {
        return (
            $part === null
                ? null
                : [
                    'limit' => $part->limit,
                    'used' => $part->used(),
                    'remaining' => $part->remaining,
                    'resets_in' => (int) ceil($part->resetAfter),
                ]
        );
    }
}
