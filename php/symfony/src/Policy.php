<?php

declare(strict_types=1);

namespace Weir\Symfony;

use ValueError;
use Weir\FixedWindowLimiter;
use Weir\Limiter as WeirLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

/**
 * One of Symfony's limiter configurations, as a limiter of Weir's.
 *
 * @internal
 */
final class Policy
{
    private const LARGEST_LOG = 1_000_000;

    public readonly WeirLimiter $limiter;
    public readonly int $limit;
    public readonly bool $isShadow;
    public readonly OnFailure $onFailure;

    /**
     * @param array{id: string, policy: string, limit: int, interval?: string, rate?: array{interval?: string, amount?: int}} $config
     * @param array{on_failure: string, algorithm?: string, shadow?: bool, lockout_seconds?: float, lease_seconds?: float} $options
     * @throws ValueError
     */
    public function __construct(Store $store, array $config, array $options)
    {
        $this->limit = $limit = $config['limit'];
        $this->isShadow = $options['shadow'] ?? false;
        $this->onFailure = OnFailure::tryFrom(self::word($options['on_failure'])) ?? throw new ValueError(
            "on_failure must be local, allow, deny or throw, not \"{$options['on_failure']}\".",
        );
        $common = [
            'name' => $config['id'],
            'onFailure' => $this->onFailure,
            'lockoutSeconds' => $options['lockout_seconds'] ?? 0.0,
            'shadow' => $this->isShadow,
            'leaseSeconds' => $options['lease_seconds'] ?? 0.0,
        ];

        $isBucket = $config['policy'] === 'token_bucket';
        $interval = self::seconds($isBucket ? $config['rate']['interval'] ?? '' : $config['interval'] ?? '');
        // Symfony refills once an interval, and what the bucket cannot hold is lost.
        $amount = $isBucket ? min($config['rate']['amount'] ?? 1, max($limit, 1)) : $limit;
        $window = $isBucket ? fdiv($interval * $limit, $amount) : $interval;
        $isTooLong = $config['policy'] === 'sliding_window' && $limit > self::LARGEST_LOG;
        $algorithm = $options['algorithm'] ?? ($isTooLong ? 'sliding_window_counter' : $config['policy']);

        $this->limiter = match (self::word($algorithm)) {
            'fixed_window' => new FixedWindowLimiter($store, $limit, $window, ...$common, aligned: false),
            'sliding_window' => new SlidingWindowLimiter($store, $limit, $window, ...$common),
            'sliding_window_counter' => new SlidingWindowCounterLimiter($store, $limit, $window, ...$common),
            'token_bucket' => new TokenBucketLimiter($store, $limit, fdiv($amount, $interval), ...$common),
            default => throw new ValueError(
                "algorithm must be fixed_window, sliding_window, sliding_window_counter or token_bucket, not \"{$algorithm}\".",
            ),
        };
    }

    /** From a fixed day, not from today: a window whose length changed with the month would lose its counts. */
    private static function seconds(string $interval): float
    {
        $lengths = [];
        // A Thursday's midnight and a Sunday's afternoon.
        foreach ([0, 307_039] as $start) {
            $end = date_create(gmdate('Y-m-d H:i:s', $start) . " UTC +{$interval}");
            $lengths[] = $end === false
                ? throw new ValueError("The interval must be a time such as \"15 minutes\", not \"{$interval}\".")
                : (float) $end->format('U.u') - $start;
        }

        return abs($lengths[0] - $lengths[1]) < 1
            ? $lengths[0]
            : throw new ValueError(
                "The interval \"{$interval}\" depends on when it starts. Give a length such as \"1 day\", or use Weir\\CalendarLimiter.",
            );
    }

    private static function word(string $setting): string
    {
        return strtr(strtolower(trim($setting)), '-', '_');
    }
}
