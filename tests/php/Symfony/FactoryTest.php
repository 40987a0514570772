<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use Symfony\Component\RateLimiter\Policy\NoLimiter;
use ValueError;
use Weir\Store;
use Weir\Symfony\RateLimiterFactory;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Redis;

/** The factory that an application makes with `new`. */
final class FactoryTest extends SymfonyTestCase
{
    private const PLAN = ['id' => 'plan', 'policy' => 'sliding_window', 'limit' => 200, 'interval' => '1 hour'];
    private const STORE = 'services: {store: {alias: Weir\Store, public: true}}';

    private static function spend(Store $store, int $calls, array $config = [], array $options = []): int
    {
        $call = static fn() => (new RateLimiterFactory($config + self::PLAN, $store, $options))
            ->create('42')
            ->consume();

        return count(array_filter(range(1, $calls), static fn() => $call()->isAccepted()));
    }

    public function testWorkersTogetherGetExactlyTheLimit(): void
    {
        $store = self::liveStore('redis');
        self::assertSame(200, array_sum(Fork::race(4, static fn() => self::spend($store, 100))));
    }

    public function testItSharesCountsWithTheConfiguredLimiterOfItsIdAndKeepsThemOnANewPlan(): void
    {
        $this->boot('plan: {policy: sliding_window, limit: 3, interval: 1 hour}');
        self::assertSame(3, $this->accepted('plan', 5, '42'));
        self::assertSame(2, self::spend($this->kernel->service(Store::class), 5, ['limit' => '5']));
    }

    public function testEachPolicy(): void
    {
        $store = new Store('memory://');
        $bucket = ['policy' => 'token_bucket', 'limit' => 3, 'rate' => ['interval' => '1 hour']];
        self::assertSame(3, self::spend($store, 9, $bucket));
        self::assertSame(2, self::spend($store, 9, ['policy' => 'fixed_window', 'limit' => 2]));
        self::assertSame(9, self::spend($store, 9, ['limit' => 1], ['shadow' => true]));
        $unlimited = new RateLimiterFactory(['id' => 'free', 'policy' => 'no_limit'], $store);
        self::assertInstanceOf(NoLimiter::class, $unlimited->create());
    }

    public function testOnTheBundlesStoreItHasTheBundlesPolicyAndLogger(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $redis->kill();
        $this->boot('', 'on_failure: deny', rest: self::STORE, url: $redis->url());
        $store = $this->kernel->service('store');
        gc_collect_cycles();
        self::assertSame([0, 2], [self::spend($store, 2), self::spend($store, 2, options: ['on_failure' => 'allow'])]);
        self::assertCount(1, $this->kernel->service('logger')->errors);
    }

    public function testWithNoBundleItReportsThePeer(): void
    {
        $store = new Store('memory://');
        $_SERVER['REMOTE_ADDR'] = '203.0.113.7';
        try {
            self::spend($store, 2, ['limit' => 1]);
        } finally {
            unset($_SERVER['REMOTE_ADDR']);
        }
        self::assertSame(['address 203.0.113.7'], array_column($store->denied(), 'label'));
    }

    public static function mistakes(): iterable
    {
        yield ['needs an id, a policy and a limit', ['limit' => null]];
        yield ['needs an id, a policy and a limit', ['id' => null]];
        yield ["limit must be a whole number, not 'many'", ['limit' => 'many']];
        yield ['limit must be a whole number, not 2.5', ['limit' => 2.5]];
        yield ['not "leaky"', ['policy' => 'leaky']];
        yield ['The interval must be', ['interval' => 60]];
        yield ['no option "anchor_at"', ['anchor_at' => '2026-01-05']];
        yield ['no option "amuont"', ['policy' => 'token_bucket', 'rate' => ['interval' => '1 hour', 'amuont' => 5]]];
        yield ['no option "lockout"', [], ['lockout' => 60]];
    }

    #[DataProvider('mistakes')]
    public function testAMistakeIsNamed(string $message, array $config, array $options = []): void
    {
        $make = static fn() => new RateLimiterFactory($config + self::PLAN, new Store('memory://'), $options);
        self::assertThrows(ValueError::class, $message, $make);
    }
}
