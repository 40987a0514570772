<?php

// Every kind of limiter, with use, lock-outs, blocks, bookings, overdrafts and odd keys.

declare(strict_types=1);

use Weir\Period;

require __DIR__ . '/common.php';

// Valkey's own time may be a fraction of a millisecond ahead, which shows in a count that is rounded down.
$store = store(...$argv[1] === 'ask' ? ['clock' => static fn(): float => time()] : []);
$limiters = [];
foreach (['unnamed' => null, 'named' => 'plan: {1}'] as $naming => $name) {
    $kinds = hourly_limiters($store, 100, $name, lockoutSeconds: 900);
    if (since('0.2')) {
        $anchor = new DateTimeImmutable('2026-10-31 09:30 Europe/Berlin');
        foreach (Period::cases() as $period) {
            $kinds[$period->value] = new Weir\CalendarLimiter($store, 100, $period, name: $name, lockoutSeconds: 900);
        }
        $kinds['anchored'] = new Weir\CalendarLimiter($store, 99, Period::Month, 'Europe/Berlin', $anchor, "{$name}+");
        $kinds['tally'] = new Weir\TallyLimiter($store, 100, 3600, $name, lockoutSeconds: 900);
        $kinds['slots'] = new Weir\ConcurrencyLimiter($store, 100, 3600, $name, lockoutSeconds: 900);
    }
    foreach ($kinds as $kind => $limiter) {
        $limiters["{$naming} {$kind}"] = $limiter;
    }
}
$plain = hourly_limiters($store, 10);

// Each case is a limiter, a key, and what happens to that key at each of some seconds.
$cases = [];
$once = static fn(Closure $use) => [7 => $use];
foreach ($limiters as $title => $limiter) {
    // More calls than one block or chunk of a sliding window holds.
    $steadily = array_fill(0, 37, static fn($key) => $limiter->allow($key, 2));
    $cases["{$title}, in use"] = [$limiter, 'client', $steadily];
    $cases["{$title}, blocked"] = [$limiter, 'blocked', $once(static fn($key) => $limiter->block($key, 500))];
    $overrun = $once(static fn($key) => $limiter->allow($key, 99) && $limiter->allow($key, 2));
    $cases["{$title}, denied"] = [$limiter, 'denied', $overrun];
    if (since('0.2') && $limiter instanceof Weir\MeteredLimiter) {
        $cases["{$title}, overdrawn"] = [$limiter, 'over', $once(static fn($key) => $limiter->charge($key, 130))];
    }
    if ($limiter instanceof Weir\TallyLimiter) {
        $cases["{$title}, below zero"] = [$limiter, 'below', $once(static fn($key) => $limiter->add($key, -5))];
    }
}
foreach ($plain as $title => $limiter) {
    foreach (['number' => 42, 'odd' => "{odd} key\0\xff", 'long' => str_repeat('long', 40)] as $shape => $key) {
        $cases["{$title}, {$shape} key"] = [$limiter, $key, $once(static fn($key) => $limiter->allow($key, 3))];
    }
    $refund = $once(static fn($key) => $limiter->allow($key, 4) && $limiter->attempt($key, 5)->refund());
    $cases["{$title}, refunded"] = [$limiter, 'refunded', $refund];
    if (since('0.2') && $limiter instanceof Weir\ReservingLimiter) {
        $book = $once(static fn($key) => $limiter->allow($key, 10) && $limiter->reserve($key, 7200, 4));
        $cases["{$title}, booked"] = [$limiter, 'booked', $book];
    }
}
$brief = new Weir\SlidingWindowCounterLimiter($store, 100, 90);
$cases['counter, in its next window'] = [$brief, 'client', $once(static fn($key) => $brief->allow($key, 90))];

play([
    'write' => static function () use ($cases): void {
        foreach (range(0, 36) as $second) {
            set_clock($second);
            foreach ($cases as [, $key, $uses]) {
                isset($uses[$second]) && $uses[$second]($key);
            }
        }
    },
    'ask' => static function () use ($cases): array {
        $answers = [];
        foreach ($cases as $title => [$limiter, $key]) {
            $answers[$title] = [facts($limiter->peek($key)), facts($limiter->attempt($key, 6))];
        }
        // Half of the steady calls have left a sliding window by then.
        set_clock(3618);
        foreach ($cases as $title => [$limiter, $key]) {
            $answers[$title][] = facts($limiter->peek($key));
        }

        return $answers;
    },
]);
