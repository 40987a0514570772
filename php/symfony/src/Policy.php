<?php

declare(strict_types=1);

namespace Weir\Symfony;

use ValueError;
use Weir\FixedWindowLimiter;
use Weir\Internal;
use Weir\Limiter as WeirLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

/**
 * One of Symfony's limiter configurations, as one part of a CombinedLimit.
 *
 * @internal
 */
final class Policy
{
    public const SYMFONYS_OPTIONS = ['id', 'policy', 'limit', 'interval', 'rate'];

    private const LARGEST_LOG = 1_000_000;
    private const WEIRS_OPTIONS = ['algorithm', 'on_failure', 'lockout_seconds', 'lease_seconds', 'shadow'];

    public readonly string $name;
    public readonly int $limit;
    public readonly OnFailure $onFailure;
    public readonly float $lockoutSeconds;
    public readonly bool $isShadow;
    /** A bucket that is filled whole each interval is a cap for that interval, which an even refill would pass. */
    public readonly bool $isCap;
    public readonly WeirLimiter $limiter;

    private readonly float $leaseSeconds;
    private readonly Rate $rate;

    /**
     * @param array<array-key, mixed> $config Symfony's options.
     * @param array<array-key, mixed> $options Weir's.
     * @throws ValueError
     */
    public function __construct(
        public readonly Store $store,
        array $config,
        array $options,
    ) {
        Setting::refuseOthers($config, self::SYMFONYS_OPTIONS);
        Setting::refuseOthers($options, self::WEIRS_OPTIONS);
        $policy = Setting::word('policy', $config['policy'] ?? null);
        $limit = Setting::count('limit', $config['limit'] ?? null);
        if (!is_scalar($config['id'] ?? null) || $policy === null || $limit === null) {
            throw new ValueError('A limiter needs an id, a policy and a limit.');
        }
        $this->name = (string) $config['id'];
        $this->limit = $limit;
        $this->lockoutSeconds = Setting::seconds('lockout_seconds', $options['lockout_seconds'] ?? null) ?? 0.0;
        $this->leaseSeconds = Setting::seconds('lease_seconds', $options['lease_seconds'] ?? null) ?? 0.0;
        $this->isShadow = Setting::flag('shadow', $options['shadow'] ?? null) ?? false;
        $onFailure = Setting::word('on_failure', $options['on_failure'] ?? null) ?? Application::of($store)->onFailure;
        $this->onFailure = OnFailure::tryFrom($onFailure) ?? throw new ValueError(
            "on_failure must be local, allow, deny or throw, not \"{$onFailure}\".",
        );

        $this->rate = match ($policy) {
            'token_bucket' => Rate::ofBucket((array) ($config['rate'] ?? []), $limit),
            'fixed_window', 'sliding_window' => new Rate($limit, $config['interval'] ?? null),
            default => throw new ValueError(
                "policy must be fixed_window, sliding_window, token_bucket or no_limit, not \"{$policy}\".",
            ),
        };
        $chosen = Setting::word('algorithm', $options['algorithm'] ?? null);
        $fitsLog = $limit <= self::LARGEST_LOG;
        // A bucket of one is such a window already.
        $this->isCap = $chosen === null && $policy === 'token_bucket' && $this->rate->amount === $limit && $limit > 1;
        $this->limiter = $this->runAs(match (true) {
            $chosen !== null => $chosen,
            $this->isCap => $fitsLog ? 'sliding_window' : 'fixed_window',
            $policy === 'sliding_window' && !$fitsLog => 'sliding_window_counter',
            default => $policy,
        });
    }

    /** Whether a key may still have a count in a former place. */
    public function carriesOver(): bool
    {
        return Internal::carriesOver($this->store, $this->rate->secondsFor($this->limit));
    }

    /** A limiter with this policy's name, limit and rate. */
    public function runAs(string $algorithm): WeirLimiter
    {
        $window = $this->rate->secondsFor($this->limit);
        $common = [
            'name' => $this->name,
            'onFailure' => $this->onFailure,
            'lockoutSeconds' => $this->lockoutSeconds,
            'shadow' => $this->isShadow,
            'leaseSeconds' => $this->leaseSeconds,
        ];

        return match ($algorithm) {
            'fixed_window' => new FixedWindowLimiter($this->store, $this->limit, $window, ...$common, aligned: false),
            'sliding_window' => new SlidingWindowLimiter($this->store, $this->limit, $window, ...$common),
            'sliding_window_counter' => new SlidingWindowCounterLimiter(
                $this->store,
                $this->limit,
                $window,
                ...$common,
            ),
            'token_bucket' => new TokenBucketLimiter($this->store, $this->limit, $this->rate->perSecond(), ...$common),
            default => throw new ValueError(
                "algorithm must be fixed_window, sliding_window, sliding_window_counter or token_bucket, not \"{$algorithm}\".",
            ),
        };
    }
}
