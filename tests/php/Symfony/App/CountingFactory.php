<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;

/** An application's decorator. */
final class CountingFactory implements RateLimiterFactoryInterface
{
    public int $created = 0;

    public function __construct(
        private readonly RateLimiterFactoryInterface $inner,
    ) {}

    public function create(?string $key = null): LimiterInterface
    {
        $this->created++;

        return $this->inner->create($key);
    }
}
