<?php

declare(strict_types=1);

namespace Weir\Laravel\Testing;

use Closure;
use Illuminate\Foundation\Application;
use PHPUnit\Framework\Assert;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Part;
use Weir\Laravel\StandIn\MissingExtension;

/**
 * What an application's test has switched, and the denials that it may ask about.
 *
 * @internal
 */
final class TestControls
{
    public bool $limitsAreOff = false;

    private readonly bool $isInTest;
    /** @var array<string, list<Part>> By limiter. */
    private array $denials = [];

    public function __construct(Application $app)
    {
        $this->isInTest = $app->runningUnitTests() && $app->runningInConsole();
    }

    /** A line that was left in by mistake must not switch production's limits off. */
    public function inTest(): self
    {
        return $this->isInTest ? $this : throw new ConfigurationException("Weir's testing aids work only in tests.");
    }

    /** A test that needs Weir's own counts is skipped where Laravel's limiter stands in. */
    public function withExtension(): self
    {
        return extension_loaded('weir') ? $this : Assert::markTestSkipped(MissingExtension::refusal()->getMessage());
    }

    /**
     * While limits are off, code that shows usage still expects a part for each. It gets those of an unused key.
     *
     * @param Closure(): list<Part> $find
     * @return list<Part>
     */
    public function asUnused(Closure $find): array
    {
        try {
            $this->limitsAreOff = false;
            $parts = $find();
        } finally {
            $this->limitsAreOff = true;
        }
        foreach ($parts as $part) {
            $part->states = [['limiter' => $part->states[0]['limiter'], 'key' => random_bytes(16)]];
            $part->cost = 0;
        }

        return $parts;
    }

    /** Not a listener, which Event::fake() would silence. */
    public function noteDenial(string $limiter, Part $part): void
    {
        if ($this->isInTest) {
            $this->denials[$limiter][] = $part;
        }
    }

    /** @param int|null $times Null for at least once. */
    public function assertDenied(string $limiter, ?int $times, ?string $only): void
    {
        $isMeant = static fn(Part $part): bool => $only === null || $part->isNamed($only);
        $count = count(array_filter($this->denials[$limiter] ?? [], $isMeant));

        Assert::assertTrue(
            $times === null ? $count > 0 : $count === $times,
            "The limiter [{$limiter}] denied {$count} times"
            . ($only === null ? '' : " by [{$only}]")
            . ', not '
            . ($times ?? 'at least once')
            . '.',
        );
    }
}
