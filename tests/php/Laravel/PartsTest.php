<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\TestCase;
use Weir\Internal\Parts;
use Weir\Store;

final class PartsTest extends TestCase
{
    private const LIMITS = [['key' => 'ada', 'size' => 1, 'seconds' => 60]];

    public function testAPartThatTheClockCouldFreeIsRefused(): void
    {
        [$part] = Parts::of(new Store('memory://'), [], null, self::LIMITS, ['scope' => 'api']);
        $this->expectExceptionMessage('Each part must be a Part, a reference given');
        Parts::attempt([$part, &$part], true);
    }

    public function testTextThatACallbackCouldFreeIsRefused(): void
    {
        $address = '203.0.113.7';
        $this->expectExceptionMessage('address must be a string, a reference given');
        Parts::of(new Store('memory://'), [], null, self::LIMITS, ['scope' => 'api', 'address' => &$address]);
    }

    /** As code leaves them that has walked the configuration. */
    public function testSettingsMayBeReferences(): void
    {
        [$policy, $isOn] = ['throw', true];
        $settings = ['onFailure' => &$policy, 'sendsHeaders' => &$isOn];
        [$part] = Parts::of(new Store('memory://'), $settings, null, self::LIMITS, ['scope' => 'api']);
        self::assertTrue($part->throwsOnFailure && $part->sendsHeaders);
    }
}
