<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use InvalidArgumentException;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\Limits\Parts;
use Weir\Store;

/** @internal */
final class Block extends ClientCommand
{
    protected $signature =
        'weir:block' . self::LIMITER . self::CLIENT . ' {--seconds=3600 : How long the lock-out lasts}';
    protected $description = 'Lock a client out of a limiter';

    protected function act(Store $store): array
    {
        $given = $this->option('seconds');
        $seconds = is_numeric($given) ? (float) $given : 0.0;
        if ($seconds <= 0) {
            throw new InvalidArgumentException('Give --seconds as a number above 0.');
        }
        $block = function (Part $part) use ($seconds): string {
            $limit = Parts::combine([$part]);
            $limit->block($seconds);
            $limit->peek()->report($this->clientLabel() ?? "key {$part->key}");

            return "blocked for {$seconds} s";
        };

        return ['seconds' => $seconds] + $this->changeEach($block);
    }
}
