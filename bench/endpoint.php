<?php

declare(strict_types=1);

use Weir\Bench\SortedSetLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\Store;

require __DIR__ . '/SortedSetLimiter.php';

$isFlood = isset($_GET['flood']);
[$key, $seconds] = $isFlood ? ['flooder', 3600] : ['client-' . mt_rand(1, 5000), 5];
$port = (int) getenv('REDIS_PORT');
$weir = static fn(string $url): bool => (new SlidingWindowLimiter(
    new Store($url),
    100,
    $seconds,
    null,
    OnFailure::Throw,
))->allow($key);

$allowed = match ($_GET['with']) {
    'none' => !$isFlood,
    'local' => $weir(getenv('WEIR_SEGMENT')),
    'redis' => $weir("redis://127.0.0.1:{$port}"),
    'peer' => (new SortedSetLimiter(SortedSetLimiter::connect($port), 100, $seconds * 1000))->allow($key),
};
http_response_code($allowed ? 200 : 429);
