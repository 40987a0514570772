<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\SlidingWindowLimiter;
use Weir\TokenBucketLimiter;

/** The list of denials under a flood that lasts long enough to fill it. */
abstract class DenialFloodTestCase extends OutageTestCase
{
    /** At 80 plain entries a second, more than either list holds. */
    private const SECONDS = 130;

    abstract protected static function addresses(): int;

    #[TestWith(['local', 2000])]
    #[TestWith(['redis', 10_000])]
    public function testItStaysBoundedAndKeepsLockoutsAndThenTheLongestWaits(string $kind, int $capacity): void
    {
        $store = $this->storeOn(url: $kind === 'local' ? 'local://' : $this->redis->url());
        $login = new SlidingWindowLimiter($store, 1, 60, 'login', lockoutSeconds: 200);
        $quota = new SlidingWindowLimiter($store, 1, 500, 'quota');
        foreach (['locked out' => $login, 'long wait' => $quota] as $label => $limiter) {
            $limiter->allow('key');
            $limiter->attempt('key')->report($label);
        }

        // Its waits outlast the lock-out. Every address meets one key, so that the flood needs no room for states.
        $flooded = new TokenBucketLimiter($store, 1, 1 / 300, 'everybody');
        $flooded->allow('key');
        for ($address = 0; $address < static::addresses(); $address++) {
            $this->now = intdiv(self::SECONDS * $address, static::addresses());
            $flooded->attempt('key')->report('address ' . long2ip($address));
        }

        $this->redis->call('CONFIG', 'RESETSTAT');
        $listed = array_column($store->denied(count: PHP_INT_MAX), 'lockedOut', 'label');
        self::assertSame([$capacity, true, false], [count($listed), $listed['locked out'], $listed['long wait']]);
        if ($kind === 'redis') {
            self::assertSame($capacity, $this->redis->call('ZCARD', 'weir:{denied}1:ranks'));
            self::assertGreaterThanOrEqual(40, sscanf($this->redis->info('cmdstat_hscan'), 'calls=%d')[0], 'in pages');
        }

        $login->block('other', 200);
        $login->attempt('other')->report('locked out later');
        self::assertSame(['locked out later', 'locked out'], array_column($store->denied('locked'), 'label'));
        self::assertSame([1, true], [$store->resetLabel('locked out'), $login->allow('key')]);
    }
}
