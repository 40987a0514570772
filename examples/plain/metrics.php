<?php

// This host's counters in Prometheus's text format. Give it the application's WEIR_URL and WEIR_PREFIX (in Laravel,
// `php artisan about` shows both), serve it from a pool of the same Unix user, and keep it off the public network.

declare(strict_types=1);

const METRICS = [
    'admitted' => ['weir_admitted_total', 'counter', 'Calls admitted.'],
    'denied' => ['weir_denied_total', 'counter', 'Calls denied.'],
    'deniedFromCache' => ['weir_denied_from_cache_total', 'counter', 'Calls denied without asking Redis.'],
    'degraded' => ['weir_degraded_total', 'counter', 'Calls that the store could not answer.'],
    'breakerOpen' => ['weir_breaker_open', 'gauge', '1 while Redis is taken to be down.'],
    'bytesUsed' => ['weir_shared_memory_used_bytes', 'gauge', 'Shared memory that holds live limits.'],
    'bytesTotal' => ['weir_shared_memory_size_bytes', 'gauge', 'Shared memory that can hold limits.'],
];

const OUTCOMES = ['admitted' => 'admitted', 'denied' => 'denied', 'wouldDeny' => 'would_deny'];

[$url, $prefix] = [trim((string) getenv('WEIR_URL')), trim((string) getenv('WEIR_PREFIX'))];
$stats = (new Weir\Store($url === '' ? 'local://' : $url, $prefix === '' ? 'weir:' : $prefix))->stats();

header('Content-Type: text/plain; version=0.0.4');
foreach (METRICS as $field => [$name, $type, $help]) {
    printf("# HELP %s %s\n# TYPE %s %s\n%s %d\n", $name, $help, $name, $type, $name, (int) $stats[$field]);
}

echo "# HELP weir_limit_calls_total Calls to each named limit.\n# TYPE weir_limit_calls_total counter\n";
foreach ($stats['limits'] as $limit => $counts) {
    $label = addcslashes((string) $limit, "\\\"\n");
    foreach (OUTCOMES as $field => $outcome) {
        printf("weir_limit_calls_total{limit=\"%s\",outcome=\"%s\"} %d\n", $label, $outcome, $counts[$field]);
    }
}
