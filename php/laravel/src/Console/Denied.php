<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Console;
use Weir\Store;

/** @internal */
final class Denied extends Command
{
    protected $signature = 'weir:denied
        {text? : Only the labels that contain this, such as an address, a user id or an email}
        {--only= : Only the limit with this name}
        {--count=100 : How many to show}
        {--json : Print JSON}';
    protected $description = 'List who was denied lately, on any host';

    protected function act(Console $console, Store $store): void
    {
        $console->denied(
            $store,
            (string) filter_var($this->argument('text')),
            $this->text('only'),
            $this->text('count'),
        );
    }
}
