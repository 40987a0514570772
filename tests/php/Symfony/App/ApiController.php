<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpKernel\Attribute\RateLimit;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;

final class ApiController
{
    public function __invoke(Request $request, RateLimiterFactoryInterface $apiLimiter): Response
    {
        $limit = $apiLimiter->create($request->getClientIp())->consume();

        return new Response((string) $limit->getRemainingTokens(), $limit->isAccepted() ? 200 : 429);
    }

    #[RateLimit('api')]
    public function limitedByAttribute(): Response
    {
        return new Response('ok');
    }
}
