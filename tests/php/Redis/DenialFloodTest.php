<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Weir\Tests\Support\DenialFloodTestCase;

/** Only as many addresses as fill the list. The stress suite has a million. */
final class DenialFloodTest extends DenialFloodTestCase
{
    protected static function addresses(): int
    {
        return 13_000;
    }
}
