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
use TypeError;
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
     * @param (Closure(ServerRequestInterface): (string|int|null))|null $key By default the client's address.
     * @param (Closure(ServerRequestInterface): int)|null $cost By default 1.
     * @param (Closure(ServerRequestInterface): bool)|null $skip True passes a request on, unlimited and uncharged.
     * @param (Closure(ServerRequestInterface, Decision, ResponseInterface): ResponseInterface)|null $onDenied
     *     Answers a denial. It is given an empty response with the status 429, or 503 in an outage.
     * @param bool $headers False sends no X-RateLimit-*, and adds nothing to the answer of `$onDenied`.
     * @param (Closure(ServerRequestInterface): (string|int|null))|null $label Ends a denial's label: "address ... as ada".
     * @param (Closure(ServerRequestInterface): ?string)|null $address The client's IP address, where the peer is a proxy.
     * @mago-expect lint:excessive-parameter-list All but two are optional, and passed by name.
     */
    public function __construct(
        private readonly Limiter|Closure $limiter,
        private readonly ResponseFactoryInterface $responseFactory,
        private readonly ?Closure $key = null,
        private readonly ?Closure $cost = null,
        private readonly ?Closure $skip = null,
        private readonly ?Closure $onDenied = null,
        private readonly bool $headers = true,
        private readonly ?Closure $label = null,
        private readonly ?Closure $address = null,
    ) {
        if ($limiter instanceof Closure && ($key ?? $cost) !== null) {
            throw new InvalidArgumentException('A CombinedLimit has its own keys and costs: leave out $key and $cost.');
        }
    }

    /** The peer's address as a key, whatever the headers say. Requests that have no IP address share one key. */
    public static function address(ServerRequestInterface $request): string
    {
        return self::keyOf((string) ($request->getServerParams()['REMOTE_ADDR'] ?? ''));
    }

    public function process(ServerRequestInterface $request, RequestHandlerInterface $handler): ResponseInterface
    {
        if ($this->skip !== null && ($this->skip)($request)) {
            $decision = $request->getAttribute(Decision::class) ?? Decision::unlimited();

            return $handler->handle($request->withAttribute(Decision::class, $decision));
        }
        $decision = $this->decide($request);
        $slots = new Slots($decision);
        if (!$decision->allowed || $decision->wouldDeny) {
            $decision->report($this->label($request) . ($decision->allowed ? ' (shadow)' : ''));
        }
        if (!$decision->allowed) {
            return $this->deny($request, $decision);
        }

        $response = $handler->handle($request->withAttribute(Decision::class, $decision));
        $slots->holdWhileStreaming($response->getBody());

        return $this->withHeaders($response, $decision);
    }

    private function decide(ServerRequestInterface $request): Decision
    {
        $limiter = $this->limiter;
        if ($limiter instanceof Limiter) {
            $key = $this->key === null ? $this->client($request) : ($this->key)($request);
            $key ??= throw new TypeError(
                '$key returned null. Authenticate before this middleware runs, and let guests pass with $skip.',
            );

            return $limiter->attempt($key, $this->cost === null ? 1 : ($this->cost)($request));
        }

        return $limiter($request)->attempt();
    }

    private function client(ServerRequestInterface $request): string
    {
        return $this->address === null ? self::address($request) : self::keyOf(($this->address)($request) ?? '');
    }

    private static function keyOf(string $address): string
    {
        try {
            return ip_key($address);
        } catch (ValueError) {
            return '';
        }
    }

    /** A key may be a secret, so it is never the label. What the client typed comes last, and is text or nothing. */
    private function label(ServerRequestInterface $request): string
    {
        /** @var mixed $ending */
        $ending = $this->label === null ? null : ($this->label)($request);
        $isText = is_int($ending) || is_string($ending) && $ending !== '';

        return 'address ' . $this->client($request) . ($isText ? ' as ' . (string) $ending : '');
    }

    private function deny(ServerRequestInterface $request, Decision $decision): ResponseInterface
    {
        $response = $this->responseFactory->createResponse($decision->isOutage() ? 503 : 429);
        if ($this->onDenied !== null) {
            return $this->withHeaders(($this->onDenied)($request, $decision, $response), $decision);
        }
        $response->getBody()->write((string) $decision->problem());
        $response->getBody()->rewind();
        $response = $this->withHeaders($response->withHeader('Content-Type', 'application/problem+json'), $decision);
        // The wait is in the body too, so it is sent even with no other headers.
        $wait = $decision->headers()['Retry-After'] ?? null;

        return $wait === null ? $response : $response->withHeader('Retry-After', $wait);
    }

    /** A limit further in keeps its headers if it has denied the request, or has no more left than this one. */
    private function withHeaders(ResponseInterface $response, Decision $decision): ResponseInterface
    {
        $headers = $decision->headers();
        $left = $response->getHeaderLine('X-RateLimit-Remaining');
        $isTighter =
            $left !== ''
            && (
                $response->hasHeader('Retry-After')
                || $response->getStatusCode() === 429
                || (int) $left <= (int) ($headers['X-RateLimit-Remaining'] ?? 0)
            );
        if (!$this->headers || $isTighter) {
            return $response;
        }
        foreach ($headers as $name => $value) {
            $response = $response->withHeader($name, $value);
        }

        return $response;
    }
}
