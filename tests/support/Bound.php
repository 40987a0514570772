<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/**
 * Judges admissions from outside. Each is known only to lie between two times, so only what is certain is counted.
 */
final class Bound
{
    /**
     * By how much the admissions passed the algorithm's own bound: 0 or less if they kept to it.
     *
     * @param list<array{int, int}> $admissions For each unit of cost, when its call began and ended, in Unix µs.
     */
    public static function excess(string $algorithm, int $limit, float $windowSeconds, array $admissions): float
    {
        $window = (int) round($windowSeconds * 1e6);
        [$starts, $ends] = [array_column($admissions, 0), array_column($admissions, 1)];
        sort($starts);
        sort($ends);

        return match ($algorithm) {
            'sliding' => self::mostWithin($window, $starts, $ends) - $limit,
            // Its edges can't be seen from outside, but no span of a window's length meets more than two.
            'fixed-unaligned' => self::mostWithin($window, $starts, $ends) - (2 * $limit),
            'fixed' => max([0, ...array_map(count(...), self::byWindow($window, $admissions))]) - $limit,
            'counter' => self::highestEstimate($window, self::byWindow($window, $admissions)) - $limit,
            'bucket' => round(self::deepestDrain($limit / $window, $starts, $ends) - $limit, 8),
        };
    }

    public static function micros(float $seconds): int
    {
        return (int) round($seconds * 1e6);
    }

    private static function mostWithin(int $window, array $starts, array $ends): int
    {
        [$most, $ended] = [0, 0];
        foreach ($starts as $earlier => $start) {
            while (($ends[$ended] ?? PHP_INT_MAX) < ($start + $window)) {
                $ended++;
            }
            $most = max($most, $ended - $earlier);
        }

        return $most;
    }

    /** The most by which any span's admissions passed what refilled in it. */
    private static function deepestDrain(float $rate, array $starts, array $ends): float
    {
        [$deepest, $fullest, $begun] = [0.0, INF, 0];
        foreach ($ends as $earlier => $end) {
            for (; ($starts[$begun] ?? PHP_INT_MAX) <= $end; $begun++) {
                $fullest = min($fullest, $begun - ($rate * ($starts[$begun] - $starts[0])));
            }
            $deepest = max($deepest, $earlier + 1 - ($rate * ($end - $starts[0])) - $fullest);
        }

        return $deepest;
    }

    private static function highestEstimate(int $window, array $windows): int
    {
        $highest = 0;
        foreach ($windows as $number => $ends) {
            sort($ends);
            $previous = count($windows[$number - 1] ?? []);
            foreach ($ends as $earlier => $end) {
                $highest = max($highest, $earlier + 1 + intdiv($previous * ($window - ($end % $window)), $window));
            }
        }

        return $highest;
    }

    /** @return array<int, list<int>> The ends of the calls that lay wholly in each aligned window. */
    private static function byWindow(int $window, array $admissions): array
    {
        $windows = [];
        foreach ($admissions as [$start, $end]) {
            if (intdiv($start, $window) === intdiv($end, $window)) {
                $windows[intdiv($end, $window)][] = $end;
            }
        }

        return $windows;
    }
}
