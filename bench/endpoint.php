<?php

declare(strict_types=1);

use Weir\Bench\SortedSetLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;

require __DIR__ . '/SortedSetLimiter.php';

[$key, $limit, $seconds] = match ($_GET['load']) {
    'admitted' => ['client-' . mt_rand(1, 5000), 100, 5],
    'flooded' => ['flooder', 100, 3600],
};
$port = (int) getenv('REDIS_PORT');
$weir = static fn(string $url): bool => (new SlidingWindowLimiter(
    new Store($url, timeoutSeconds: 30),
    $limit,
    $seconds,
    onFailure: OnFailure::Throw,
))->allow($key);

$allowed = match ($_GET['with']) {
    'none' => $key !== 'flooder',
    'local' => $weir(getenv('WEIR_SEGMENT')),
    'redis' => $weir("redis://127.0.0.1:{$port}"),
    'peer' => (new SortedSetLimiter(SortedSetLimiter::connect($port), $limit, $seconds * 1000))->allow($key),
};
http_response_code($allowed ? 200 : 429);
