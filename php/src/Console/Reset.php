<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Laravel\Internal\Check;
use Weir\Store;

/** @internal */
final class Reset extends ClientCommand
{
    protected $signature = 'weir:reset' . self::CLIENT;
    protected $description = "Forget a client's use of a limiter, and lift any lock-out";

    protected function act(Store $store): array
    {
        return $this->changeEach('reset', static function (Check $check): void {
            $check->limiter->reset($check->key);
        });
    }
}
