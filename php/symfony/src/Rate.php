<?php

declare(strict_types=1);

namespace Weir\Symfony;

use ValueError;

/**
 * So many tokens in one of Symfony's intervals, such as "15 minutes".
 *
 * @internal
 */
final class Rate
{
    private const THURSDAY_MIDNIGHT = 0;
    private const SUNDAY_AFTERNOON = 307_039;

    private readonly float $seconds;

    /** The length is taken from a fixed day, not from today: a window that changed with the month would lose its counts. */
    public function __construct(
        public readonly int $amount,
        mixed $interval,
    ) {
        $interval = is_string($interval) ? $interval : '';
        $this->seconds = self::length($interval, self::THURSDAY_MIDNIGHT);
        if (abs($this->seconds - self::length($interval, self::SUNDAY_AFTERNOON)) >= 1) {
            throw new ValueError(
                "The interval \"{$interval}\" depends on when it starts. Give a length such as \"1 day\", or use Weir\\CalendarLimiter.",
            );
        }
    }

    /**
     * Symfony refills once an interval, and what the bucket cannot hold is lost.
     *
     * @param array<array-key, mixed> $rate
     */
    public static function ofBucket(array $rate, int $limit): self
    {
        Setting::refuseOthers($rate, ['amount', 'interval']);
        $amount = Setting::count('amount', $rate['amount'] ?? null) ?? 1;

        return new self(min($amount, max($limit, 1)), $rate['interval'] ?? null);
    }

    public function perSecond(): float
    {
        return fdiv($this->amount, $this->seconds);
    }

    public function secondsFor(int $tokens): float
    {
        return $tokens === $this->amount ? $this->seconds : fdiv($this->seconds * $tokens, $this->amount);
    }

    private static function length(string $interval, int $start): float
    {
        $end = date_create(gmdate('Y-m-d H:i:s', $start) . " UTC +{$interval}");

        return $end === false
            ? throw new ValueError("The interval must be a time such as \"15 minutes\", not \"{$interval}\".")
            : (float) $end->format('U.u') - $start;
    }
}
