<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use Closure;
use InvalidArgumentException;
use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Symfony\App\Kernel;
use Weir\Tests\Symfony\App\Limiters;

/**
 * The same seeded calls to Symfony's limiters and to Weir's. The histories leave out only the differences that the
 * manual lists, each of which has a test of its own, here or in BoundsTest.
 */
final class DifferentialTest extends DifferentialTestCase
{
    /**
     * @param Closure(Randomizer): float $step How far the time moves before a call.
     * @param list<string> $estimates The figures that the two need not agree on.
     */
    private function assertSameHistories(string $name, Closure $step, array $calls, array $estimates = []): void
    {
        $seen = [];
        for ($seed = 1; $seed <= 25; $seed++) {
            [$random, $key, $history] = [new Randomizer(new Mt19937($seed)), Scratch::name(), "seed {$seed}:"];
            for ($turn = 0; $turn < 40; $turn++) {
                $this->moveTo($this->now + $step($random));
                [$method, $arguments] = $calls[$random->getInt(0, count($calls) - 1)];
                $history .= " {$this->now} s {$method}(" . implode(', ', $arguments) . ')';
                $answers = $this->both($name, $key, static fn($limiter) => $limiter->$method(...$arguments));
                [$theirs, $ours] = array_map(static fn($answer) => array_diff_key(
                    $answer,
                    array_flip($estimates),
                ), $answers);
                if (isset($theirs['remaining'])) {
                    $theirs['remaining'] = max(0, $theirs['remaining']);
                }
                self::assertSame($theirs, $ours, $history);
                $seen[$theirs['throws'] ?? json_encode($theirs['accepted'] ?? null)] = true;
            }
        }
        $kinds = ['true', 'false', InvalidArgumentException::class, MaxWaitDurationExceededException::class];
        self::assertSame([], array_diff($kinds, array_keys($seen)), 'The histories met every kind of answer.');
    }

    /** Calls that book nothing in the future. */
    private static function calls(): array
    {
        return [
            ...array_map(static fn($tokens) => ['consume', [$tokens]], [0, 0, 1, 1, 1, 1, 1, 2, 2, 3, 7, 8]),
            ...array_map(static fn($tokens) => ['reserve', [$tokens, 0.0]], [1, 2, 8]),
            ['reset', []],
        ];
    }

    #[DataProvider('stores')]
    public function testAFixedWindow(string $store): void
    {
        $this->bootBoth($store);
        // No sum of these steps is a whole window, whose last instant Symfony counts to the old one.
        $step = static fn(Randomizer $random) => [0, 0, 7, 7, 14, 70][$random->getInt(0, 5)];
        $this->assertSameHistories('fixed', $step, self::calls());
    }

    #[DataProvider('stores')]
    public function testBookingsInAFixedWindow(string $store): void
    {
        $this->bootBoth($store);
        $calls = [
            ['consume', [0]],
            ['consume', [1]],
            ['consume', [8]],
            ['reserve', [1, 100.0]],
            ['reserve', [1, 100.0]],
            ['reserve', [1]],
            ['reserve', [1]],
        ];
        $this->assertSameHistories('fixed', static fn(Randomizer $random) => $random->getInt(0, 1), $calls);
    }

    #[DataProvider('stores')]
    public function testABucketAtTheMomentsOfItsRefills(string $store): void
    {
        $this->bootBoth($store);
        $step = static fn(Randomizer $random) => [0, 0, 0, 10, 20, 100][$random->getInt(0, 5)];
        $this->assertSameHistories('bucket', $step, self::calls());
        $this->assertSameHistories('batches', $step, self::calls(), ['retry']);
    }

    #[DataProvider('stores')]
    public function testBookingsInABucket(string $store): void
    {
        $this->bootBoth($store);
        $calls = [
            ['consume', [1]],
            ['consume', [8]],
            ['reserve', [1]],
            ['reserve', [3]],
            ['reserve', [2, 35.0]],
            ['reset', []],
        ];
        $this->assertSameHistories('bucket', static fn(Randomizer $random) => 10 * $random->getInt(0, 1), $calls);
    }

    #[DataProvider('stores')]
    public function testASlidingWindowWhereSymfonyNeedNotEstimate(string $store): void
    {
        $this->bootBoth($store);
        // A history's 40 short steps stay within one window, and after a long one Symfony remembers nothing.
        $step = static fn(Randomizer $random) => [0, 0, 0, 0, 1, 1, 1, 1, 1, 200][$random->getInt(0, 9)];
        $this->assertSameHistories('sliding', $step, self::calls(), ['retry']);
    }

    public function testNoLimit(): void
    {
        $this->bootBoth();
        self::assertSame(
            $this->symfony->service(Limiters::class)->create('none', '')::class,
            $this->create('none')::class,
        );
    }

