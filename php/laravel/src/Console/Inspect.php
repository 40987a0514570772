<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use RuntimeException;
use Weir\Console;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Inspect extends ClientCommand
{
    protected $signature = 'weir:inspect' . self::LIMITER . self::CLIENT;
    protected $description = 'Show where a client stands with each limit, without charging anything';

    protected function act(Console $console, Store $store): void
    {
        $console->open($store);
        $parts = $this->parts();
        $store->ping();
        $limits = array_map(
            /** @return array<string, mixed> */ fn(Part $part): array => $this->inspect($console, $part),
            $parts,
        );
        $console->note(['limits' => $limits]);
        $answers = array_column($limits, 'allowed');
        if ($limits !== [] && $answers === []) {
            throw new RuntimeException('No limit could be checked.');
        }
        $console->note(['allowed' => $allowed = !in_array(false, $answers, strict: true)]);
        $console->say(match (true) {
            $limits === [] => 'No limit applies to this client.',
            $allowed => 'The limits that were checked would admit the next request.',
            default => 'The next request would be denied.',
        });
    }

    /** @return array<string, mixed> */
    private function inspect(Console $console, Part $part): array
    {
        if ($this->lacksAddress($part)) {
            return self::tell($console, $part, 'not checked, as ' . self::NEEDS_ADDRESS, self::NEEDS_ADDRESS);
        }
        $decision = Parts::combine([$part])->peek();
        // Only a lock-out denies a call that costs nothing.
        $free = Parts::combine([$part], cost: 0)->peek();
        if ($decision->degraded || $free->degraded) {
            throw new RuntimeException("The store gave no answer for {$part->name}. PHP's error log has the cause.");
        }
        $state = match (true) {
            $decision->wouldDeny => 'would deny, but is a shadow limit',
            $decision->allowed => 'has room',
            !$free->allowed => 'locked out for ' . Console::duration($free->retryAfter ?? 0),
            $decision->retryAfter === null => "a cost of {$part->cost} exceeds the limit",
            $part->holdsSlots => 'must wait for a slot, at most ' . Console::duration($decision->resetAfter),
            default => 'must wait ' . Console::duration($decision->retryAfter),
        };

        return (
            self::tell($console, $part, "{$decision->used()} of {$decision->limit} used; {$state}")
            + [
                'allowed' => $decision->allowed,
                'would_deny' => $decision->wouldDeny,
                'limit' => $decision->limit,
                'used' => $decision->used(),
                'remaining' => $decision->remaining,
                'retry_after' => $decision->retryAfter,
                'reset_after' => $decision->resetAfter,
                'locked_out_for' => $free->retryAfter,
                'key' => $part->key,
            ]
        );
    }
}
