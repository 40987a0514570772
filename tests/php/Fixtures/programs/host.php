<?php

// What a host remembers of Redis's counts, and what it owes after an outage: use, lock-outs, bookings, refunds and slots.

declare(strict_types=1);

require __DIR__ . '/common.php';

function tell_redis(string $command): void
{
    $redis = stream_socket_client('unix://redis.sock');
    fwrite($redis, "{$command}\r\n");
    fgets($redis) === "+OK\r\n" || throw new RuntimeException("Redis refused {$command}.");
}

$store = store(...$argv[1] === 'pay-in-vain' ? ['timeoutSeconds' => 0.1] : []);
$limiters = hourly_limiters($store, 100, lockoutSeconds: 900);
// A bucket that gains no token in these minutes, so that it does not matter when its debt is paid.
$limiters['bucket'] = new Weir\TokenBucketLimiter($store, 100, 1 / 3600, lockoutSeconds: 900);
if (since('0.2')) {
    $limiters['month'] = new Weir\CalendarLimiter($store, 100, Weir\Period::Month, lockoutSeconds: 900);
    $limiters['tally'] = new Weir\TallyLimiter($store, 100, 3600, lockoutSeconds: 900);
    $limiters['slots'] = new Weir\ConcurrencyLimiter($store, 100, 3600, lockoutSeconds: 900);
}
$booking = new Weir\FixedWindowLimiter($store, 10, 3600, 'booking');
$keys = since('0.2') ? ['known', 'new', 'locked', 'refunded'] : ['new', 'locked'];

$look = static function (string $where) use ($limiters, $keys): iterable {
    foreach ($limiters as $title => $limiter) {
        foreach ($keys as $key) {
            $decision = $limiter->peek($key);
            yield "{$where}: {$title}, {$key}" => [$decision->used(), $decision->allowed];
        }
    }
};

play([
    'write' => static function () use ($limiters, $booking): void {
        $earlier = [];
        foreach ($limiters as $limiter) {
            $limiter->allow('known', 60);
            $limiter->allow('refunded', 20);
            $earlier[] = $limiter->attempt('refunded', 5);
        }
        $booking->allow('key', 10);

        // As its own replica it refuses every write.
        tell_redis('REPLICAOF 127.0.0.1 ' . getenv('REDIS_PORT'));
        set_clock(10);
        foreach ($limiters as $limiter) {
            $limiter->allow('known', 30);
            $limiter->allow('new', 7);
            $limiter->allow('locked', 99) && $limiter->allow('locked', 2);
        }
        array_walk($earlier, static fn(Weir\Decision $decision) => $decision->refund());
        since('0.2') && $booking->reserve('key', 7200, 4);
        tell_redis('REPLICAOF NO ONE');
    },
    // Freezes Redis, whose id is the argument. It makes the payment once it thaws, but the host never hears of that.
    'pay-in-vain' => static function () use ($store, $limiters): void {
        $store->ping();
        posix_kill((int) $_SERVER['argv'][2], SIGSTOP);
        $limiters['fixed']->peek('known');
    },
    'ask-in-outage' => static fn() => $look('in the outage'),
    'ask' => static function () use ($store, $look, $booking): iterable {
        $store->ping();
        $booking->peek('key');

        return $look('on the host');
    },
    'ask-elsewhere' => static function () use ($look, $booking): iterable {
        yield from $look('on another host');
        set_clock(3610);
        yield 'booked in the next window' => $booking->peek('key')->used();
    },
]);
