<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Laravel\Limits\Check;
use Weir\Store;

/** @internal */
final class Unblock extends ClientCommand
{
    protected $signature = 'weir:unblock' . self::CLIENT;
    protected $description = "Lift a client's lock-out, and keep what it has used";

    protected function act(Store $store): array
    {
        return $this->changeEach(static function (Check $check): string {
            $before = $check->peek(0);
            $check->unblock();

            return $before->allowed ? 'unblocked, but it was not locked out' : 'unblocked';
        });
    }
}
