<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Store;

/** @internal */
final class Denied extends Command
{
    protected $signature = 'weir:denied
        {text? : Just the labels that contain this, such as an address or a user id}
        {--count=100 : How many to show}
        {--json : Print JSON}';
    protected $description = 'Show whom any host has denied lately, and who is locked out';

    protected function act(Store $store): array
    {
        $text = $this->argument('text');
        $denied = $store->denied(is_string($text) ? self::unescaped($text) : null, $this->count());
        $this->sayDenied($denied);
        if ($denied === []) {
            $which = is_string($text) ? " with [{$text}] in their label." : '';
            $this->say("Nobody is listed under the prefix {$store->describe()['prefix']}{$which}");
        }

        return ['denied' => $denied];
    }
}
