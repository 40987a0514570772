<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use Weir\Store;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Redis;
use Weir\Tests\Symfony\App\Kernel;

/** The guide's Symfony examples do what their text says. */
final class GuideTest extends SymfonyTestCase
{
    private const APPLICATION = "framework: {rate_limiter: {api: {policy: sliding_window, limit: 3, interval: '1 hour'}}}";

    private Redis $redis;

    protected function tearDown(): void
    {
        parent::tearDown();
        unset($_ENV['REDIS_URL'], $this->redis);
    }

    public function testOneFileMovesTheLimitersToRedisAndTestsToMemory(): void
    {
        $this->move();
        self::assertSame(3, $this->accepted('api', 5));
        self::assertNotEmpty($this->redis->call('KEYS', 'shop:prod:*'));
        $this->console('weir:status');

        foreach ([1, 2] as $test) {
            $this->move('test');
            self::assertSame(3, $this->accepted('api', 5), "test {$test}");
        }
        self::assertSame([], $this->redis->call('KEYS', 'shop:test:*'));
    }

    public function testAThrottledLoginIsFoundAndFreed(): void
    {
        $this->move();
        self::assertSame(['wrong', 'wrong', 'throttled'], $this->guess(3, 'ada@example.com'));
        $commands = Manual::block('docs/guide/production.md#free-a-blocked-customer sh 2');
        [$list, $reset] = explode("\n", str_replace('php bin/console ', '', $commands));

        self::assertStringContainsString('address 203.0.113.7 as ada@example.com', $this->console($list));
        $this->console($reset, answer: 'yes');
        self::assertSame(['wrong'], $this->guess(1, 'ada@example.com'));
    }

    public function testAFactoryMadeWithNewKeepsTheUseWhenItsLimitChanges(): void
    {
        $this->move();
        $store = $this->kernel->service(Store::class);
        $script = Manual::script(
            'docs/guide/symfony-and-psr15.md#move-a-factory-that-you-make-with-new php',
            after: 'return [$limit->isAccepted(), $limit->getRemainingTokens()];',
        );
        $call = static function (int $id, int $callsPerHour) use ($store, $script): array {
            $customer = (object) ['id' => $id, 'callsPerHour' => $callsPerHour];

            return require $script;
        };

        self::assertSame([[true, 0], [false, 0], [true, 0]], [$call(1, 1), $call(1, 1), $call(2, 1)]);
        self::assertSame([true, 8], $call(1, 10));
    }

    private function move(string $environment = 'prod'): void
    {
        $_ENV['REDIS_URL'] = ($this->redis ??= new Redis())->url();
        $settings = Manual::block('docs/guide/symfony-and-psr15.md#move-a-symfony-application yaml');
        $this->kernel = Kernel::booted(self::APPLICATION . self::security() . $settings, $environment);
    }
}
