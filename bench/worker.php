<?php

// Makes calls with whichever build of Weir is loaded, so it uses only what the last release has.
//   worker.php URL SOCKET    times a batch of each kind of call that the socket names
//   worker.php URL           makes a batch of each between two calls of getppid, and prints a batch's size

declare(strict_types=1);

use Weir\Bench\Workload;

require __DIR__ . '/Workload.php';

[, $url, $socket] = $argv + [2 => null];
$store = new Weir\Store($url, bin2hex(random_bytes(4)), timeoutSeconds: 30, connectTimeoutSeconds: 30);
$limiters = [
    'log' => new Weir\SlidingWindowLimiter($store, Workload::LIMIT, Workload::WINDOW),
    'counter' => new Weir\SlidingWindowCounterLimiter($store, Workload::LIMIT, Workload::WINDOW),
    'fixed window' => new Weir\FixedWindowLimiter($store, Workload::LIMIT, Workload::WINDOW),
    'bucket' => new Weir\TokenBucketLimiter($store, Workload::LIMIT, Workload::LIMIT / Workload::WINDOW),
];
$calls = array_map(static fn(Weir\Limiter $limiter): Closure => (
    $url === 'local://'
        ? $limiter->allow(...)
        : static fn(string $key): bool => ($decision = $limiter->attempt($key))->allowed && !$decision->degraded
), $limiters);

$reports = static function (Weir\Limiter $limiter, string $key, string $label): bool {
    $decision = $limiter->attempt($key);
    $decision->report($label);

    return $decision->allowed;
};
$spent = new Weir\SlidingWindowLimiter($store, 1, 3600, 'flooded');
$spent->allow('203.0.113.7');
$address = 0;
$calls += [
    'admitted' => static fn(string $key): bool => $reports($limiters['log'], $key, 'address 203.0.113.7'),
    'a flood on one key' => static fn(): bool => !$reports($spent, '203.0.113.7', 'address 203.0.113.7'),
    'a flood of new labels' => static function () use ($reports, $spent, &$address): bool {
        return !$reports($spent, '203.0.113.7', 'address ' . long2ip($address++));
    },
];

if ($socket !== null) {
    $stream = stream_socket_client($socket);
    stream_set_timeout($stream, 600);
    while (($kind = fgets($stream)) !== false) {
        // It has been asleep, and another worker's code is in the caches.
        Workload::time($call = $calls[trim($kind)], Workload::keys(1), passes: 20);
        fwrite($stream, Workload::time($call, Workload::keys(1)) . "\n");
    }
    exit();
}

$clients = 20;
foreach ($calls as $call) {
    Workload::time($call, Workload::keys(1));
    $keys = Workload::keys($clients);
    posix_getppid();
    Workload::time($call, $keys);
    posix_getppid();
}
echo $clients * Workload::LIMIT;
