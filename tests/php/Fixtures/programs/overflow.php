<?php

// A full table, and use that went to the overflow counters.

declare(strict_types=1);

require __DIR__ . '/common.php';

$store = store();
$filler = new Weir\FixedWindowLimiter($store, 10, 3600, 'filler', Weir\OnFailure::Deny);
$limiters = hourly_limiters($store, 10);
// It would refill in the table, but not in the overflow counters.
$limiters['bucket'] = new Weir\TokenBucketLimiter($store, 10, 10 / 86_400);
if (since('0.2')) {
    $limiters['month'] = new Weir\CalendarLimiter($store, 10, Weir\Period::Month);
    $limiters['tally'] = new Weir\TallyLimiter($store, 10, 3600);
    $limiters['slots'] = new Weir\ConcurrencyLimiter($store, 10, 3600);
}
$locking = new Weir\FixedWindowLimiter($store, 1, 10, 'login', lockoutSeconds: 900);

play([
    'write' => static function () use ($filler, $limiters, $locking): void {
        $key = 0;
        do {
            $key++;
        } while ($filler->allow($key, 3));
        foreach ($limiters as $title => $limiter) {
            $limiter->attempt('late', 7)->degraded || throw new RuntimeException("The table had room for {$title}.");
        }
        since('0.2') && $locking->allow('late') && $locking->allow('late');
    },
    'ask' => static function () use ($filler, $limiters, $locking): iterable {
        yield 'used by the first 200 keys' => array_sum(array_map(
            static fn(int $key) => $filler->peek($key)->used(),
            range(1, 200),
        ));
        foreach ($limiters as $title => $limiter) {
            yield "{$title}, left" => admitted(static fn() => $limiter->allow('late'));
        }
        yield from since('0.2') ? ['is locked out' => !$locking->allow('late')] : [];
    },
]);
