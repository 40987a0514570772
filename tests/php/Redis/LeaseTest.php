<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use ValueError;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Scratch;

final class LeaseTest extends OutageTestCase
{
    private const MILLION = 1_000_000;

    /** One call every `$gap` seconds. Returns how many were admitted. */
    private function drive(Limiter $limiter, int $calls, float $gap = 0.000_1): int
    {
        for ($admitted = 0; $calls > 0; $calls--, $this->now += $gap) {
            $admitted += (int) $limiter->allow('key');
        }

        return $admitted;
    }

    /** A limiter that holds a slice, after `$calls` admissions, and a plain one on another host. */
    private function leasing(string $algorithm, int &$calls = 0, mixed ...$more): array
    {
        $leased = self::limiter(
            $algorithm,
            $this->storeOn(),
            self::MILLION,
            self::TEN_YEARS,
            ...$more,
            leaseSeconds: 0.05,
        );
        $elsewhere = self::limiter($algorithm, $this->storeOn(new Host('1M')), self::MILLION, self::TEN_YEARS);
        $calls = $this->drive($leased, 1000);
        while ($calls < 2000 && (self::used($elsewhere) - $calls) < 100) {
            $calls += $this->drive($leased, 20);
        }
        self::assertLessThan(2000, $calls, 'a busy key takes a slice');

        return [$leased, $elsewhere];
    }

