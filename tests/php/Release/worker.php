<?php

// Makes the calls that a file lists, and prints their answers. It uses only what every release has.

declare(strict_types=1);

$job = json_decode(file_get_contents($argv[1]), associative: true, flags: JSON_THROW_ON_ERROR);
$now = null;
$clock = static function () use (&$now): float {
    return $now;
};
$store = new Weir\Store($job['url'], $job['prefix'], $job['hasClock'] ? $clock : null, 30, 30);
$limiters = array_map(
    static fn(array $limiter) => new $limiter['class'](
        $store,
        ...$limiter['arguments'],
        onFailure: Weir\OnFailure::Throw,
    ),
    $job['limiters'],
);

// Racers start together.
touch("{$argv[1]}.ready." . getmypid());
while (count(glob("{$argv[1]}.ready.*")) < $job['workers']) {
    usleep(500);
}

$answers = [];
foreach ($job['calls'] as [$now, $method, $parts, $amount]) {
    if ($method === 'block' || $method === 'reset') {
        [[$limiter, $key]] = $parts;
        $limiters[$limiter]->$method($key, ...$method === 'block' ? [$amount] : []);
        $answers[] = null;
        continue;
    }
    $combined = new Weir\CombinedLimit();
    foreach ($parts as [$limiter, $key]) {
        $combined->add($limiters[$limiter], $key, $amount);
    }
    $decision = $method === 'peek' ? $combined->peek() : $combined->attempt();
    if ($method === 'refund') {
        $decision->refund();
    }
    $answers[] = [
        $decision->allowed,
        $decision->remaining,
        $decision->used(),
        $decision->retryAfter,
        $decision->resetAfter,
    ];
    if ($job['workers'] > 1) {
        usleep(1);
    }
}

echo
    json_encode([
        'answers' => $answers,
        'segment' => $store->describe()['segment'],
        'version' => phpversion('weir'),
    ])
;
