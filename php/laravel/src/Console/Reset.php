<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Reset extends FreeingCommand
{
    protected $signature = 'weir:reset' . self::LABEL_OR_CLIENT;
    protected $description = "Forget a client's use of its limits, and lift any lock-out";

    protected function freePart(Part $part): string
    {
        $limit = Parts::combine([$part], cost: 0);
        $before = $limit->peek();
        $limit->reset();

        return $before->allowed && $before->used() === 0 ? 'reset, but nothing was in use' : 'reset';
    }

    protected function freeLabel(Store $store, string $label, ?string $name): int
    {
        return $store->resetLabel($label, $name);
    }
}
