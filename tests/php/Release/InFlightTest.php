<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Process;

/** A host is upgraded while 0.2 has debts, slices and slots on it. */
final class InFlightTest extends OutageTestCase
{
    private const LIMITERS = [
        'SlidingWindowLimiter($store, 100_000, 3600',
        'SlidingWindowCounterLimiter($store, 100_000, 3600',
        'FixedWindowLimiter($store, 100_000, 3600',
        'TokenBucketLimiter($store, 100_000, 10',
    ];

    private Deploy $deploy;

    protected function setUp(): void
    {
        parent::setUp();
        $this->deploy = new Deploy();
    }

    /** Runs the code with `$store` and `$now`, and returns what it returns. It ends as a killed worker does. */
    private function on(string $side, string $code, ?Deploy $host = null, float $timeout = 10): mixed
    {
        $script = sprintf(
            'namespace Weir; $now = %d; $store = new Store("%s", clock: function () use (&$now) { return $now; }, timeoutSeconds: %F);
            echo json_encode((function () use ($store, &$now) { %s })()); posix_kill(getmypid(), SIGKILL);',
            self::EPOCH + $this->now,
            $this->redis->url(),
            $timeout,
            $code,
        );
        $worker = new Process([
            PHP_BINARY,
            '-derror_log=/dev/null',
            '-r',
            $script,
        ], ($host ?? $this->deploy)->environment($side));
        $worker->wait();
        self::assertJson($worker->output());

        return json_decode($worker->output());
    }

    public function testItsDebtsAndLockOutsHoldOnTheHostAndReachRedis(): void
    {
        $each = static fn(string $call) => (
            'return array_map(fn ($limiter) => '
            . $call
            . ', [new '
            . implode(', lockoutSeconds: 60), new ', self::LIMITERS)
            . ', lockoutSeconds: 60)]);'
        );
        $this->on('0.2', $each('$limiter->allow("key", 60_000)'));
        $this->breakRedis();
        $this->on(
            '0.2',
            $each('[$limiter->allow("key", 30_000), $limiter->allow("locked", 100_000), $limiter->allow("locked")]'),
        );
        self::assertSame(
            array_fill(0, 4, [90_001, true]),
            $this->on('new', $each('[$limiter->attempt("key")->used(), $limiter->peek("locked")->lockedOut]')),
        );

        $this->mendRedis();
        $this->on('new', '$store->ping();' . $each('$limiter->peek("key")'));
        self::assertSame(
            array_fill(0, 4, [90_001, true]),
            $this->on(
                'new',
                $each('[$limiter->peek("key")->used(), $limiter->peek("locked")->lockedOut]'),
                new Deploy(),
            ),
        );
    }

    #[TestWith([0])]
    #[TestWith([1])]
    #[TestWith([2])]
    #[TestWith([3])]
    public function testWhatBothAdmitInOneOutageReachesRedis(int $algorithm): void
    {
        $limiter = '(new ' . self::LIMITERS[$algorithm] . '))';
        $this->breakRedis();
        $this->on('new', "return {$limiter}->allow('key', 10);");
        $this->on('0.2', "return {$limiter}->allow('key', 5);");
        self::assertSame(16, $this->on('new', "return {$limiter}->attempt('key')->used();"));
        $this->mendRedis();
        self::assertSame(16, $this->on('new', "\$store->ping(); return {$limiter}->peek('key')->used();"));
    }

    public function testADebtThatItPaidWithoutAnAnswerIsNotPaidAgain(): void
    {
        $limiter = '(new FixedWindowLimiter($store, 100, 3600))';
        $this->on('0.2', "return {$limiter}->allow('key');");
        $this->breakRedis();
        $this->on('0.2', "return {$limiter}->allow('key', 40);");
        $this->mendRedis();
        $this->breakRedis('frozen');
        $this->on('0.2', "{$limiter}->peek('key'); return {$limiter}->allow('other');", timeout: 0.1);
        $this->mendRedis();
        self::assertSame(41, $this->on('new', "return {$limiter}->peek('key')->used();", new Deploy()));
        self::assertSame(42, $this->on('new', "\$store->ping(); return {$limiter}->attempt('key')->used();"));
    }

    #[TestWith([0])]
    #[TestWith([1])]
    #[TestWith([2])]
    #[TestWith([3])]
    public function testItsSliceIsSpentAndTheRestGoesBack(int $algorithm): void
    {
        $limiter = '$limiter = new ' . self::LIMITERS[$algorithm] . ', leaseSeconds: 0.05);';
        $this->on('0.2', $limiter . 'for ($call = 0; $call < 300; $call++) $limiter->allow("key");');
        $used = fn() => $this->on('new', $limiter . 'return $limiter->peek("key")->used();', new Deploy());
        self::assertGreaterThan(310, $used());
        self::assertSame(0, $this->scriptsRunBy(fn() => $this->on('new', $limiter . '$limiter->allow("key", 5);')));
        $this->on('new', $limiter . '$limiter->peek("key");');
        // A bucket counts slices as held for as long as their lease lasts.
        self::assertBetween(305, $algorithm === 3 ? 610 : 305, $used());
    }

    public function testItsHoldsAndReleasesReachRedis(): void
    {
        $slots = '$slots = new ConcurrencyLimiter($store, 5, 300);';
        $demote = var_export("redis-cli -p {$this->redis->port} replicaof 127.0.0.1 {$this->redis->port}", true);
        $this->breakRedis();
        $this->mendRedis();
        $this->on('0.2', "{$slots} \$slots->allow('key'); \$released = \$slots->attempt('key', 3); exec({$demote});
            \$released->release(); \$slots->allow('key', 2);");
        self::assertSame(
            [false, 3],
            $this->on('new', $slots . 'return [$slots->allow("key", 3), $slots->peek("key")->used()];'),
        );

        $this->mendRedis();
        $used = fn() => $this->on('0.2', $slots . 'return $slots->peek("key")->used();', new Deploy());
        self::assertSame(4, $used());
        $this->on('new', $slots . '$store->ping(); $slots->peek("key");');
        self::assertSame(3, $used());
    }
}
