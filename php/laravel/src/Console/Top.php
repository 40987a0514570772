<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Console;
use Weir\Store;

/** @internal */
final class Top extends Command
{
    protected $signature = 'weir:top {--count=10 : How many clients to show} {--json : Print JSON}';
    protected $description = 'Show whom this host has denied most in the last few minutes, and by which limit';

    protected function act(Console $console, Store $store): void
    {
        $console->top($store, $this->text('count'));
    }
}