    public function testACompoundAnswersAlikeButChargesNothingForADenial(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        foreach ([1, 0, 1, 1, 1, 0, 1] as $tokens) {
            self::assertSame(...$this->both('both', $key, static fn($limiter) => $limiter->consume($tokens)));
        }
        self::assertSame([2, 5], array_column($this->both('fixed', $key, static fn($one) => $one->consume(
            0,
        )), 'remaining'));

        self::assertSame(...$this->both('both', $key, static fn($limiter) => $limiter->consume(3)));
        self::assertSame(...$this->both('both', $key, static fn($limiter) => $limiter->reserve()));
        $this->both('both', $key, static fn($limiter) => $limiter->reset());
        self::assertSame([7, 7], array_column($this->both('fixed', $key, static fn($one) => $one->consume(
            0,
        )), 'remaining'));
        self::assertSame([2, 2], array_column($this->both('small', $key, static fn($one) => $one->consume(
            0,
        )), 'remaining'));
    }

    public function testTokensAreGivenBack(): void
    {
        $this->bootBoth();
        foreach (['fixed', 'sliding', 'bucket'] as $name) {
            $giveBack = static fn($limiter) => [$limiter->consume(5), $limiter->consume(-2)][1];
            [$theirs, $ours] = $this->both($name, $key = Scratch::name(), $giveBack);
            self::assertSame([$theirs, 4], [$ours, $ours['remaining']]);

            [$theirs, $ours] = $this->both($name, $key, static fn($another) => $another->consume(-1));
            self::assertSame([5, InvalidArgumentException::class], [$theirs['remaining'], $ours['throws']]);
        }
    }

    public function testASlidingWindowIsExactWhereSymfonyEstimates(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        $this->both('sliding', $key, static fn($limiter) => $limiter->consume(1));
        $this->moveTo(59);
        $this->both('sliding', $key, static fn($limiter) => $limiter->consume(6));
        $this->moveTo(110);
        // Six were admitted 51 seconds ago.
        self::assertSame([6, 1], array_column($this->both('sliding', $key, static fn($one) => $one->consume(
            0,
        )), 'remaining'));
    }

    public function testABucketRefillsEvenlyWhereSymfonyAddsBatches(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        self::assertSame([10, 5], array_column($this->both('batches', $key, static fn($one) => $one->consume(
            7,
        )), 'retry'));
        $this->moveTo(5);
        self::assertSame([0, 1], array_column($this->both('batches', $key, static fn($one) => $one->consume(
            0,
        )), 'remaining'));
    }

    public function testAWindowsLastInstantBelongsToTheNext(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        $this->both('fixed', $key, static fn($limiter) => $limiter->consume(1));
        // Symfony's storage forgets a window one interval after its last change.
        $this->moveTo(30);
        $this->both('fixed', $key, static fn($limiter) => $limiter->consume(6));
        $this->moveTo(60);
        $answers = $this->both('fixed', $key, static fn($limiter) => $limiter->consume());
        self::assertSame([false, true], array_column($answers, 'accepted'));
    }

    public function testARetryTimeKeepsItsFractionWhereSymfonyDropsIt(): void
    {
        $this->bootBoth();
        $key = Scratch::name();
        $this->moveTo(0.5);
        $this->both('fixed', $key, static fn($limiter) => $limiter->consume(7));
        $this->moveTo(10.25);
        $retryAt = static fn(Kernel $kernel) => (
            (float) $kernel->service(Limiters::class)->create('fixed', $key)->consume()->getRetryAfter()->format('U.u')
            - self::EPOCH
        );
        // The window ends at 60.5.
        self::assertSame([61.0, 61.25], [$retryAt($this->symfony), $retryAt($this->kernel)]);
    }

    public function testABookingLeavesNothingWhereSymfonyShowsADebt(): void
    {
        $this->bootBoth();
        $book = static fn($limiter) => [$limiter->consume(7), $limiter->reserve(2), $limiter->consume(0)][2];
        [$theirs, $ours] = $this->both('bucket', Scratch::name(), $book);
        self::assertSame([-2, false, 0, true], [
            $theirs['remaining'],
            $theirs['accepted'],
            $ours['remaining'],
            $ours['accepted'],
        ]);
    }

    public function testABookingGoesIntoOneWindowWhereSymfonySplitsIt(): void
    {
        $this->bootBoth();
        $book = static fn($limiter) => [$limiter->consume(5), $limiter->reserve(5), $limiter->reserve(4)][2];
        // Symfony lets 5 and 4 act at 60 seconds, in a window of 7.
        self::assertSame([60.0, 120.0], array_column($this->both('fixed', Scratch::name(), $book), 'wait'));
    }
}
