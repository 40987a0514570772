<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use DateTimeImmutable;
use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\Store;
use Weir\Symfony\RateLimiterFactory;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Symfony\App\Limiters;

/** Wherever Weir can admit more than Symfony, the manual says how much more. These hold those figures. */
final class BoundsTest extends DifferentialTestCase
{
    /** @return array{int, int} The calls that Symfony and Weir accept of a client who tries ten times a second. */
    private function steadily(string $name, int $tenths, int $tokens = 1): array
    {
        [$key, $start, $accepted] = [Scratch::name(), $this->now, [0, 0]];
        for ($tenth = 0; $tenth < $tenths; $tenth++) {
            $this->moveTo($start + ($tenth / 10));
            foreach ($this->both($name, $key, static fn($limiter) => $limiter->consume($tokens)) as $side => $answer) {
                $accepted[$side] += (int) $answer['accepted'];
            }
        }

        return $accepted;
    }

    /** @return iterable<array{string, int}> A key and the tokens to ask for, at seeded moments in bursts and pauses. */
    private function calls(): iterable
    {
        for ($seed = 1; $seed <= 10; $seed++) {
            [$random, $key] = [new Randomizer(new Mt19937($seed)), Scratch::name()];
            for ($turn = 0; $turn < 150; $turn++) {
                $this->moveTo($this->now + [0, 0, 0, 0, 0.25, 0.5, 1, 2, 3.25, 9][$random->getInt(0, 9)]);
                yield [$key, $random->getInt(1, 3)];
            }
        }
    }

    #[DataProvider('stores')]
    public function testABucketForAVendorsCapSendsWhatSymfonysDoes(string $store): void
    {
        $this->bootBoth($store);
        self::assertSame([10, 10], $this->steadily('cap', 50));
        self::assertSame([30, 30], $this->steadily('cap', 150));
        self::assertSame([7, 7], $this->steadily('generous', 100));
        self::assertSame([10, 10], $this->steadily('hugeCap', 50, 200_000));
        self::assertSame([30, 30], $this->steadily('hugeCap', 150, 200_000));
    }

    #[DataProvider('stores')]
    public function testBookingsForAVendorsCapAreSymfonysToo(string $store): void
    {
        $this->bootBoth($store);
        $key = Scratch::name();
        foreach (range(0, 34) as $call) {
            $waits = array_column($this->both('cap', $key, static fn($limiter) => $limiter->reserve()), 'wait');
            self::assertEquals(array_fill(0, 2, 5 * intdiv($call, 10)), $waits, "call {$call}");
        }
    }

    public static function exactWindows(): iterable
    {
        return [['cap', 10, 5], ['generous', 7, 10], ['sliding', 7, 60]];
    }

    #[DataProvider('exactWindows')]
    public function testNoIntervalHoldsMoreThanTheLimitAndNoCallWithRoomWaits(
        string $name,
        int $limit,
        int $seconds,
    ): void {
        $this->bootBoth();
        $admitted = [];
        foreach ($this->calls() as [$key, $tokens]) {
            $recent = array_filter($admitted[$key] ?? [], fn(float $time) => $time > ($this->now - $seconds));
            $isAccepted = $this->create($name, $key)->consume($tokens)->isAccepted();
            self::assertSame((count($recent) + $tokens) <= $limit, $isAccepted, "{$tokens} at {$this->now}");
            $admitted[$key] = [...$recent, ...array_fill(0, $isAccepted ? $tokens : 0, $this->now)];
        }
    }

    public static function otherBuckets(): iterable
    {
        return [['bucket', 1], ['batches', 2]];
    }

    /** Symfony's bucket is made to book all that Weir's accepts, so its debt is how far Weir's is ahead. */
    #[DataProvider('otherBuckets')]
    public function testAnotherBucketIsLessThanItsAmountAhead(string $name, int $amount): void
    {
        $this->bootBoth();
        $lead = 0;
        foreach ($this->calls() as [$key, $tokens]) {
            if ($this->create($name, $key)->consume($tokens)->isAccepted()) {
                $theirs = $this->symfony->service(Limiters::class)->create($name, $key);
                $lead = max($lead, $tokens - $theirs->consume(0)->getRemainingTokens());
                $theirs->reserve($tokens);
            }
        }
        self::assertSame($amount - 1, $lead);
    }

    public static function bookedBuckets(): iterable
    {
        return [['cap', 5], ['generous', 10], ['bucket', 10], ['batches', 20]];
    }

