<?php

// Calls every kind of limit of 400, and prints what each admitted. One host's two racers cannot use one up alone.
// Arguments: Redis's URL, a folder in which the racers wait for each other, and their number.

declare(strict_types=1);

namespace Weir;

use DateTimeImmutable;

const TEN_YEARS = 315_576_000;

[, $url, $gate, $racers] = $argv;
$store = new Store($url, timeoutSeconds: 30, connectTimeoutSeconds: 30);
$anchor = new DateTimeImmutable('first day of last month midnight');

$limits = [];
foreach ([null, 'plan'] as $name) {
    $limiters = [
        'sliding' => new SlidingWindowLimiter($store, 400, TEN_YEARS, $name, OnFailure::Throw),
        'counter' => new SlidingWindowCounterLimiter($store, 400, TEN_YEARS, $name, OnFailure::Throw),
        'fixed' => new FixedWindowLimiter($store, 400, TEN_YEARS, $name, OnFailure::Throw),
        'unaligned' => new FixedWindowLimiter($store, 400, TEN_YEARS, $name, OnFailure::Throw, aligned: false),
        'bucket' => new TokenBucketLimiter($store, 400, 400 / TEN_YEARS, $name, OnFailure::Throw),
        'calendar' => new CalendarLimiter($store, 400, Period::Year, 'UTC', $anchor, $name, OnFailure::Throw),
        'tally' => new TallyLimiter($store, 400, TEN_YEARS, $name, OnFailure::Throw),
    ];
    $together = $limits["all together {$name}"] = new CombinedLimit();
    foreach ($limiters as $kind => $limiter) {
        $limits["{$kind} {$name}"] = (new CombinedLimit())->add($limiter, 'alone');
        $together->add($limiter, 'together');
    }
}

touch("{$gate}/" . getmypid());
while (count(glob("{$gate}/*")) < (int) $racers) {
    usleep(500);
}

$admitted = array_fill_keys(array_keys($limits), 0);
foreach (range(1, 150) as $_) {
    foreach ($limits as $title => $limit) {
        $admitted[$title] += (int) $limit->attempt()->allowed;
    }
}

echo
    json_encode([
        'admitted' => $admitted,
        'segment' => $store->describe()['segment'],
        'mapped' => file_get_contents('/proc/self/maps'),
    ])
;
