<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use InvalidArgumentException;
use Weir\Store;

/** @internal */
final class Top extends Command
{
    protected $signature = 'weir:top {--count=10 : How many clients to show} {--json : Print JSON}';
    protected $description = 'Show whom this host has denied most in the last few minutes, and by which limit';

    protected function act(Store $store): array
    {
        $count = filter_var($this->option('count'), FILTER_VALIDATE_INT, ['options' => ['min_range' => 1]]);
        $top = $store->top(
            is_int($count) ? $count : throw new InvalidArgumentException('Give --count as a whole number above 0.'),
        );
        foreach ($top as $row) {
            $this->say(sprintf('%8d  %-32s  %s', $row['denied'], $row['label'], $row['name'] ?? ''));
        }
        if ($top === []) {
            $this->say(
                'This host has denied nobody in the last few minutes. Run this on a web host, as the user of its workers.',
            );
        }

        return ['top' => $top];
    }
}
