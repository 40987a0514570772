<?php

// Slices that Redis has charged to a host in advance.

declare(strict_types=1);

require __DIR__ . '/common.php';

// With an injected clock, a lease does not go by the time since the machine started.
$store = store(clock: static fn(): float => time());
$limiters = hourly_limiters($store, 100_000, leaseSeconds: 120);
$limiters['bucket'] = new Weir\TokenBucketLimiter($store, 100_000, 0.001, leaseSeconds: 120);

play([
    'write' => static function () use ($limiters): void {
        foreach ($limiters as $title => $limiter) {
            admitted(static fn() => $limiter->allow('key'), 300);
        }
    },
    'ask' => static function () use ($limiters): iterable {
        foreach ($limiters as $limiter) {
            $limiter->allow('key', 5);
        }
        // The lease is over, and what is left of the slice goes back.
        set_clock(400);
        foreach ($limiters as $title => $limiter) {
            $limiter->peek('key');
            yield "{$title}, used" => $limiter->peek('key')->used();
        }
    },
]);
