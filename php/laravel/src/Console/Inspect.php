<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use RuntimeException;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Inspect extends ClientCommand
{
    protected $signature = 'weir:inspect' . self::LIMITER . self::CLIENT;
    protected $description = 'Show where a client stands with each limit, without charging anything';

    protected function act(Store $store): array
    {
        $parts = $this->parts();
        $store->ping();
        $limits = array_map($this->inspect(...), $parts);
        if ($limits !== [] && array_column($limits, 'allowed') === []) {
            return ['limits' => $limits, 'error' => 'No limit could be checked.'];
        }
        $allowed = !in_array(false, array_column($limits, 'allowed'), strict: true);
        $this->say(match (true) {
            $limits === [] => 'No limit applies to this client.',
            $allowed => 'The limits that were checked would admit the next request.',
            default => 'The next request would be denied.',
        });

        return ['allowed' => $allowed, 'limits' => $limits];
    }

    /** @return array<string, mixed> */
    private function inspect(Part $part): array
    {
        $row = ['name' => $part->name, 'window_seconds' => $part->window];
        $label = self::label($part);
        if ($this->lacksAddress($part)) {
            $this->say("{$label}: not checked, as " . self::NEEDS_ADDRESS);

            return $row + ['skipped' => self::NEEDS_ADDRESS];
        }
        $decision = Parts::combine([$part])->peek();
        // Only a lock-out denies a call that costs nothing.
        $free = Parts::combine([$part], cost: 0)->peek();
        if ($decision->degraded || $free->degraded) {
            throw new RuntimeException("The store gave no answer for {$label}. PHP's error log has the cause.");
        }

        $this->say(
            "{$label}: {$decision->used()} of {$decision->limit} used; " . match (true) {
                $decision->wouldDeny => 'would deny, but is a shadow limit',
                $decision->allowed => 'has room',
                $decision->retryAfter === null => "DENIES a cost of {$part->cost} for good",
                $part->holdsSlots && $free->allowed => sprintf(
                    'DENIES until a slot is released; the holds end within %.1f s',
                    $decision->resetAfter,
                ),
                default => sprintf('DENIES for %.1f s', $decision->retryAfter),
            }
            . ($free->allowed ? '' : sprintf('; locked out for %.1f s', $free->retryAfter ?? 0)),
        );

        return $row
        + [
            'skipped' => null,
            'allowed' => $decision->allowed,
            'would_deny' => $decision->wouldDeny,
            'limit' => $decision->limit,
            'used' => $decision->used(),
            'remaining' => $decision->remaining,
            'retry_after' => $decision->retryAfter,
            'reset_after' => $decision->resetAfter,
            'locked_out_for' => $free->retryAfter,
            'key' => $part->key,
        ];
    }
}
