<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\TestWith;
use ValueError;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;

use function Weir\ip_key;

final class HttpTest extends WeirTestCase
{
    public function testHeadersRoundUp(): void
    {
        $limiter = new SlidingWindowLimiter($this->store('memory'), 1, 2);
        $this->now = 0.25;
        $allowed = $limiter->attempt('secret');
        $headers = ['X-RateLimit-Limit' => '1', 'X-RateLimit-Remaining' => '0', 'X-RateLimit-Reset' => '1800000003'];
        self::assertSame([$headers, null], [$allowed->headers(), $allowed->problem()]);

        $this->now = 0.85;
        $denied = $limiter->attempt('secret');
        self::assertSame($headers + ['Retry-After' => '2'], $denied->headers());
        self::assertSame(
            [
                'type' => 'about:blank',
                'title' => 'Too Many Requests',
                'status' => 429,
                'detail' => 'Rate limit exceeded. Try again in 2 seconds.',
                'retry_after' => 2,
            ],
            json_decode($denied->problem(), associative: true),
        );
    }

    public function testResetIsTheRetryTimeOnlyWhereAWaitHelps(): void
    {
        $limiter = new SlidingWindowLimiter($this->store('memory'), 2, 60);
        $limiter->allow('key');
        $this->now = 30;
        $limiter->allow('key');
        self::assertSame('1800000060', $limiter->attempt('key')->headers()['X-RateLimit-Reset']);

        $never = $limiter->attempt('key', PHP_INT_MAX);
        self::assertSame('1800000090', $never->headers()['X-RateLimit-Reset']);
        self::assertArrayNotHasKey('Retry-After', $never->headers());
        self::assertNull(json_decode($never->problem(), flags: JSON_THROW_ON_ERROR)->retry_after);
    }

    #[TestWith([
        '203.0.113.7',
        [
            '203.0.113.7',
            " 203.0.113.7\n",
            '203.0.113.7:80',
            '203.0.113.7:65535',
            '::FFFF:203.0.113.7',
            '[::ffff:cb00:7107]:443',
            '64:ff9b::203.0.113.7',
            '[64:FF9B::cb00:7107]:443',
        ],
    ])]
    #[TestWith([
        '2001:db8:0:1::/64',
        [
            '2001:db8:0:1::1',
            '2001:DB8:0000:1:a:b:c:d',
            '[2001:db8:0:1::2]',
            '[2001:db8:0:1::80]:80',
            '2001:db8:0:1::3%eth0',
        ],
    ])]
    #[TestWith(['64:ff9b::/64', ['64:ff9b::1:cb00:7107']])]
    #[TestWith(['fe80::/64', ['fe80::1%1', '[fe80::2%25en0]:8080']])]
    public function testEverySpellingOfAnAddressIsOneKey(string $key, array $spellings): void
    {
        self::assertSame([$key], array_unique(array_map(ip_key(...), $spellings)));
    }

    public function testAnIpv6NetworkSharesALimit(): void
    {
        $limiter = new SlidingWindowLimiter($this->store('memory'), 5, 60);
        self::assertCount(5, array_filter(range(1, 20), static fn($host) => $limiter->allow(ip_key(
            "2001:db8::{$host}",
        ))));
        self::assertTrue($limiter->allow(ip_key('2001:db8:0:1::1')));
        self::assertSame(['::/0', '2001:db8:1::/48', '::1/128'], [
            ip_key('1::', 0),
            ip_key('2001:db8:1:2::', 48),
            ip_key('::1', ipv6Prefix: 128),
        ]);
    }

    public function testAnythingElseIsNoAddress(): void
    {
        $wrong = [
            '',
            'localhost',
            '1.2.3',
            '1.2.3.4, 5.6.7.8',
            '1.2.3.4:',
            '1.2.3.4:99999',
            '1.2.3.04',
            '[::1',
            '::1]',
            '::1%',
            '1.2.3.4%a',
            "::1\0",
            "\xff",
        ];
        foreach ($wrong as $address) {
            self::assertThrows(ValueError::class, '$address must be an IP address', static fn() => ip_key($address));
        }
        self::assertThrows(
            ValueError::class,
            '$ipv6Prefix must be between 0 and 128, 129 given',
            static fn() => ip_key('::1', 129),
        );
    }
}
