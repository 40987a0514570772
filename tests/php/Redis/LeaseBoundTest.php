<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use Closure;
use Generator;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\Store;
use Weir\Tests\Support\Bound;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\NaiveLease;
use Weir\Tests\Support\OutageTestCase;
use Weir\Tests\Support\Scratch;

/** Never one too many, judged only by the times at which the callers on four hosts were admitted. */
final class LeaseBoundTest extends OutageTestCase
{
    private const LIMIT = 1000;
    private const WINDOW = 0.5;
    private const LEASE = 0.025;
    private const PATTERNS = ['floods', 'trickles', 'bursts after trickles'];

    public static function patterns(): iterable
    {
        return self::product(self::PATTERNS);
    }

    /** For ever: how many calls a host makes at once, and how long it then pauses. */
    private static function traffic(string $pattern, int $host): Generator
    {
        // The hosts share a rhythm, so that their bursts come together.
        [$own, $rhythm] = [new Randomizer(new Mt19937($host)), new Randomizer(new Mt19937(14))];
        while (true) {
            yield from match ($pattern) {
                'floods' => [[$own->getInt(1, 12), 0.002]],
                'trickles' => [[1, $own->getInt(500, 3000) / 1e6]],
                // Slices are taken while it is calm, and spent late in their leases.
                'bursts after trickles' => [
                    ...array_fill(0, $rhythm->getInt(5, 40), [2, 0.004]),
                    [0, (self::LEASE * $rhythm->getInt(0, 40)) / 100],
                    [$own->getInt(250, 400), (self::WINDOW * $rhythm->getInt(20, 110)) / 100],
                ],
            };
        }
    }

    /** What a host's worker calls for each name: Weir's leases, or a naive one. */
    private static function callers(Store $store, array $names, Closure $clock): array
    {
        return array_combine($names, array_map(static fn(string $name) => str_starts_with($name, 'naive ')
            ? new NaiveLease(
                self::limiter(substr($name, 6), $store, self::LIMIT, self::WINDOW, name: 'naive'),
                self::LEASE,
                $clock,
            )
            : self::limiter($name, $store, self::LIMIT, self::WINDOW, leaseSeconds: self::LEASE), $names));
    }

    /** @return list<array<string, list<array{int, int, bool}>>> For each host and name: when each admitted call began and ended, and whether it was degraded. */
    private function inRealTime(
        array $stores,
        string $pattern,
        array $names,
        float $seconds,
        ?Closure $meanwhile = null,
    ): array {
        $end = microtime(true) + $seconds;
        $work = static function (Store $store, int $host) use ($pattern, $names, $end): array {
            $callers = self::callers($store, $names, static fn() => microtime(true));
            $admissions = array_fill_keys($names, []);
            foreach (self::traffic($pattern, $host) as [$calls, $pause]) {
                foreach ($callers as $name => $caller) {
                    for ($call = 0; $call < $calls; $call++) {
                        $start = microtime(true);
                        $decision = $caller instanceof NaiveLease ? null : $caller->attempt('key');
                        if ($decision->allowed ?? $caller->allow('key')) {
                            $isDegraded = $decision->degraded ?? false;
                            // The fallback knows Redis's clock, and so a window's edge, only to within a round trip.
                            $lag = $isDegraded && in_array($name, ['counter', 'fixed'], strict: true) ? 0.001 : 0;
                            $admissions[$name][] = [
                                Bound::micros($start - $lag),
                                Bound::micros(microtime(true)),
                                $isDegraded,
                            ];
                        }
                    }
                }
                if ((microtime(true) + $pause) > $end) {
                    break;
                }
                usleep(Bound::micros($pause));
            }

            return $admissions;
        };
        $workers = array_map(
            static fn($store, $host) => new Fork(static fn() => $work($store, $host)),
            $stores,
            array_keys($stores),
        );
        $meanwhile?->__invoke();

        return array_map(static fn(Fork $worker) => $worker->result(), $workers);
    }

    /** The same traffic on the injected clock, where each call's time is exact and each run the same. */
    private function simulated(string $pattern, array $names, float $seconds): array
    {
        $clock = fn() => self::EPOCH + $this->now;
        $hosts = Host::several(4);
        $callers = array_map(fn(Host $host) => self::callers($this->storeOn($host), $names, $clock), $hosts);
        $traffic = array_map(static fn($host) => self::traffic($pattern, $host), array_keys($hosts));
        [$due, $admissions] = [[0.0, 0.0, 0.0, 0.0], array_fill_keys($names, [])];
        while (($this->now = min($due)) < $seconds) {
            $host = array_search($this->now, $due, strict: true);
            [$calls, $pause] = $traffic[$host]->current();
            $traffic[$host]->next();
            $due[$host] = round($due[$host] + $pause, 6);
            $at = Bound::micros($clock());
            foreach ($callers[$host] as $name => $caller) {
                // Time stands still, so after one denial the rest would be denied too.
                for ($call = 0; $call < $calls && $caller->allow('key'); $call++) {
                    $admissions[$name][] = [$at, $at];
                }
            }
        }

        return [$admissions];
    }

    private static function excess(string $name, array $hosts): float
    {
        return Bound::excess(
            str_replace('naive ', '', $name),
            self::LIMIT,
            self::WINDOW,
            array_merge(...array_column($hosts, $name)),
        );
    }

    #[DataProvider('patterns')]
    public function testEachAlgorithmKeepsItsBoundToTheMicrosecond(string $pattern): void
    {
        $run = $this->simulated($pattern, self::ALGORITHMS, $pattern === 'bursts after trickles' ? 3 : 1.6);
        foreach (self::ALGORITHMS as $algorithm) {
            self::assertLessThanOrEqual(0, self::excess($algorithm, $run), $algorithm);
            self::assertGreaterThan(2 * self::LIMIT, count($run[0][$algorithm]), $algorithm);
        }
    }

