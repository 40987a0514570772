<?php

// An API endpoint with a coarse limit for each address, and each plan's limits for each API key.
// Try: php -S 127.0.0.1:8000 index.php, then curl -i -H 'X-Api-Key: free-key' 127.0.0.1:8000

declare(strict_types=1);

use Weir\CombinedLimit;
use Weir\Guard;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

const ACCOUNTS = [
    'free-key' => ['id' => 1, 'burst' => 10, 'perSecond' => 0.5, 'perDay' => 1000],
    'pro-key' => ['id' => 2, 'burst' => 100, 'perSecond' => 20.0, 'perDay' => 1_000_000],
];

$url = getenv('WEIR_URL');
$store = new Store($url === false ? 'local://' : $url);

// This host's counters, for a Prometheus that sends the token.
$token = (string) getenv('MONITORING_TOKEN');
$isMonitor = $token !== '' && hash_equals("Bearer {$token}", $_SERVER['HTTP_AUTHORIZATION'] ?? '');
if ($isMonitor && $_SERVER['REQUEST_URI'] === '/metrics') {
    header('Content-Type: text/plain; version=0.0.4');
    exit($store->metrics());
}

// First the address, so that guessing API keys is limited too. Behind a load balancer, name it in `trustedProxies`.
$guard = new Guard(trustedProxies: []);
$guard->limit(new SlidingWindowLimiter($store, limit: 300, windowSeconds: 60, name: 'address'));

header('Content-Type: application/json');
$account = ACCOUNTS[$_SERVER['HTTP_X_API_KEY'] ?? ''] ?? null;
if ($account === null) {
    http_response_code(401);
    exit(json_encode(['error' => 'Unknown API key.']));
}

// Named limits keep what was used when the plan changes. Keys are readable in Redis, so use the account's id.
$decision = (new CombinedLimit())
    ->add(new TokenBucketLimiter($store, $account['burst'], $account['perSecond'], name: 'burst'), $account['id'])
    ->add(new SlidingWindowCounterLimiter($store, $account['perDay'], 86_400, name: 'daily'), $account['id'])
    ->attempt();
$decision->report("account {$account['id']}");
$decision->send();
if ($decision->allowed) {
    echo json_encode(['account' => $account['id']]);
}
