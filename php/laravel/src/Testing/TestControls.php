<?php

declare(strict_types=1);

namespace Weir\Laravel\Testing;

use Closure;
use PHPUnit\Framework\Assert;
use Weir\Internal\Part;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Only;
use Weir\Laravel\StandIn\MissingExtension;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Store\TestStores;
use Weir\Laravel\Support\Internals;
use Weir\Store;

/**
 * What an application's test has switched, and the denials that it may ask about.
 *
 * @internal
 */
final class TestControls
{
    /** @var array<string, list<Part>> By limiter. */
    private array $denials = [];

    public function __construct(
        public readonly Stores $stores,
    ) {}

    /** A line that was left in by mistake must not switch production's limits off. */
    public function inTest(): self
    {
        return $this->stores->isInTest
            ? $this
            : throw new ConfigurationException("Weir's testing aids work only in tests.");
    }

    /** A test that needs Weir's own counts is skipped where Laravel's limiter stands in. */
    public function withExtension(): self
    {
        return extension_loaded('weir') ? $this : Assert::markTestSkipped(MissingExtension::refusal()->getMessage());
    }

    /**
     * While limits are off, code that shows usage still expects a part for each. It gets those of an unused store.
     *
     * @param Closure(): list<Part> $find
     * @return list<Part>
     */
    public function asUnused(Closure $find): array
    {
        $bound = Internals::made(Store::class);
        try {
            $this->stores->limitsAreOff = false;
            Internals::keep(Store::class, TestStores::make('unused:'));

            return $find();
        } finally {
            $this->stores->limitsAreOff = true;
            $bound === null ? app()->forgetInstance(Store::class) : Internals::keep(Store::class, $bound);
        }
    }

    /** Not a listener, which Event::fake() would silence. */
    public function noteDenial(string $limiter, Part $part): void
    {
        if ($this->stores->isInTest) {
            $this->denials[$limiter][] = $part;
        }
    }

    /** @param int|null $times Null for at least once. */
    public function assertDenied(string $limiter, ?int $times, ?string $only): void
    {
        $count = count(Only::matching($this->denials[$limiter] ?? [], $only));
        [$by, $expected] = [$only === null ? '' : " by [{$only}]", $times ?? 'at least once'];

        Assert::assertTrue(
            $times === null ? $count > 0 : $count === $times,
            "The limiter [{$limiter}] denied {$count} times{$by}, not {$expected}.",
        );
    }
}