    #[DataProvider('patterns')]
    public function testEachAlgorithmKeepsItsBoundInRealTime(string $pattern): void
    {
        $stores = array_map(fn(Host $host) => $this->storeOn($host, clock: null), $hosts = Host::several(4));
        $run = $this->inRealTime($stores, $pattern, self::ALGORITHMS, 1.3);
        foreach (self::ALGORITHMS as $algorithm) {
            self::assertLessThanOrEqual(0, self::excess($algorithm, $run), $algorithm);
            self::assertNotSame([], $run[0][$algorithm]);
        }
        self::assertSame(0, array_sum(array_map(static fn(Store $store) => $store->stats()['degraded'], $stores)));
        unset($hosts);
    }

    /** Each history keeps to a limit of 2 in 10 seconds, and passes it if its last call is a microsecond earlier. */
    #[TestWith(['sliding', [1, 9, 11]])]
    #[TestWith(['counter', [9, 9, 10.000_001]])]
    #[TestWith(['fixed', [9, 9, 10]])]
    #[TestWith(['fixed-unaligned', [9, 9, 10, 10, 19]])]
    #[TestWith(['bucket', [0, 60, 60, 65, 70]])]
    public function testTheJudgeSeesOneTooManyAndOnlyWhenItIsCertain(string $algorithm, array $seconds): void
    {
        $last = Bound::micros(array_pop($seconds));
        $earlier = array_map(static fn($at) => [Bound::micros($at), Bound::micros($at)], $seconds);
        self::assertSame(
            [false, false, true],
            array_map(static fn(array $call) => Bound::excess($algorithm, 2, 10, [...$earlier, $call]) > 0, [
                [$last, $last],
                [$last - 1, $last],
                [$last - 1, $last - 1],
            ]),
        );
    }

    public function testTheJudgeCatchesANaiveLease(): void
    {
        $names = ['naive sliding', 'naive bucket'];
        $run = $this->simulated('bursts after trickles', $names, 4);
        self::assertSame($names, array_filter($names, static fn($name) => self::excess($name, $run) > 0));

        // A busy machine blurs the callers' times, so there it may take more than one run. Bursts would not do here, as
        // a fast machine spends each of their slices at once.
        $stores = array_map(fn(Host $host) => $this->storeOn(
            $host,
            clock: null,
            prefix: 'real:',
        ), $hosts = Host::several(4));
        Scratch::waitUntil(
            'the judge to catch it',
            fn() => self::excess($names[0], $this->inRealTime($stores, 'floods', [$names[0]], 1.3)) > 0,
        );
        unset($hosts);
    }

    #[TestWith([1])]
    #[TestWith([4])]
    public function testWhileRedisFreezesEachHostKeepsTheBound(int $hostCount): void
    {
        $hosts = Host::several($hostCount);
        $stores = array_map(
            fn($worker) => $this->storeOn($hosts[$worker % $hostCount], clock: null, timeoutSeconds: 0.05),
            range(0, 3),
        );
        $run = $this->inRealTime($stores, 'floods', self::ALGORITHMS, 2.2, function (): void {
            // One that is over before the breaker opens, and one that is not.
            foreach ([[300_000, 70_000], [200_000, 300_000]] as [$before, $length]) {
                usleep($before);
                $this->breakRedis('frozen');
                usleep($length);
                $this->mendRedis();
            }
        });

        self::assertGreaterThan(0, $stores[0]->stats()['degraded']);
        foreach (self::ALGORITHMS as $algorithm) {
            foreach (array_chunk($run, 4 / $hostCount) as $workersOfAHost) {
                self::assertLessThanOrEqual(0, self::excess($algorithm, $workersOfAHost), $algorithm);
            }
            foreach ($hostCount === 1 ? [] : self::asEachHostKnewIt(array_column($run, $algorithm)) as $known) {
                self::assertLessThanOrEqual(0, self::excess($algorithm, [[$algorithm => $known]]), $algorithm);
            }
        }
    }

    /**
     * For each outage of each host: what it admitted then, and what Redis had granted to any host when it last had
     * news. That was at most a lease before its last admission that was not degraded.
     */
    private static function asEachHostKnewIt(array $hosts): Generator
    {
        $granted = array_filter(array_merge(...$hosts), static fn(array $call) => !$call[2]);
        foreach ($hosts as $admissions) {
            [$heardAt, $outages] = [0, []];
            foreach ($admissions as [$start, $end, $isDegraded]) {
                if ($isDegraded) {
                    $outages[$heardAt][] = [$start, $end];
                    continue;
                }
                $heardAt = $start - Bound::micros(self::LEASE);
            }
            foreach ($outages as $heardAt => $own) {
                yield [...array_filter($granted, static fn(array $call) => $call[1] < $heardAt), ...$own];
            }
        }
    }

    #[DataProvider('algorithms')]
    public function testInAnOutageNoHostGrantsMoreThanItKnewToRemain(string $algorithm): void
    {
        $hosts = Host::several(4);
        $limiters = array_map(fn(Host $host) => self::limiter(
            $algorithm,
            $this->storeOn($host),
            4000,
            self::TEN_YEARS,
            leaseSeconds: 0.05,
        ), $hosts);
        for ($call = 0; $call < 3000; $call++, $this->now += 0.000_1) {
            self::assertTrue($limiters[$call % 4]->allow('key'));
        }
        $this->breakRedis();
        // No host has gone longer than a lease without news, and the others made 375 calls in that time.
        foreach ($limiters as $limiter) {
            self::assertBetween(1, 1000 + 375, self::admitted($limiter, 2000));
        }
    }
}
