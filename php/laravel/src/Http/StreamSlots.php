<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use ReflectionFunction;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Weir\Decision;

/**
 * A stream that throws skips Laravel's termination. Octane has an event for that, but other long-lived workers don't.
 *
 * @internal
 */
final class StreamSlots
{
    public static function releaseAfter(StreamedResponse $response, Decision $decision): void
    {
        // Symfony has it from 6.3 on.
        $stream = method_exists($response, 'getCallback') ? $response->getCallback() : null;
        $function = $stream === null ? null : new ReflectionFunction($stream);
        // Octane goes by the function itself to send what it yields or returns, so only one that prints is wrapped.
        if (
            $stream === null
            || $function?->isGenerator()
            || (string) ($function?->getReturnType() ?? 'void') !== 'void'
        ) {
            return;
        }
        $response->setCallback(static function () use ($stream, $decision): mixed {
            try {
                return $stream();
            } finally {
                $decision->release();
            }
        });
    }
}
