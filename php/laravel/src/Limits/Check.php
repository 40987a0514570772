<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiting\Limit;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
use Weir\Limiter;
use Weir\OnFailure;

/**
 * One of Laravel's limits for one client, in the extension's terms.
 *
 * @internal
 */
final readonly class Check
{
    /** @param string $key A digest. */
    public function __construct(
        public Limit $limit,
        public Limiter $limiter,
        public string $name,
        public string $key,
        public int $cost,
        public float $windowSeconds,
        public OnFailure $onFailure,
    ) {}

    /**
     * The checks with this `named()` or this full name; all of them if it is null.
     *
     * @param list<self> $checks
     * @return list<self>
     */
    public static function named(array $checks, ?string $name): array
    {
        if ($name === null || $checks === []) {
            return $checks;
        }
        $isNamed = static fn(self $check): bool => (
            $check->name === $name
            || $check->limit instanceof WeirLimit
            && $check->limit->name === $name
        );
        $named = array_values(array_filter($checks, $isNamed));

        return $named !== [] ? $named : throw new ConfigurationException("The limiter has no limit named [{$name}].");
    }

    /** Its limit, fit for listeners and logs: the original's key may be an API key. */
    public function withoutSecrets(): Limit
    {
        $limit = clone $this->limit;
        $limit->key = $this->key;

        return $limit;
    }
}
