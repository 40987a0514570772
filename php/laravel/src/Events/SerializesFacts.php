<?php

declare(strict_types=1);

namespace Weir\Laravel\Events;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Http\Request;
use Weir\Decision;

/**
 * Lets an event reach a queued listener. A queue stores it, so the request keeps only its method, address and URL
 * without the query: the rest may hold passwords and tokens. It is stored as JSON, so what a client sent must be UTF-8.
 *
 * @internal
 */
trait SerializesFacts
{
    /** @return array<string, mixed> */
    public function __serialize(): array
    {
        /** @var array<string, mixed> $facts */
        $facts = get_object_vars($this);

        return array_map(static fn(mixed $fact): mixed => match (true) {
            $fact instanceof Decision => RecordedDecision::of($fact),
            $fact instanceof Limit => self::withoutCallbacks($fact),
            $fact instanceof Request => [
                'REQUEST_METHOD' => $fact->getMethod(),
                'HTTPS' => $fact->isSecure() ? 'on' : 'off',
                'HTTP_HOST' => mb_scrub((string) $fact->headers->get('Host'), 'UTF-8'),
                'REQUEST_URI' => mb_scrub($fact->getPathInfo(), 'UTF-8'),
                'REMOTE_ADDR' => $fact->ip(),
            ],
            is_string($fact) => mb_scrub($fact, 'UTF-8'),
            default => $fact,
        }, $facts);
    }

    /** @param array<string, mixed> $facts */
    public function __unserialize(array $facts): void
    {
        $facts['request'] = is_array($facts['request']) ? new Request(server: $facts['request']) : null;
        foreach ($facts as $name => $value) {
            // @mago-expect analysis:string-member-selector
            $this->{$name} = $value;
        }
    }

    private static function withoutCallbacks(Limit $limit): Limit
    {
        $limit = clone $limit;
        foreach (['responseCallback', 'afterCallback'] as $name) {
            // Laravel's own has the second from 12.32 on.
            if (property_exists($limit, $name)) {
                // @mago-expect analysis:invalid-property-assignment-value
                $limit->{$name} = null;
            }
        }

        return $limit;
    }
}
