<?php

declare(strict_types=1);

namespace Weir\Tests\Psr15;

use Closure;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\MiddlewareInterface;
use Psr\Http\Server\RequestHandlerInterface;

/** Passes a request through middleware, outermost first, to an endpoint. */
final class Pipeline implements RequestHandlerInterface
{
    /** @param list<MiddlewareInterface> $middleware */
    public function __construct(
        private readonly array $middleware,
        private readonly Closure $endpoint,
    ) {}

    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        return $this->middleware === []
            ? ($this->endpoint)($request)
            : $this->middleware[0]->process($request, new self(array_slice($this->middleware, 1), $this->endpoint));
    }
}
