<?php

declare(strict_types=1);

namespace Weir\Tests\Stress;

use Weir\Tests\Support\DenialFloodTestCase;

/** A flood from a million addresses. */
final class DenialFloodTest extends DenialFloodTestCase
{
    protected static function addresses(): int
    {
        return 1_000_000;
    }
}