    #[DataProvider('algorithms')]
    public function testAtTenThousandASecondAtMostOneCallInAHundredReachesRedis(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 100_000, 1, leaseSeconds: 0.05);
        $this->drive($limiter, 2000);
        self::assertBetween(
            1,
            200,
            $this->scriptsRunBy(fn() => self::assertSame(20_000, $this->drive($limiter, 20_000))),
        );
        self::assertSame([22_000, 0], [$store->stats()['admitted'], $store->stats()['degraded']]);
    }

    #[DataProvider('algorithms')]
    public function testAQuietKeyAndAShadowTakeNone(string $algorithm): void
    {
        $store = $this->storeOn();
        $elsewhere = $this->storeOn(new Host('1M'));
        foreach (['quiet' => [20, 0.5], 'shadow' => [300, 0.000_1]] as $name => [$calls, $gap]) {
            $limiter = self::limiter(
                $algorithm,
                $store,
                10_000,
                self::TEN_YEARS,
                name: $name,
                shadow: $name === 'shadow',
                leaseSeconds: 0.05,
            );
            $this->drive($limiter, $calls, $gap);
            self::assertSame(
                $calls,
                self::used(self::limiter($algorithm, $elsewhere, 10_000, self::TEN_YEARS, name: $name)),
                $name,
            );
        }
    }

    #[DataProvider('algorithms')]
    public function testWhatIsLeftGoesBackWithTheNextCall(string $algorithm): void
    {
        $calls = 0;
        [$leased, $elsewhere] = $this->leasing($algorithm, $calls);
        $this->now += 10;
        self::assertGreaterThanOrEqual($calls + 100, self::used($elsewhere), 'until then it stays charged');
        self::assertSame(2, $this->drive($leased, 2, 10));
        self::assertSame($calls + 2, self::used($elsewhere));
    }

    #[DataProvider('algorithms')]
    public function testOneHostGetsExactlyItsLimit(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $this->storeOn(), 3000, self::TEN_YEARS, leaseSeconds: 0.05);
        self::assertSame(3000, $this->drive($limiter, 4000));
    }

    #[DataProvider('algorithms')]
    public function testOnlyUseThatWasAdmittedStartsALockOut(string $algorithm): void
    {
        $limiters = array_map(fn(Host $host) => self::limiter(
            $algorithm,
            $this->storeOn($host),
            1000,
            self::TEN_YEARS,
            lockoutSeconds: 900,
            leaseSeconds: 0.05,
        ), $hosts = Host::several(3));
        self::assertSame([330, 330, 330], array_map(fn(Limiter $limiter) => $this->drive($limiter, 330), $limiters));
        self::assertSame([10, true], [$this->drive($limiters[0], 11), $limiters[1]->peek('key')->lockedOut]);
        unset($hosts);
    }

    #[DataProvider('algorithms')]
    public function testThisHostsBlockAndResetShowAtOnceAndAnothersWithinTheLease(string $algorithm): void
    {
        [$leased, $elsewhere] = $this->leasing($algorithm);
        self::assertSame(3, $this->scriptsRunBy(static fn() => array_map($leased->peek(...), ['key', 'key', 'key'])));
        $leased->block('key', 1);
        self::assertFalse($leased->allow('key'));
        $leased->unblock('key');

        $this->drive($leased, 1000);
        $leased->reset('key');
        $this->drive($leased, 5);
        $this->now += 10;
        $this->drive($leased, 2, 10);
        self::assertSame(7, self::used($elsewhere));

        $this->drive($leased, 1000);
        $elsewhere->block('key', 60);
        $this->now += 0.05;
        self::assertFalse($leased->allow('key'));
    }

    #[DataProvider('algorithms')]
    public function testWhatIsLeftDoesNotGoBackPastAnotherHostsReset(string $algorithm): void
    {
        [$leased, $elsewhere] = $this->leasing($algorithm);
        $elsewhere->reset('key');
        $elsewhere->allow('key', 5000);
        $this->now += 10;
        $this->drive($leased, 2, 10);
        self::assertSame(5002, self::used($elsewhere));
    }

    #[DataProvider('algorithms')]
    public function testACombinationIsAllOrNothingAndSendsOnlyWhatNoLeaseCovers(string $algorithm): void
    {
        $calls = 0;
        [, $elsewhere] = $this->leasing($algorithm, $calls);
        $leased = self::limiter(
            $algorithm,
            $store = $this->storeOn(),
            self::MILLION,
            self::TEN_YEARS,
            leaseSeconds: 0.05,
        );
        $both = self::combine($leased, new FixedWindowLimiter($store, 10, 3600));
        $charged = self::used($elsewhere);
        self::assertCount(10, array_filter(range(1, 30), static fn() => $both->attempt()->allowed));
        self::assertSame(0, $this->scriptsRunBy(static fn() => self::combine($leased)->attempt()));
        self::assertSame($charged, self::used($elsewhere));

        $this->now += 10;
        $this->drive($leased, 2, 10);
        self::assertSame($calls + 13, self::used($elsewhere));
    }

    #[DataProvider('algorithms')]
    public function testRefundsAndSettlementsOfLeasedAdmissionsAddUp(string $algorithm): void
    {
        $calls = 0;
        [$leased, $elsewhere] = $this->leasing($algorithm, $calls);
        [$refunded, $less, $more, $late] = array_map(static fn() => $leased->attempt('key', 5), range(1, 4));
        $refunded->refund();
        $refunded->refund();
        $less->settle(2);
        $more->settle(5000);
        $this->now += 10;
        $this->drive($leased, 1, 10);
        $late->refund();
        $this->drive($leased, 1, 10);
        // A refund that comes after its lease has ended may stand.
        self::assertContains(self::used($elsewhere) - $calls, [5004, 5009]);
    }

    public function testRefundsOfEarlierSlicesDoNotOverfillABucket(): void
    {
        $limiter = self::limiter('bucket', $this->storeOn(), 2000, 2, leaseSeconds: 0.1);
        for ($decisions = []; $this->now < 5; $this->now += 0.001_5) {
            $decisions[] = $limiter->attempt('key');
        }
        array_map(static fn($decision) => $decision->refund(), array_reverse($decisions));
        self::assertBetween(1900, 2100, $this->drive($limiter, 6000, 0));
    }

    #[DataProvider('algorithms')]
    public function testAnOutageSpendsNoSliceTwice(string $algorithm): void
    {
        $limiter = self::limiter($algorithm, $store = $this->storeOn(), 6000, self::TEN_YEARS, leaseSeconds: 0.05);
        for ($admitted = $flap = 0; $flap < 5; $flap++) {
            $admitted += $this->drive($limiter, 830);
            $this->breakRedis();
            $admitted += $this->drive($limiter, 710);
            $this->mendRedis($store);
        }
        self::assertBetween(5400, 6000, $admitted);
    }

    #[DataProvider('algorithms')]
    public function testSteadyTrafficOnFourHostsLosesLittle(string $algorithm): void
    {
        $stores = array_map($this->storeOn(...), $hosts = Host::several(4));
        $admitted = function (int $calls, float $lease) use ($stores, $algorithm): int {
            $limiters = array_map(static fn($store) => self::limiter(
                $algorithm,
                $store,
                1000,
                1,
                name: "{$calls} {$lease}",
                leaseSeconds: $lease,
            ), $stores);
            $this->now = ceil($this->now);

            return array_sum(array_map(
                fn($call) => $this->drive($limiters[$call % 4], 1, 3 / $calls),
                range(1, $calls),
            ));
        };
        self::assertSame(2400, $admitted(2400, 0.05), 'at 80% of the limit');
        // Without leases: the limit in each of three seconds, and a bucket's first filling.
        self::assertGreaterThanOrEqual(
            0.9 * ($algorithm === 'bucket' ? 4000 : 3000),
            $admitted(6000, 0.05),
            'at twice the limit',
        );
        unset($hosts);
    }

    #[DataProvider('algorithms')]
    public function testForksAndKilledWorkersSpendNoSliceTwice(string $algorithm): void
    {
        // The others wait half of the timeout for a renewer that was killed.
        $store = $this->storeOn(clock: null, timeoutSeconds: 0.5);
        $limiter = self::limiter($algorithm, $store, 8000, self::TEN_YEARS, leaseSeconds: 0.02);
        $admissions = fopen($file = Scratch::folder() . '/admissions', 'a');
        $flood = static function (int $calls) use ($limiter, $admissions): void {
            while ($calls-- > 0) {
                $limiter->allow('key') && fwrite($admissions, '.');
            }
        };
        // Each child is forked while its parent has a slice.
        for ($round = 0; $round < 6; $round++) {
            $flood(300);
            $victim = new Fork(static fn() => array_map(static fn() => [$flood(20), usleep(100)], range(1, 40)));
            usleep(2000);
            $victim->kill();
        }
        // A worker that is killed as it renews loses that slice. Nothing else is lost.
        $possible = $limiter->peek('key')->remaining + strlen(file_get_contents($file));
        self::assertLessThanOrEqual(8000, $possible);
        $flood(300);
        Fork::race(3, static fn() => $flood(2500));
        usleep(30_000);
        $flood(1000);
        // But a bucket may count a returned slice as still held, and this one does not refill.
        $least = $algorithm === 'bucket' ? $possible * 0.75 : $possible;
        self::assertBetween($least, $possible, strlen(file_get_contents($file)));
    }

    /** Eight workers that keep a key busy until they are told to stop, and then give their slowest call. */
    private function busyWorkers(Limiter $limiter, string $done): array
    {
        $workers = array_map(
            static fn() => new Fork(static function () use ($limiter, $done): float {
                for ($slowest = 0.0; !is_file($done); usleep(500)) {
                    $slowest = max($slowest, self::secondsTaken(static fn() => self::admitted($limiter, 10)));
                }

                return $slowest;
            }),
            range(1, 8),
        );
        $elsewhere = new FixedWindowLimiter($this->storeOn(new Host('1M'), clock: null), 10 ** 9, self::TEN_YEARS);
        Scratch::waitUntil('the key to be busy', static fn() => self::used($elsewhere) > 5000);

        return $workers;
    }

    public function testOneWorkerRenewsAtATime(): void
    {
        $limiter = new FixedWindowLimiter($this->storeOn(clock: null), 10 ** 9, self::TEN_YEARS, leaseSeconds: 0.05);
        $workers = $this->busyWorkers($limiter, $done = Scratch::folder() . '/done');
        $this->redis->call('CLIENT', 'PAUSE', 20_000, 'WRITE');
        Scratch::waitUntil('a renewal', fn() => $this->redis->info('blocked_clients', 'clients') !== '0');
        usleep(100_000);
        $asking = $this->redis->info('blocked_clients', 'clients');
        $this->redis->call('CLIENT', 'UNPAUSE');
        touch($done);
        array_map(static fn(Fork $worker) => $worker->result(), $workers);
        self::assertSame('1', $asking);
    }

    public function testNobodyWaitsPastItsTimeoutForARenewerThatDied(): void
    {
        $leased = fn(float $timeout) => new FixedWindowLimiter(
            $this->storeOn(clock: null, timeoutSeconds: $timeout),
            10 ** 9,
            self::TEN_YEARS,
            leaseSeconds: 0.05,
        );
        $workers = $this->busyWorkers($leased(30), $done = Scratch::folder() . '/done');
        $this->redis->call('CLIENT', 'PAUSE', 20_000, 'WRITE');
        Scratch::waitUntil('a renewal', fn() => $this->redis->info('blocked_clients', 'clients') !== '0');
        array_map(static fn(Fork $worker) => $worker->kill(), $workers);
        touch($done);
        $this->redis->call('CLIENT', 'UNPAUSE');

        usleep(60_000);
        $limiter = $leased(0.25);
        self::assertLessThan(2.5, self::secondsTaken(static fn() => self::assertSame(30, self::admitted(
            $limiter,
            30,
        ))));
        self::assertFalse($limiter->attempt('key')->degraded);
    }

    #[TestWith(['memory'])]
    #[TestWith(['local'])]
    public function testOnOneHostItChangesNothing(string $kind): void
    {
        $store = $this->store($kind);
        foreach (self::ALGORITHMS as $algorithm) {
            [$leased, $plain] = [
                self::limiter($algorithm, $store, 300, 1, leaseSeconds: 0.05),
                self::limiter($algorithm, $store, 300, 1),
            ];
            for ($call = 0; $call < 400; $call++, $this->now += 0.000_1) {
                self::assertSame((array) $plain->attempt('plain'), (array) $leased->attempt('leased'));
            }
        }
    }

    #[DataProvider('algorithms')]
    public function testBadInputIsNamed(string $algorithm): void
    {
        foreach ([-1, NAN, INF] as $seconds) {
            self::assertThrows(
                ValueError::class,
                '$leaseSeconds',
                fn() => self::limiter($algorithm, $this->storeOn(), 1, 1, leaseSeconds: $seconds),
            );
        }
    }
}
