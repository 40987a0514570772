<?php

declare(strict_types=1);

$store = new Weir\Store(getenv('WEIR_URL'), getenv('WEIR_PREFIX'));
$limiter = new Weir\SlidingWindowLimiter($store, (int) $_GET['limit'], 3600);
$start = hrtime(true);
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
