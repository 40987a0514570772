<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Console;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Unblock extends ClientCommand
{
    protected $signature = 'weir:unblock' . self::LABEL_OR_CLIENT;
    protected $description = "Only lift a client's lock-outs";

    protected function act(Console $console, Store $store): void
    {
        $label = $this->givenLabel();
        if ($label !== null) {
            $console->unblock($store, $label, $this->text('only'));

            return;
        }
        $console->open($store);
        $this->changeEach($console, $this->parts(), static function (Part $part): string {
            $limit = Parts::combine([$part], cost: 0);
            $before = $limit->peek();
            $limit->unblock();

            return $before->lockedOut ? 'unblocked' : 'unblocked, but it was not locked out';
        });
    }
}
