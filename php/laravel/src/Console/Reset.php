<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Laravel\Limits\Check;
use Weir\Store;

/** @internal */
final class Reset extends ClientCommand
{
    protected $signature = 'weir:reset' . self::CLIENT;
    protected $description = "Forget a client's use of a limiter, and lift any lock-out";

    protected function act(Store $store): array
    {
        return $this->changeEach(static function (Check $check): string {
            $before = $check->peek(0);
            $check->reset();

            return $before->allowed && $before->used() === 0 ? 'reset, but nothing was in use' : 'reset';
        });
    }
}
