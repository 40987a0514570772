<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Symfony\Component\Console\Attribute\AsCommand;
use Weir\Store;

/** @internal */
#[AsCommand('weir:unblock', "Lift a label's lock-outs, and keep its counts")]
final class Unblock extends LabelCommand
{
    protected function change(Store $store, string $label, ?string $name): int
    {
        return $store->unblockLabel($label, $name);
    }
}
