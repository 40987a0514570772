<?php

declare(strict_types=1);

namespace Weir\Psr15;

use Closure;
use InvalidArgumentException;
use Psr\Http\Message\ResponseFactoryInterface;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\MiddlewareInterface;
use Psr\Http\Server\RequestHandlerInterface;
use ValueError;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\Limiter;

use function Weir\ip_key;

/** Answers a request that is over its limit, and passes on the others with the attribute `Weir\Decision::class`. */
final class RateLimitMiddleware implements MiddlewareInterface
{
    /**
     * @param Limiter|Closure(ServerRequestInterface): CombinedLimit $limiter
     * @param (Closure(ServerRequestInterface): (string|int))|null $key By default the peer's address.
     * @param (Closure(ServerRequestInterface): int)|null $cost By default 1.
     */
    public function __construct(
        private readonly Limiter|Closure $limiter,
        private readonly ResponseFactoryInterface $responseFactory,
        private readonly ?Closure $key = null,
        private readonly ?Closure $cost = null,
    ) {
        if ($limiter instanceof Closure && ($key ?? $cost) !== null) {
            throw new InvalidArgumentException('A CombinedLimit has its own keys and costs: leave out $key and $cost.');
        }
    }

    /** The peer's address as a key, whatever the headers say. Requests that have no IP address share one key. */
    public static function address(ServerRequestInterface $request): string
    {
        try {
            return ip_key((string) ($request->getServerParams()['REMOTE_ADDR'] ?? ''));
        } catch (ValueError) {
            return '';
        }
    }

    public function process(ServerRequestInterface $request, RequestHandlerInterface $handler): ResponseInterface
    {
        $decision = $this->decide($request);
        if (!$decision->allowed) {
            $response = $this->responseFactory->createResponse($decision->isOutage() ? 503 : 429);
            $response->getBody()->write((string) $decision->problem());
            $response->getBody()->rewind();

            return self::withHeaders($response->withHeader('Content-Type', 'application/problem+json'), $decision);
        }

        $slots = new Slots($decision);
        $response = $handler->handle($request->withAttribute(Decision::class, $decision));
        $slots->holdWhileStreaming($response->getBody());

        return self::withHeaders($response, $decision);
    }

    private function decide(ServerRequestInterface $request): Decision
    {
        $limiter = $this->limiter;
        if ($limiter instanceof Limiter) {
            $key = $this->key === null ? self::address($request) : ($this->key)($request);

            return $limiter->attempt($key, $this->cost === null ? 1 : ($this->cost)($request));
        }

        return $limiter($request)->attempt();
    }

    /** A limit further in keeps its headers if it has denied the request, or has no more left than this one. */
    private static function withHeaders(ResponseInterface $response, Decision $decision): ResponseInterface
    {
        $left = $response->getHeaderLine('X-RateLimit-Remaining');
        if ($left !== '' && ($response->getStatusCode() === 429 || (int) $left <= $decision->remaining)) {
            return $response;
        }
        foreach ($decision->headers() as $name => $value) {
            $response = $response->withHeader($name, $value);
        }

        return $response;
    }
}
