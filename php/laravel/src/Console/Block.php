<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use InvalidArgumentException;
use Weir\Console;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Block extends ClientCommand
{
    protected $signature =
        'weir:block' . self::LIMITER . self::CLIENT . ' {--seconds=3600 : How long the lock-out lasts}';
    protected $description = 'Lock a client out of a limiter';

    protected function act(Console $console, Store $store): void
    {
        $seconds = (float) filter_var($this->text('seconds'), FILTER_VALIDATE_FLOAT);
        if ($seconds <= 0) {
            throw new InvalidArgumentException('Give --seconds as a number above 0.');
        }
        $console->open($store);
        $console->note(['seconds' => $seconds]);
        $this->changeEach($console, $this->parts(), function (Part $part) use ($seconds): string {
            $limit = Parts::combine([$part]);
            $limit->block($seconds);
            $limit->peek()->report($this->clientLabel() ?? "key {$part->key}");

            return 'blocked for ' . Console::duration($seconds);
        });
    }
}
