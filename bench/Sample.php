<?php

declare(strict_types=1);

namespace Weir\Bench;

/** One contender's results, a value for each round. */
final class Sample
{
    /** One round only, to see that everything runs. */
    public static bool $isQuick = false;

    /** @param non-empty-list<float> $values */
    public function __construct(
        public readonly string $name,
        public readonly array $values,
    ) {}

    /**
     * Runs the contenders in turn, round after round, so that a slow moment falls on all alike. Every second
     * round goes backwards, so that none gains from its place. The first only warms up.
     *
     * @param array<string, callable(): float> $contenders
     * @return array<string, self>
     */
    public static function race(array $contenders, int $rounds = 31): array
    {
        $values = [];
        foreach (range(0, self::$isQuick ? 1 : $rounds) as $round) {
            foreach (($round % 2) === 0 ? $contenders : array_reverse($contenders) as $name => $measure) {
                $values[$name][] = $measure();
            }
        }

        return self::ofRounds($values);
    }

    /**
     * @param array<string, list<float>> $values What each contender noted in every round of a race, the warm-up too.
     * @return array<string, self>
     */
    public static function ofRounds(array $values): array
    {
        $samples = [];
        foreach ($values as $name => $measured) {
            $samples[$name] = new self($name, array_slice($measured, 1));
        }

        return $samples;
    }

    /**
     * @param array<string, int|float> $figures Sizes or counts, which one round settles.
     * @return array<string, self>
     */
    public static function once(array $figures): array
    {
        $samples = [];
        foreach ($figures as $name => $figure) {
            $samples[$name] = new self($name, [(float) $figure]);
        }

        return $samples;
    }

    public function median(): float
    {
        return $this->quantile(0.5);
    }

    /** The median of each round's own ratio, which the machine's changes of pace disturb least. */
    public function against(self $peer): float
    {
        $ratios = array_map(static fn(float $own, float $peers): float => $own / $peers, $this->values, $peer->values);

        return (new self($this->name, $ratios))->median();
    }

    /** Half of the range in which the middle half of the rounds lie, as a share of the median. */
    public function spread(): float
    {
        return (($this->quantile(0.75) - $this->quantile(0.25)) / 2) / $this->median();
    }

    private function quantile(float $share): float
    {
        $sorted = $this->values;
        sort($sorted);

        return $sorted[(int) round($share * (count($sorted) - 1))];
    }
}
