<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Unblock extends FreeingCommand
{
    protected $signature = 'weir:unblock' . self::LABEL_OR_CLIENT;
    protected $description = "Lift a client's lock-out, and keep what it has used";

    protected function freePart(Part $part): string
    {
        $limit = Parts::combine([$part], cost: 0);
        $before = $limit->peek();
        $limit->unblock();

        return $before->lockedOut ? 'unblocked' : 'unblocked, but it was not locked out';
    }

    protected function freeLabel(Store $store, string $label, ?string $name): int
    {
        return $store->unblockLabel($label, $name);
    }
}
