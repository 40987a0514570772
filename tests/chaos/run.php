<?php

// `make chaos`: drives PHP-FPM under load through each fault. With --short, faults last a second instead of six.

declare(strict_types=1);

use Weir\Tests\Chaos\Trial;
use Weir\Tests\Support\Redis;

require __DIR__ . '/../autoload.php';

$seconds = in_array('--short', $argv, strict: true) ? 1 : 6;

$outage = static fn(Closure $break, Closure $mend) => [
    [0.3, static fn(Trial $trial) => $break($trial->redis)],
    [
        0.3 + $seconds,
        static function (Trial $trial) use ($mend): void {
            $mend($trial->redis);
            $trial->mendedAt = microtime(true);
        },
    ],
    [2.6 + $seconds, static fn() => null],
];
$fill = static function (Redis $redis): void {
    $redis->call('SETRANGE', 'ballast', 16 << 20, 'x');
    $redis->call('CONFIG', 'SET', 'maxmemory', '8mb');
};
$killings = array_map(
    static fn($step) => [$step / 20, static fn(Trial $trial) => $trial->killAWorker()],
    range(1, 20 * $seconds),
);

// An outage may cost one more limit on this host, and a Redis that loses its data one more again.
$faults = [
    'Redis frozen' => [2, true, $outage(static fn(Redis $r) => $r->freeze(), static fn(Redis $r) => $r->thaw())],
    'Redis killed, data lost' => [
        3,
        true,
        $outage(static fn(Redis $r) => $r->kill(), static fn(Redis $r) => $r->start()),
    ],
    'Redis restarted, data kept' => [
        2,
        true,
        $outage(static fn(Redis $r) => $r->shutDownAndSave(), static fn(Redis $r) => $r->start()),
    ],
    'Redis full' => [2, true, $outage($fill, static fn(Redis $r) => $r->call('DEL', 'ballast'))],
    'Redis demoted' => [
        2,
        true,
        $outage(static fn(Redis $r) => $r->demote(), static fn(Redis $r) => $r->call('REPLICAOF', 'NO', 'ONE')),
    ],
    'Workers killed, Redis' => [1, true, $killings],
    'Workers killed, local://' => [1, false, $killings],
];

$row = static fn(string $name, array $cells) => vprintf("%-27s %7s %8s %6s %6s %4s %9s %10s %14s\n", [
    $name,
    ...$cells,
]);
$failed = 0;
foreach ($faults as $name => [$limitsAllowed, $usesRedis, $steps]) {
    $trial = new Trial($limitsAllowed, $usesRedis);
    $trial->run($steps);
    [$figures, $broken] = $trial->judge();
    unset($trial);
    if ($name === array_key_first($faults)) {
        $row('', array_keys($figures));
    }
    $row($name, array_values($figures));
    echo implode('', array_map(static fn($promise) => "  FAILED: {$promise}\n", $broken));
    $failed += (int) ($broken !== []);
}
printf(
    "\"lost\" are the requests that a killed worker was serving.\n%d passed, %d failed\n",
    count($faults) - $failed,
    $failed,
);
exit($failed === 0 ? 0 : 1);
