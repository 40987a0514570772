<?php

declare(strict_types=1);

namespace Weir\Psr15;

use Psr\Http\Message\StreamInterface;
use WeakMap;
use Weir\Decision;

/**
 * Frees a decision's concurrency slots when it is dropped, since a worker that serves many requests has no end of
 * a PHP request to do that.
 *
 * @internal
 */
final class Slots
{
    /** @var WeakMap<StreamInterface, list<self>>|null */
    private static ?WeakMap $streams = null;

    public function __construct(
        private readonly Decision $decision,
    ) {}

    /** A body that cannot seek is made while it is sent, after the middleware has returned. */
    public function holdWhileStreaming(StreamInterface $body): void
    {
        if (!$body->isSeekable()) {
            /** @var WeakMap<StreamInterface, list<self>> $streams */
            $streams = self::$streams ??= new WeakMap();
            $streams[$body] = [...($streams[$body] ?? []), $this];
        }
    }

    public function __destruct()
    {
        $this->decision->release();
    }
}
