<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\RateLimiter\LimiterInterface;

/** Uses every limiter, so that the container keeps them all. */
final class Limiters
{
    public function __construct(
        private readonly iterable $factories,
    ) {}

    public function create(string $name, ?string $key): LimiterInterface
    {
        return iterator_to_array($this->factories)[$name]->create($key);
    }

    public function welcome(): Response
    {
        return new Response('welcome');
    }
}
