<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowLimiter;
use Weir\StoreException;
use Weir\TallyLimiter;
use Weir\Tests\Support\Bound;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\TokenBucketLimiter;

/** Charges, bookings, slots, shadows and long combinations while Redis is away. */
final class OutageTest extends OutageTestCase
{
    public static function kinds(): iterable
    {
        return self::product(self::KINDS);
    }

    #[DataProvider('kinds')]
    public function testEveryLimiterFollowsEachPolicyAndAShadowAlwaysAllows(string $algorithm): void
    {
        $store = $this->storeOn();
        $following = static fn(OnFailure $policy, bool $shadow) => self::limiter(
            $algorithm,
            $store,
            2,
            3600,
            name: $policy->value . (int) $shadow,
            onFailure: $policy,
            shadow: $shadow,
        );
        $this->breakRedis();
        self::assertSame(
            [2, 5, 0],
            array_map(static fn($policy) => self::admitted(
                $following($policy, false),
                5,
            ), [OnFailure::Local, OnFailure::Allow, OnFailure::Deny]),
        );
        self::assertThrows(
            StoreException::class,
            'read-only',
            static fn() => $following(OnFailure::Throw, false)->allow('key'),
        );
        self::assertThrows(
            StoreException::class,
            'read-only',
            static fn() => $following(OnFailure::Local, false)->unblock('key'),
        );

        foreach (OnFailure::cases() as $policy) {
            self::assertSame(5, self::admitted($shadow = $following($policy, true), 5), $policy->name);
            $combined = self::combine($shadow, $following(OnFailure::Allow, false))->attempt();
            self::assertSame([true, true, false], [$combined->allowed, $combined->degraded, $combined->isOutage()]);
        }
    }

    public function testOnlyADenialForTheOutageAloneSays503(): void
    {
        $store = $this->storeOn();
        [$strict, $local] = [
            new FixedWindowLimiter($store, 5, 60, 'strict', OnFailure::Deny),
            new FixedWindowLimiter($store, 1, 60),
        ];
        $status = static fn(Decision $decision) => [
            $decision->isOutage(),
            json_decode($decision->problem() ?? '{}')->status ?? null,
        ];
        self::assertSame([false, 429], $status($strict->attempt('key', 6)));
        $this->breakRedis();

        self::assertSame([[true, 503], [true, 503]], [
            $status($strict->attempt('key')),
            $status(self::combine($local, $strict)->attempt()),
        ]);
        self::assertSame([[false, null], [false, 429]], [
            $status($local->attempt('key')),
            $status($local->attempt('key')),
        ]);
        self::assertSame([false, 429], $status(self::combine($strict, $local)->attempt()));

        file_put_contents($script = Scratch::folder() . '/index.php', "<?php
            \$store = new Weir\\Store('{$this->redis->url()}');
            (new Weir\\FixedWindowLimiter(\$store, 5, 60, onFailure: Weir\\OnFailure::Deny))->attempt('key')->send();");
        [$site] = Site::onBuiltInServers($script, [], 1);
        $response = Http::send($site->url());
        self::assertSame([503, '1', 'Service Unavailable'], [
            $response->status,
            $response->headers['retry-after'],
            json_decode($response->body)->title,
        ]);
    }

    #[DataProvider('metered')]
    public function testChargesAndSettlementsCountMeanwhileAndReachRedisAfterwards(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 20, 3600);
        $before = $limiter->attempt('key', 2);
        $this->breakRedis();
        $before->settle(5);
        $limiter->attempt('key', 6)->settle(4);
        $limiter->attempt('key', 1)->settle(3);
        $limiter->attempt('key', 5)->refund();
        $charged = $limiter->charge('key', 30);
        self::assertSame([false, true, 42, false], [
            $charged->allowed,
            $charged->degraded,
            $charged->used(),
            $limiter->allow('key'),
        ]);

        $this->mendRedis($store);
        $limiter->allow('key');
        self::assertSame(42, self::used(self::limiter($algorithm, $this->storeOn(new Host('1M')), 20, 3600)));
    }