    /** Symfony counts a booking's wait from the call, though its next refill is nearer. */
    #[DataProvider('bookedBuckets')]
    public function testABookingInABucketWaitsLessThanOnSymfonyByABoundedTime(string $name, int $mostSeconds): void
    {
        $this->bootBoth();
        $lead = 0;
        foreach ($this->calls() as [$key, $tokens]) {
            $answers = $this->both($name, $key, static fn($limiter) => $limiter->reserve($tokens));
            $lead = max($lead, $answers[0]['wait'] - $answers[1]['wait']);
        }
        self::assertBetween($mostSeconds / 2, $mostSeconds - 0.01, $lead);
    }

    #[DataProvider('exactWindows')]
    public function testNoIntervalHoldsMoreThanTheLimitOfBookingsAndCalls(string $name, int $limit, int $seconds): void
    {
        $this->bootBoth();
        $moments = [];
        foreach ($this->calls() as [$key, $tokens]) {
            $limiter = $this->create($name, $key);
            $wait = $tokens === 2 ? round($limiter->reserve($tokens)->getWaitDuration(), 3) : 0;
            if ($tokens === 2 || $limiter->consume($tokens)->isAccepted()) {
                $moments[$key] = [...($moments[$key] ?? []), ...array_fill(0, $tokens, $this->now + $wait)];
            }
        }
        foreach ($moments as $times) {
            sort($times);
            $spans = array_map(
                static fn($later, $first) => $later - $first,
                array_slice($times, $limit),
                array_slice($times, 0, -$limit),
            );
            self::assertGreaterThanOrEqual($seconds, min($spans));
        }
    }

    public function testABookedFixedWindowOpensWhenTheLastEndsWhereSymfonysOpensWithTheNextCall(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        $this->both('fixed', $key, static fn($limiter) => [$limiter->consume(7), $limiter->reserve()]);
        $accepted = [];
        foreach ([[119, 6], [119.5, 1], [120.5, 7], [179.5, 7]] as [$seconds, $tokens]) {
            $this->moveTo($seconds);
            $answers = $this->both('fixed', $key, static fn($limiter) => $limiter->consume($tokens));
            $accepted[] = array_column($answers, 'accepted');
        }
        self::assertSame([[true, true], [false, false], [false, true], [true, false]], $accepted);
    }

    public function testASlidingWindowIsWholeAgainWhileSymfonysEstimateIsStillSpent(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        $this->both('sliding', $key, static fn($limiter) => $limiter->consume(7));
        $this->moveTo(60.5);
        self::assertSame([1, 7], array_column($this->both('sliding', $key, static fn($one) => $one->consume(
            0,
        )), 'remaining'));
    }

    public function testAWindowOfOverAMillionAdmitsLessThanTwiceItsLimitInOneInterval(): void
    {
        $this->bootBoth();
        // The worst start: a burst just before one of the counter's windows ends.
        $this->moveTo(59);
        self::assertSame([10, 19], $this->steadily('huge', 600, 200_000));
        $key = Scratch::name();
        $this->moveTo(179.9);
        $this->create('huge', $key)->consume(2_000_000);
        $this->moveTo(239.8);
        self::assertBetween(1_990_000, 1_999_999, $this->create('huge', $key)->consume(0)->getRemainingTokens());
    }

    public function testASlidingWindowWhoseLimitCrossesAMillionGetsOneMoreLimit(): void
    {
        $store = new Store('memory://', clock: static fn() => self::EPOCH);
        $takeAll = static function (int $limit) use ($store): int {
            $config = ['id' => 'plan', 'policy' => 'sliding_window', 'limit' => $limit, 'interval' => '1 month'];
            $limiter = (new RateLimiterFactory($config, $store))->create();
            $limiter->consume($left = $limiter->consume(0)->getRemainingTokens());

            return $left;
        };
        self::assertSame(
            [400_000, 600_000, 2_000_000, 1_000_000, 0, 0],
            array_map($takeAll, [400_000, 1_000_000, 2_000_000, 3_000_000, 1_000_000, 3_000_000]),
        );
    }

    public function testMonthsAndYearsAreAtMostFourDaysShorterThanSymfonysCanBe(): void
    {
        $shortfalls = [];
        foreach (range(1, 119) as $months) {
            $config = ['id' => 'quota', 'policy' => 'fixed_window', 'limit' => 1, 'interval' => "{$months} months"];
            $limiter = (new RateLimiterFactory($config, new Store('memory://')))->create();
            $limiter->consume();
            foreach (range(0, 47) as $later) {
                $start = new DateTimeImmutable("2026-01-01 UTC +{$later} months");
                $theirs = $start->modify("+{$months} months")->getTimestamp() - $start->getTimestamp();
                $shortfalls[$months][] = (int) ($theirs - $limiter->decision()->windowSeconds) / 86_400;
            }
        }
        $days = array_map(max(...), $shortfalls);
        self::assertSame([4, 0, 3, 1], [max($days), $days[1], $days[2], $days[12]]);
    }
}
