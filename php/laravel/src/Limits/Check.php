<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Cache\RateLimiting\Limit;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limit as WeirLimit;
use Weir\ManagedLimiter;
use Weir\MeteredLimiter;
use Weir\StoreException;

/**
 * One of Laravel's limits for one client, in the extension's terms.
 *
 * @internal
 */
final readonly class Check
{
    public Limit $limit;

    /**
     * @param string $key A digest.
     * @param list<array{ManagedLimiter, string}> $companions Further states, with their keys, that count the same
     *     calls and must have room too.
     * @param int $headroom How far the limiter's limit is above the one that clients are told.
     */
    public function __construct(
        public Rule $rule,
        public string $name,
        public ManagedLimiter $limiter,
        public string $key,
        public int $cost,
        public array $companions = [],
        public int $headroom = 0,
    ) {
        $this->limit = $rule->limit;
    }

    /**
     * The checks with this `named()` or this full name; all of them if it is null.
     *
     * @param list<self> $checks
     * @return list<self>
     */
    public static function named(array $checks, ?string $name): array
    {
        if ($name === null || $checks === []) {
            return $checks;
        }
        $named = array_values(array_filter($checks, static fn(self $check): bool => $check->isNamed($name)));

        return $named !== [] ? $named : throw new ConfigurationException("The limiter has no limit named [{$name}].");
    }

    public function isNamed(string $name): bool
    {
        return $this->name === $name || $this->limit instanceof WeirLimit && $this->limit->name === $name;
    }

    /** @return list<array{ManagedLimiter, string}> */
    public function states(): array
    {
        return [[$this->limiter, $this->key], ...$this->companions];
    }

    public function addTo(CombinedLimit $all, int $cost): CombinedLimit
    {
        $all->add($this->limiter, $this->key, $cost);
        foreach ($this->companions as [$limiter, $key]) {
            $all->also($limiter, $key, $cost);
        }

        return $all;
    }

    public function peek(int $cost): Decision
    {
        return $this->addTo(new CombinedLimit(), $cost)->peek();
    }

    /** @return list<Decision> One for each state. A concurrent limit has no use to record. */
    public function charge(int $cost, bool $onlyCompanions = false): array
    {
        $decisions = [];
        foreach ($onlyCompanions ? $this->companions : $this->states() as [$limiter, $key]) {
            if ($limiter instanceof MeteredLimiter) {
                $decisions[] = $limiter->charge($key, $cost);
            }
        }

        return $decisions;
    }

    public function reset(): void
    {
        $this->change(static fn(ManagedLimiter $limiter, string $key): mixed => $limiter->reset($key));
    }

    public function block(float $seconds): void
    {
        $this->change(static fn(ManagedLimiter $limiter, string $key): mixed => $limiter->block($key, $seconds));
    }

    public function unblock(): void
    {
        $this->change(static fn(ManagedLimiter $limiter, string $key): mixed => $limiter->unblock($key));
    }

    /** Its limit, fit for listeners and logs: the original's key may be an API key. */
    public function withoutSecrets(): Limit
    {
        $limit = clone $this->limit;
        $limit->key = $this->key;

        return $limit;
    }

    /**
     * It goes on after a failure, as this host's stand-in for each state takes the change.
     *
     * @param Closure(ManagedLimiter, string): mixed $change
     */
    private function change(Closure $change): void
    {
        $failure = null;
        foreach ($this->states() as [$limiter, $key]) {
            try {
                $change($limiter, $key);
            } catch (StoreException $caught) {
                $failure ??= $caught;
            }
        }
        if ($failure !== null) {
            throw $failure;
        }
    }
}
