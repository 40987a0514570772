<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Symfony\Component\RateLimiter\RateLimiterFactory;

/** Asks for Symfony's final class in each way that a service can. */
final class OldService
{
    public RateLimiterFactory $property;

    public function __construct(
        public ?string $other = null,
        public ?RateLimiterFactory $apiLimiter = null,
    ) {}

    public function setLimiter(RateLimiterFactory $bySetter): void {}

    public function action(RateLimiterFactory $apiLimiter): void {}
}
