<?php

declare(strict_types=1);

namespace Weir\Symfony;

use ValueError;
use Weir\CombinedLimit;
use Weir\FixedWindowLimiter;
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
    private readonly float $leaseSeconds;

    private readonly WeirLimiter $limiter;
    private readonly ?WeirLimiter $joined;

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

        $rate = match ($policy) {
            'token_bucket' => Rate::ofBucket((array) ($config['rate'] ?? []), $limit),
            'fixed_window', 'sliding_window' => new Rate($limit, $config['interval'] ?? null),
            default => throw new ValueError(
                "policy must be fixed_window, sliding_window, token_bucket or no_limit, not \"{$policy}\".",
            ),
        };
        $chosen = Setting::word('algorithm', $options['algorithm'] ?? null);
        $fitsLog = $limit <= self::LARGEST_LOG;
        // A bucket that is filled whole each interval is a cap for that interval, which an even refill would pass.
        // The bucket stays beside the window, as release 0.2 counts there. A bucket of one is such a window already.
        $isCap = $chosen === null && $policy === 'token_bucket' && $rate->amount === $limit && $limit > 1;
        $algorithm = match (true) {
            $chosen !== null => $chosen,
            $isCap => $fitsLog ? 'sliding_window' : 'fixed_window',
            $policy === 'sliding_window' && !$fitsLog => 'sliding_window_counter',
            default => $policy,
        };
        $this->limiter = $this->limiter($algorithm, $rate);
        $this->joined = $isCap ? $this->limiter('token_bucket', $rate) : null;
    }

    public function addTo(CombinedLimit $combined, string $key, int $tokens): void
    {
        $combined->add($this->limiter, $key, $tokens);
        if ($this->joined !== null) {
            $combined->also($this->joined, $key, $tokens);
        }
    }

    private function limiter(string $algorithm, Rate $rate): WeirLimiter
    {
        $window = $rate->secondsFor($this->limit);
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
            'token_bucket' => new TokenBucketLimiter($this->store, $this->limit, $rate->perSecond(), ...$common),
            default => throw new ValueError(
                "algorithm must be fixed_window, sliding_window, sliding_window_counter or token_bucket, not \"{$algorithm}\".",
            ),
        };
    }
}
