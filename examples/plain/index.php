<?php

// An API endpoint with a coarse limit for each address, and each plan's limits for each API key.
// Try: php -S 127.0.0.1:8000 index.php, then curl -i -H 'X-Api-Key: free-key' 127.0.0.1:8000

declare(strict_types=1);

use Weir\CombinedLimit;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

use function Weir\ip_key;

const ACCOUNTS = [
    'free-key' => ['id' => 1, 'burst' => 10, 'perSecond' => 0.5, 'perDay' => 1000],
    'pro-key' => ['id' => 2, 'burst' => 100, 'perSecond' => 20.0, 'perDay' => 1_000_000],
];

$url = getenv('WEIR_URL');
$store = new Store($url === false ? 'local://' : $url);

// First the address, so that guessing API keys is limited too.
$perAddress = new SlidingWindowLimiter($store, limit: 300, windowSeconds: 60, name: 'address');
$decision = $perAddress->attempt(ip_key($_SERVER['REMOTE_ADDR'] ?? ''));
$account = ACCOUNTS[$_SERVER['HTTP_X_API_KEY'] ?? ''] ?? null;

if ($decision->allowed && $account !== null) {
    // Named limits keep what was used when the plan changes. Keys are readable in Redis, so use the account's id.
    $decision = (new CombinedLimit())
        ->add(new TokenBucketLimiter($store, $account['burst'], $account['perSecond'], name: 'burst'), $account['id'])
        ->add(new SlidingWindowCounterLimiter($store, $account['perDay'], 86_400, name: 'daily'), $account['id'])
        ->attempt();
}

$decision->send();
if (!$decision->allowed) {
    exit();
}

header('Content-Type: application/json');
http_response_code($account === null ? 401 : 200);
echo json_encode($account === null ? ['error' => 'Unknown API key.'] : ['account' => $account['id']]);