    #[DataProvider('metered')]
    public function testARefundAfterTheOutageGivesBackWhatWasCharged(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 20, 3600);
        $limiter->allow('key', 8);
        $this->breakRedis();
        $during = $limiter->attempt('key', 5);
        $this->mendRedis($store);
        $limiter->allow('key');
        $during->refund();
        self::assertSame(9, self::used($limiter));
    }

    public function testSettlingReleasingAndExtendingNeverThrow(): void
    {
        $store = $this->storeOn();
        $log = new SlidingWindowLimiter($store, 20, 60, onFailure: OnFailure::Throw);
        $slots = new ConcurrencyLimiter($store, 2, 60, onFailure: OnFailure::Throw);
        [$less, $more, $held] = [$log->attempt('key', 5), $log->attempt('key', 5), $slots->attempt('key')];
        $this->breakRedis('unreachable');
        $less->settle(1);
        $more->settle(9);
        $held->extend();
        $held->release();
        self::assertThrows(StoreException::class, 'cannot connect', static fn() => $log->charge('key', 1));
        self::assertThrows(StoreException::class, 'cannot connect', static fn() => $log->reserve('key', 1));
    }

    public function testATallyGoesOnFromItsCountAndItsWindow(): void
    {
        $tally = new TallyLimiter($store = $this->storeOn(), 5, 60);
        $tally->add('key', 3);
        $this->breakRedis();
        $this->now = 20;
        $added = (new TallyLimiter($store, 5, 3600))->add('key', 4);
        self::assertSame([7, 40.0, true], [$added->used(), $added->resetAfter, $added->degraded]);
        self::assertSame(5, $tally->add('key', -2)->used());
        self::assertThrows(
            StoreException::class,
            'read-only',
            static fn() => (new TallyLimiter($store, 5, 60, onFailure: OnFailure::Throw))->add('key', 1),
        );
        $tally->add('cleared', 5);
        self::assertThrows(StoreException::class, 'read-only', static fn() => $tally->reset('cleared'));
        self::assertSame(0, self::used($tally, 'cleared'));

        $this->mendRedis($store);
        self::assertSame([6, 40.0], [($after = $tally->add('key', 1))->used(), $after->resetAfter]);
    }

    #[TestWith(['sliding'])]
    #[TestWith(['fixed'])]
    #[TestWith(['fixed-unaligned'])]
    #[TestWith(['bucket'])]
    public function testBookingsBeforeDuringAndAfterKeepToTheLimitTogether(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 2, 60);
        $moments = [];
        foreach ([$this->breakRedis(...), fn() => $this->mendRedis($store), static fn() => null] as $then) {
            foreach (range(1, 5) as $_) {
                $booked = $limiter->reserve('key', 3600);
                $at = Bound::micros(self::EPOCH + $this->now + $booked->delay);
                $moments = $booked->allowed ? [...$moments, [$at, $at]] : $moments;
            }
            $this->now += 25;
            $then();
        }
        self::assertGreaterThanOrEqual(10, count($moments));
        self::assertLessThanOrEqual(0, Bound::excess(
            $algorithm === 'fixed-unaligned' ? 'fixed' : $algorithm,
            2,
            60,
            $moments,
        ));
    }

    #[TestWith(['sliding'])]
    #[TestWith(['fixed'])]
    #[TestWith(['bucket'])]
    public function testTheFallbackBooksNothing(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 10, 60);
        $this->breakRedis();
        [$now, $later] = [$limiter->reserve('key', 3600, 10), $limiter->reserve('key', 3600, 10)];
        self::assertSame([true, 0.0], [$now->allowed, $now->delay]);
        self::assertSame([false, 60.0], [$later->allowed, $later->retryAfter]);
        $this->mendRedis($store);
        self::assertSame(10, self::used($limiter));
    }

    public function testWaitTriesTheFallbackAgain(): void
    {
        $limiter = new TokenBucketLimiter($this->storeOn(clock: null), 1, 20);
        $this->breakRedis();
        [$first, $second] = [$limiter->wait('key', 30), $limiter->wait('key', 30)];
        self::assertSame([true, true, true], [$first->allowed, $second->allowed, $second->degraded]);
    }

    public function testATallyBelowZeroOwesItsHitsToo(): void
    {
        $limiter = new TallyLimiter($store = $this->storeOn(), 10, 3600);
        $limiter->add('key', -20);
        $this->breakRedis();
        self::assertSame(25, self::admitted($limiter, 25));
        $this->mendRedis($store);
        self::assertSame(5, self::admitted($limiter, 25));
    }

    public function testALateRefundDropsNoDebt(): void
    {
        $limiter = new FixedWindowLimiter($store = $this->storeOn(), 6, 3600);
        $old = $limiter->attempt('key');
        $this->now += 3600;
        $this->breakRedis();
        self::assertSame(6, self::admitted($limiter, 9));
        $this->mendRedis($store);
        $old->refund();
        self::assertSame(0, self::admitted($limiter, 9));
    }

    public function testAClientThatSettlesForLessIsNotDeniedAtThreeQuartersOfItsLimit(): void
    {
        $limiter = new SlidingWindowLimiter($this->storeOn(), 10_000, 60);
        for ($denied = 0; $this->now < 240; $this->now++) {
            if ($this->now === 120.0) {
                $this->breakRedis();
            }
            $decision = $limiter->attempt('key', 500);
            $decision->settle(125);
            $denied += (int) !$decision->allowed;
        }
        self::assertSame([0, true], [$denied, $decision->degraded]);
    }

    public function testSlotsHeldBeforeCountDuringAndThoseTakenDuringCountAfter(): void
    {
        $limiter = new ConcurrencyLimiter($store = $this->storeOn(), 3, 300);
        $before = [$limiter->attempt('key'), $limiter->attempt('key')];
        $this->breakRedis();
        $during = $limiter->attempt('key');
        self::assertSame([true, false], [$during->allowed, $limiter->allow('key')]);
        $before[0]->release();
        $again = $limiter->attempt('key');
        self::assertSame([true, false], [$again->allowed, $limiter->allow('key')]);

        $this->mendRedis($store);
        self::assertFalse($limiter->allow('key'));
        array_map(static fn(Decision $held) => $held->release(), [$before[1], $during, $again]);
        self::assertSame(0, self::used($limiter));
    }

    #[TestWith(['this worker'])]
    #[TestWith(['another worker'])]
    public function testAReleaseThatWasLostIsSentAgain(string $holder): void
    {
        $limiter = new ConcurrencyLimiter($store = $this->storeOn(), 3, 300);
        $limiter->allow('key');
        $loseARelease = function () use ($limiter): void {
            $held = $limiter->attempt('key', 2);
            $this->breakRedis();
            $held->release();
        };
        $holder === 'this worker' ? $loseARelease() : (new Fork($loseARelease))->result();
        $this->breakRedis();
        $this->mendRedis($store);

        self::assertSame([true, false], [$limiter->allow('key'), $limiter->allow('key', 2)]);
        self::assertSame(2, self::used(new ConcurrencyLimiter($this->storeOn(new Host('1M')), 3, 300)));
    }

    public function testASlotTakenByACallThatTimedOutIsReleasedToo(): void
    {
        $limiter = new ConcurrencyLimiter($store = $this->storeOn(), 3, 300);
        $limiter->attempt('key')->release();
        $this->breakRedis('frozen');
        $held = (new ConcurrencyLimiter($hasty = $this->storeOn(timeoutSeconds: 0.1), 3, 300))->attempt('key');
        $this->mendRedis($store, $hasty);
        $held->release();
        self::assertSame([true, true, 0], [$held->allowed, $held->degraded, self::used($limiter)]);
    }

    public function testALongCombinationIsAllOrNothingAndWaitsForOneTimeoutOnly(): void
    {
        $limiter = new SlidingWindowLimiter($this->storeOn(), 1, 60);
        $limiter->allow(900);
        $this->breakRedis('frozen');
        $limiter = new SlidingWindowLimiter($this->storeOn(timeoutSeconds: 0.2), 1, 60);
        $all = array_reduce(range(0, 999), static fn($all, $key) => $all->add($limiter, $key), new CombinedLimit());
        self::assertLessThan(3, self::secondsTaken(static fn() => self::assertFalse($all->attempt()->allowed)));
        self::assertSame([true, true], [$limiter->allow(100), $limiter->allow(999)]);
    }
}
