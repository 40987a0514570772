<?php

// A host's counters, and the labels that it has denied most.

declare(strict_types=1);

require __DIR__ . '/common.php';

$store = store();

play([
    'write' => static function () use ($store): void {
        $limiter = new Weir\SlidingWindowLimiter($store, 3, 3600, 'api');
        foreach (['user 1' => 8, 'user 2' => 5] as $label => $calls) {
            foreach (range(1, $calls) as $_) {
                $limiter->attempt($label)->report($label);
            }
        }
    },
    'ask' => static fn() => [
        'admitted' => $store->stats()['admitted'],
        'denied' => $store->stats()['denied'],
        'denied by the limit' => $store->stats()['limits']['api']['denied'] ?? 0,
        'top' => array_column($store->top(), 'denied', 'label'),
    ],
]);
