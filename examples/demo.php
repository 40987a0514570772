<?php

// Run with `make demo`, or `make demo STORE=redis://127.0.0.1:6379`.

declare(strict_types=1);

use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\TokenBucketLimiter;

const PROCESSES = 32;

const CALLS_EACH = 50;

/** @return array<string, Limiter> */
function limiters(Store $store, float $seconds): array
{
    return [
        'Fixed window' => new FixedWindowLimiter($store, 100, $seconds, onFailure: OnFailure::Throw),
        'Token bucket' => new TokenBucketLimiter($store, 100, 100 / $seconds, onFailure: OnFailure::Throw),
        'Sliding counter' => new SlidingWindowCounterLimiter($store, 100, $seconds, onFailure: OnFailure::Throw),
        'Sliding log' => new SlidingWindowLimiter($store, 100, $seconds, onFailure: OnFailure::Throw),
    ];
}

function admitted(Limiter $limiter, string $key, int $calls): int
{
    return count(array_filter(range(1, $calls), static fn(): bool => $limiter->allow($key)));
}

/** Each child waits for the same moment, and reports what it got as its exit status. */
function race(Limiter $limiter, string $key): int
{
    $start = microtime(true) + 0.2;
    for ($child = 0; $child < PROCESSES; $child++) {
        if (pcntl_fork() === 0) {
            usleep((int) max(0, ($start - microtime(true)) * 1e6));
            exit(admitted($limiter, $key, CALLS_EACH));
        }
    }
    $total = 0;
    $status = 0;
    while (pcntl_wait($status) > 0) {
        $total += (int) pcntl_wexitstatus($status);
    }

    return $total;
}

$url = $argv[1] ?? 'local://';
$key = bin2hex(random_bytes(6));
try {
    $store = new Store($url, 'weir-demo:', timeoutSeconds: 5);
    $store->ping();
} catch (StoreException|ValueError $problem) {
    fwrite(STDERR, $problem->getMessage() . "\n");
    exit(1);
}

$time = new class {
    public float $second = 0;
};
$scripted = new Store($url, 'weir-demo:', clock: static fn(): float => 1_800_000_000 + $time->second);
echo "Store: {$store->describe()['url']}\n\n";
echo "Limit: 100 a minute. 100 calls at second 59 (#), and 100 more at second 61 (+).\n\n";
foreach (limiters($scripted, 60) as $name => $limiter) {
    $time->second = 59;
    $before = admitted($limiter, $key, 100);
    $time->second = 61;
    $after = admitted($limiter, $key, 100);
    $bar = str_repeat('#', (int) ceil($before / 4)) . str_repeat('+', (int) ceil($after / 4));
    printf("  %-16s %-50s %3d admitted\n", $name, $bar, $before + $after);
    $limiter->reset($key);
}

if (str_starts_with($store->describe()['url'], 'memory:')) {
    echo "\nNo race: each process would have its own memory://.\n";
    exit(0);
}
printf("\nLimit: 100 a year. %d processes race for one key, with %d calls each.\n\n", PROCESSES, CALLS_EACH);
foreach (limiters($store, 365 * 86_400) as $name => $limiter) {
    printf("  %-16s %3d of %d admitted\n", $name, race($limiter, $key), PROCESSES * CALLS_EACH);
    $limiter->reset($key);
}
