<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Symfony\Component\Console\Attribute\AsCommand;
use Weir\Store;

/** @internal */
#[AsCommand('weir:reset', "Forget a label's counts and lock-outs")]
final class Reset extends LabelCommand
{
    protected function change(Store $store, string $label, ?string $name): int
    {
        return $store->resetLabel($label, $name);
    }
}
