<?php

// `make instructions`: what callgrind counts in PHP's process for one admitted call, the loop around it included.

declare(strict_types=1);

use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

require __DIR__ . '/autoload.php';

const FEW = 1000;

const MANY = 6000;

$deploy = new Deploy();
$limiters = [
    'log' => 'SlidingWindowLimiter($store, 1_000_000, 3600)',
    'counter' => 'SlidingWindowCounterLimiter($store, 1_000_000, 3600)',
    'fixed window' => 'FixedWindowLimiter($store, 1_000_000, 3600)',
    'bucket' => 'TokenBucketLimiter($store, 1_000_000, 1)',
];

$count = static function (string $side, string $url, string $limiter, string $call, int $calls) use ($deploy): int {
    $code =
        "\$store = new Weir\\Store('{$url}', '"
        . Scratch::name()
        . "', timeoutSeconds: 30, connectTimeoutSeconds: 30);
        \$limiter = new Weir\\{$limiter};
        for (\$call = 0; \$call < {$calls}; \$call++) \$limiter->{$call}('user:1234');
        ['admitted' => \$admitted, 'degraded' => \$degraded] = \$store->stats();
        exit([\$admitted, \$degraded] === [{$calls}, 0] ? 0 : 1);";
    $command = ['valgrind', '--tool=callgrind', '--callgrind-out-file=/dev/null', PHP_BINARY, '-r', $code];

    return preg_match('/Collected : (\d+)/', $output = Process::run($command, $deploy->environment($side)), $match)
    === 1
        ? (int) $match[1]
        : throw new RuntimeException($output);
};

printf("%-34s %8s %10s %7s\n", '', 'release', 'this build', 'change');
foreach ([['allow', 'local://', 'local://'], ['attempt', 'Redis', Redis::shared()->url()]] as [$call, $store, $url]) {
    foreach ($limiters as $name => $limiter) {
        // The difference of two runs leaves out starting PHP and connecting. The first run makes the segments.
        [$old, $new] = array_map(static function (string $side) use ($count, $url, $limiter, $call, $deploy): float {
            $first = "(new Weir\\FixedWindowLimiter(new Weir\\Store('{$url}'), 1, 1))->allow('');";
            Process::run([PHP_BINARY, '-r', $first], $deploy->environment($side));

            return (
                ($count($side, $url, $limiter, $call, MANY) - $count($side, $url, $limiter, $call, FEW)) / (MANY - FEW)
            );
        }, Deploy::SIDES);
        printf("%-34s %8.0f %10.0f %+6.1f%%\n", "{$call} on {$store}, {$name}", $old, $new, 100 * (($new / $old) - 1));
    }
}
