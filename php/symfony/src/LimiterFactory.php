<?php

declare(strict_types=1);

namespace Weir\Symfony;

use SensitiveParameter;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\Policy\NoLimiter;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;

/**
 * Stands in for a `limiter.<name>` service.
 *
 * @internal
 */
final class LimiterFactory implements RateLimiterFactoryInterface
{
    /** @param list<Policy> $policies None for `no_limit`. */
    public function __construct(
        public readonly array $policies,
        private readonly bool $isCompound = false,
    ) {}

    public function create(#[SensitiveParameter] ?string $key = null, bool $canReset = true): LimiterInterface
    {
        return $this->policies === []
            ? new NoLimiter()
            : new Limiter(new Count($this->policies, (string) $key), $this->isCompound, $canReset);
    }
}
