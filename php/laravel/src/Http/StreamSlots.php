<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Generator;
use ReflectionFunction;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Weir\Decision;

/**
 * Frees a stream's slots however it ends. One that throws skips Laravel's termination, and a long-lived worker's
 * script does not end with it.
 *
 * @internal
 */
final class StreamSlots
{
    public static function releaseAfter(StreamedResponse $response, Decision $decision): void
    {
        // Symfony has it from 6.3 on.
        $stream = method_exists($response, 'getCallback') ? $response->getCallback() : null;
        if ($stream === null) {
            return;
        }
        // Octane tells a generator by its function.
        $response->setCallback(
            (new ReflectionFunction($stream))->isGenerator()
                ? static function () use ($stream, $decision): Generator {
                    try {
                        /** @var Generator $chunks */
                        $chunks = $stream();
                        yield from $chunks;
                    } finally {
                        $decision->release();
                    }
                }
                : static function () use ($stream, $decision): mixed {
                    try {
                        return $stream();
                    } finally {
                        $decision->release();
                    }
                },
        );
    }
}
