<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Symfony\Component\HttpFoundation\Response;
use Weir\Decision;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Part;

/**
 * Which limit a response's X-RateLimit headers show, and what they say.
 *
 * @internal
 */
final class Headers
{
    private const REMAINING = 'X-RateLimit-Remaining';
    private const RESOURCE = 'X-RateLimit-Resource';

    /**
     * @param Decision $decision That part's, or the whole one if it is binding.
     * @param int $refunded What has been given back since.
     * @return array<string, string>
     */
    public static function of(Part $part, Decision $decision, int $refunded = 0): array
    {
        $headers = $decision->headers();
        if (isset($headers[self::REMAINING]) && $refunded > 0) {
            $headers[self::REMAINING] = (string) min($decision->remaining + $refunded, $decision->limit);
        }
        if (isset($headers[self::REMAINING], $part->own->name)) {
            $headers[self::RESOURCE] = addcslashes($part->own->name, "\0..\37\177");
        }

        return $headers;
    }

    /**
     * Shows the tightest limit on an admitted request's response. Slots show only if the route has no other limit.
     *
     * @param array<int, true> $refunded The places of the parts that have been given back.
     * @param list<Part> $outer Those that the route's earlier middleware have charged.
     */
    public static function put(Response $response, Outcome $outcome, array $refunded, array $outer): void
    {
        $inner = $response->headers->get(self::REMAINING);
        $hasRate = $inner !== null;
        foreach ([...$outer, ...$outcome->parts] as $part) {
            $hasRate = $hasRate || !$part->holdsSlots && $part->sendsHeaders && !$part->isShadow;
        }
        // An inner middleware's headers stay if it denied the request, or if its limit is tighter.
        if ($inner !== null && ($response->getStatusCode() === 429 || $response->headers->has('Retry-After'))) {
            return;
        }
        $tightest = [];
        $least = (int) ($inner ?? PHP_INT_MAX);
        $decisions = count($outcome->parts) === 1 ? [$outcome->decision] : $outcome->decision->parts();
        foreach ($outcome->parts as $place => $part) {
            if ($part->sendsHeaders && !($part->holdsSlots && $hasRate)) {
                $headers = self::of($part, $decisions[$place], isset($refunded[$place]) ? $part->cost : 0);
                $remaining = (int) ($headers[self::REMAINING] ?? PHP_INT_MAX);
                $tightest = $remaining < $least ? $headers : $tightest;
                $least = min($remaining, $least);
            }
        }
        if ($tightest !== [] && $inner !== null) {
            $response->headers->remove(self::RESOURCE);
        }
        foreach ($tightest as $name => $value) {
            $response->headers->set($name, $value);
        }
    }
}
