<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Store;

/** @internal */
final class Top extends Command
{
    protected $signature = 'weir:top {--count=10 : How many clients to show} {--json : Print JSON}';
    protected $description = 'Show whom this host has denied most in the last few minutes, and by which limit';

    protected function act(Store $store): array
    {
        $top = $store->top($this->count());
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
