<?php

// `make chaos`: drives PHP-FPM under load through each fault. With --short, faults last a second instead of six.

declare(strict_types=1);

use Weir\Tests\Chaos\Trial;
use Weir\Tests\Support\Redis;

require __DIR__ . '/../autoload.php';

$seconds = in_array('--short', $argv, strict: true) ? 1 : 6;

$mend = static fn(Closure $repair) => static function (Trial $trial) use ($repair): void {
    $repair($trial->redis);
    $trial->mendedAt = microtime(true);
};
$outage = static fn(Closure $break, Closure $repair) => [
    [0.3, static fn(Trial $trial) => $break($trial->redis)],
    [0.3 + $seconds, $mend($repair)],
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

// Freezes of all lengths: some are over before a call times out, and some open the breaker.
[$flapping, $at] = [[], 0.3];
for ($flap = 0; $flap < (2 * $seconds); $flap++) {
    $flapping[] = [$at, static fn(Trial $trial) => $trial->redis->freeze()];
    $flapping[] = [$at += [0.3, 0.6, 0.1][$flap % 3], $mend(static fn(Redis $r) => $r->thaw())];
    $at += [0.2, 1.1, 0.1][$flap % 3];
}
$flapping[] = [$at + 1.5, static fn() => null];
$pauses = array_map(
    static fn($step) => [$step * 0.5, static fn(Trial $trial) => $trial->pauseTheHost()],
    range(1, 3 * $seconds),
);
$pauses[] = [(1.5 * $seconds) + 0.8, static fn() => null];

// A key gets one limit through any fault in which Redis keeps its data, and one more if Redis loses it.
$faults = [
    'Redis frozen' => [1, true, $outage(static fn(Redis $r) => $r->freeze(), static fn(Redis $r) => $r->thaw())],
    'Redis killed, data lost' => [
        2,
        true,
        $outage(static fn(Redis $r) => $r->kill(), static fn(Redis $r) => $r->start()),
    ],
    'Redis restarted, data kept' => [
        1,
        true,
        $outage(static fn(Redis $r) => $r->shutDownAndSave(), static fn(Redis $r) => $r->start()),
    ],
    'Redis full' => [1, true, $outage($fill, static fn(Redis $r) => $r->call('DEL', 'ballast'))],
    'Redis demoted' => [
        1,
        true,
        $outage(static fn(Redis $r) => $r->demote(), static fn(Redis $r) => $r->call('REPLICAOF', 'NO', 'ONE')),
    ],
    'Redis flapping' => [1, true, $flapping],
    'Host paused, Redis' => [1, true, $pauses],
    'Host paused, local://' => [1, false, $pauses],
    'Workers killed, Redis' => [1, true, $killings],
    'Workers killed, local://' => [1, false, $killings],
];

$row = static fn(string $name, array $cells) => vprintf("%-27s %7s %8s %6s %6s %4s %9s %10s %14s\n", [
    $name,
    ...$cells,
]);
$failed = 0;
foreach ($faults as $name => [$limitsAllowed, $usesRedis, $steps]) {
    $trial = new Trial($limitsAllowed, $usesRedis, lingers: $steps === $pauses);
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
