<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\RateLimiting\Unlimited;
use Stringable;
use UnitEnum;
use Weir\FixedWindowLimiter;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Laravel\Support\Settings;
use Weir\Limiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\TokenBucketLimiter;

/**
 * Turns Laravel's limits into checks. Laravel accepts any number, so each is brought into the extension's range.
 *
 * The names and digests made here are part of the stored format: changing one loses users' counts.
 *
 * @internal
 */
final class CheckFactory
{
    public const LARGEST_LIMIT = 1_000_000_000_000;
    private const LARGEST_LOG = 1_000_000;
    private const FASTEST_REFILL = 1e9;
    private const TEN_YEARS = 315_576_000.0;
    private const LONGEST_NAME = 128;

    private readonly Algorithm $algorithm;
    private readonly OnFailure $onFailure;

    public function __construct(
        private readonly Store $store,
        Settings $settings,
    ) {
        $this->algorithm = $settings->enum('algorithm', Algorithm::cases()) ?? Algorithm::SlidingWindow;
        $this->onFailure = $settings->enum('on_failure', OnFailure::cases()) ?? OnFailure::Local;
    }

    /**
     * @param string $scope The limiter's part of each state's name: printable ASCII.
     * @param iterable<mixed> $limits
     * @param string|null $address The request's, as the trusted proxies give it.
     * @return list<Check>
     */
    public function make(string $scope, iterable $limits, Arguments $arguments, ?string $address): array
    {
        $checks = [];
        $ofWindow = [];
        $ofName = [];
        foreach ($limits as $limit) {
            if (!$limit instanceof Limit) {
                throw Settings::refusal("each limit of [{$arguments->label}]", 'a Limit', get_debug_type($limit));
            }
            $window = self::windowOf($limit);
            // Laravel never denies in a window of no length.
            if ($limit instanceof Unlimited || $window <= 0) {
                continue;
            }
            $micros = (int) ($window * 1e6);
            $position = $ofWindow[$micros] = ($ofWindow[$micros] ?? 0) + 1;
            $own = $limit instanceof WeirLimit ? $limit : null;
            $name = "{$scope}#{$position}";
            if ($own !== null && $own->name !== null) {
                $name = $scope . '/' . rawurlencode($own->name);
                $namesakes = $ofName["{$name} {$micros}"] = ($ofName["{$name} {$micros}"] ?? 0) + 1;
                $name .= $namesakes > 1 ? "#{$namesakes}" : '';
            }
            $onFailure = $own->onFailure ?? $this->onFailure;
            $algorithm = $own->algorithm ?? $arguments->algorithm ?? $this->algorithm;
            $checks[] = new Check(
                $limit,
                $this->limiter($name, (int) $limit->maxAttempts, $window, $algorithm, $onFailure, $own),
                $name,
                self::digest($limit->key, $address),
                $own->cost ?? $arguments->cost ?? 1,
                $window,
                $onFailure,
            );
        }

        return $checks;
    }

    private static function windowOf(Limit $limit): float
    {
        // Laravel 10 counts in minutes.
        // @mago-expect analysis:non-existent-property
        // @mago-expect analysis:redundant-null-coalesce
        $seconds = (float) ($limit->decaySeconds ?? (60 * (float) $limit->decayMinutes));

        return $seconds > 0 ? floor((min(max($seconds, 0.001), self::TEN_YEARS) * 1e6) + 0.5) / 1e6 : 0.0;
    }

    private function limiter(
        string $name,
        int $attempts,
        float $window,
        Algorithm $algorithm,
        OnFailure $onFailure,
        ?WeirLimit $own,
    ): Limiter {
        $attempts = min(max($attempts, 0), self::LARGEST_LIMIT);
        $lockout = $own === null ? 0.0 : min(max($own->lockoutSeconds, 0.0), self::TEN_YEARS);
        if ($algorithm === Algorithm::TokenBucket) {
            // The extension tells windows apart by itself, but a bucket has none.
            $name .= '~' . (int) round($window * 1000);
        }
        if (strlen($name) > self::LONGEST_NAME) {
            $name = substr($name, 0, 60) . '...' . hash('sha256', $name);
        }

        if ($algorithm === Algorithm::TokenBucket) {
            $capacity = $attempts === 0 ? 0 : min(max($own->burst ?? $attempts, 0), self::LARGEST_LIMIT);
            $rate = min(max($attempts / $window, max($capacity, 1) / self::TEN_YEARS), self::FASTEST_REFILL);

            return new TokenBucketLimiter($this->store, $capacity, $rate, $name, $onFailure, $lockout);
        }
        if ($algorithm === Algorithm::FixedWindow) {
            $aligned = $own->aligned ?? true;

            return new FixedWindowLimiter($this->store, $attempts, $window, $name, $onFailure, $lockout, $aligned);
        }

        return $algorithm === Algorithm::SlidingWindow && $attempts <= self::LARGEST_LOG
            ? new SlidingWindowLimiter($this->store, $attempts, $window, $name, $onFailure, $lockout)
            : new SlidingWindowCounterLimiter($this->store, $attempts, $window, $name, $onFailure, $lockout);
    }

    /** Each kind of key is marked, so that text which spells someone's address is not their address. */
    private static function digest(#[\SensitiveParameter] mixed $key, ?string $address): string
    {
        $marked = match (true) {
            is_int($key) => "key:{$key}",
            $key instanceof ClientAddress => 'address:' . ClientAddress::key($address),
            $key instanceof UnitEnum => 'key:' . Arguments::nameOf($key),
            $key === null, is_scalar($key), $key instanceof Stringable => self::markText((string) $key, $address),
            // Input such as `email[]=...` has endless spellings, so all of them share one count.
            default => 'other',
        };

        return bin2hex(substr(hash('sha256', $marked, binary: true), 0, 16));
    }

    private static function markText(#[\SensitiveParameter] string $key, ?string $address): string
    {
        return $key === $address ? 'address:' . ClientAddress::key($key) : "key:{$key}";
    }
}
