<?php

declare(strict_types=1);

$store = new Weir\Store(getenv('WEIR_URL'), getenv('WEIR_PREFIX'));
[$limit, $tenYears] = [(int) $_GET['limit'], 315_576_000];
$limiter = match (crc32($_GET['key']) % 4) {
    0 => new Weir\SlidingWindowLimiter($store, $limit, $tenYears),
    1 => new Weir\SlidingWindowCounterLimiter($store, $limit, $tenYears),
    2 => new Weir\FixedWindowLimiter($store, $limit, $tenYears),
    3 => new Weir\TokenBucketLimiter($store, $limit, max($limit, 1) / $tenYears),
};
$start = hrtime(true);
if (getenv('LINGERS') === '1') {
    // Keeps the worker inside Weir for most of the request, so that a pause finds it there.
    $ballast = new Weir\FixedWindowLimiter($store, 10 ** 12, $tenYears);
    $many = array_reduce(range(1, 32), static fn($all, $key) => $all->add($ballast, $key), new Weir\CombinedLimit());
    do {
        $many->attempt();
    } while ((hrtime(true) - $start) < 1e6);
}
$decision = $limiter->attempt($_GET['key']);
$milliseconds = (hrtime(true) - $start) / 1e6;

header(
    'X-Report: '
        . json_encode([
            'key' => $_GET['key'],
            'milliseconds' => $milliseconds,
            'degraded' => $decision->degraded,
            'at' => microtime(true),
            'worker' => getmypid(),
        ]),
);
$decision->send();
