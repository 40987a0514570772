<?php

// Makes admitted calls with whichever build of Weir is loaded, so it uses only what the last release has.
//   worker.php URL SOCKET    times a batch for each algorithm that the socket names
//   worker.php URL           makes a batch of each between two calls of getppid, and prints a batch's size

declare(strict_types=1);

use Weir\Bench\Workload;

require __DIR__ . '/Workload.php';

[, $url, $address] = $argv + [2 => null];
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

if ($address !== null) {
    $stream = stream_socket_client($address);
    stream_set_timeout($stream, 600);
    while (($algorithm = fgets($stream)) !== false) {
        // It has been asleep, and another worker's code is in the caches.
        Workload::time($call = $calls[trim($algorithm)], Workload::keys(1), passes: 20);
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
