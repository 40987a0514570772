<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Console;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Reset extends ClientCommand
{
    protected $signature = 'weir:reset' . self::LABEL_OR_CLIENT;
    protected $description = 'Free a client: lift its lock-outs, and clear its limits. A quota is cleared only if you say so';

    protected function act(Console $console, Store $store): void
    {
        $label = $this->givenLabel();
        if ($label !== null) {
            $console->reset($store, $label, $this->text('only'));

            return;
        }
        $console->open($store);
        $parts = $this->parts();
        $isNamed = $this->text('only') !== null || count($parts) === 1;
        // Quotas come first, so that nothing has changed if the answer ends the command.
        usort($parts, static fn(Part $a, Part $b): int => isset($b->own->period) <=> isset($a->own->period));
        $this->changeEach($console, $parts, static function (Part $part) use ($console, $isNamed): string {
            $limit = Parts::combine([$part], cost: 0);
            $before = $limit->peek();
            if (isset($part->own->period) && $before->used() > 0 && !$console->clearsQuota($part->name, $isNamed)) {
                $limit->unblock();

                return "unblocked, and still has {$before->used()} used. To clear it, add --only='{$part->name}'";
            }
            $limit->reset();

            return $before->allowed && $before->used() === 0 ? 'reset, but nothing was in use' : 'reset';
        });
    }
}
