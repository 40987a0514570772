<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Http\Request;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\OnFailure;

/**
 * The extension's answer to some checks, and which of them each part of it belongs to.
 *
 * @internal
 */
final readonly class Outcome
{
    private const MOST_PARTS = 32;

    /**
     * @param non-empty-list<Check> $checks
     * @param list<Decision> $decisions One for each batch that was decided.
     * @param Decision $decision The binding one.
     */
    private function __construct(
        private array $checks,
        private array $decisions,
        public Decision $decision,
    ) {}

    /** @param non-empty-list<Check> $checks */
    public static function attempt(array $checks): self
    {
        if (count($checks) > 1) {
            return self::combine($checks, static fn(CombinedLimit $all): Decision => $all->attempt());
        }
        $decision = $checks[0]->limiter->attempt($checks[0]->key, $checks[0]->cost);

        return new self($checks, [$decision], $decision);
    }

    /** @param non-empty-list<Check> $checks */
    public static function peek(array $checks): self
    {
        return self::combine($checks, static fn(CombinedLimit $all): Decision => $all->peek());
    }

    /** @param non-empty-list<Check> $checks */
    public static function wait(array $checks, float $seconds): self
    {
        return self::combine($checks, static fn(CombinedLimit $all): Decision => $all->wait($seconds));
    }

    /**
     * Laravel allows more limits than one call can hold. Those go in batches, which a denial refunds.
     *
     * @param non-empty-list<Check> $checks
     * @param Closure(CombinedLimit): Decision $decide
     */
    private static function combine(array $checks, Closure $decide): self
    {
        $decisions = [];
        foreach (array_chunk($checks, self::MOST_PARTS) as $batch) {
            $all = new CombinedLimit();
            foreach ($batch as $check) {
                $all->add($check->limiter, $check->key, $check->cost);
            }
            $decisions[] = $decision = $decide($all);
            if (!$decision->allowed) {
                array_map(static fn(Decision $earlier): mixed => $earlier->refund(), $decisions);

                return new self($checks, $decisions, $decision);
            }
        }
        /** @var Decision $binding */
        $binding = $decisions[0];
        foreach ($decisions as $decision) {
            $binding = $decision->remaining < $binding->remaining ? $decision : $binding;
        }

        return new self($checks, $decisions, $binding);
    }

    /** @return list<array{Check, Decision}> */
    public function parts(): array
    {
        $parts = [];
        foreach ($this->decisions as $decision) {
            foreach ($decision->parts() as $part) {
                $parts[] = [$this->checks[count($parts)], $part];
            }
        }

        return $parts;
    }

    /** The check with the longest wait, among those that denied. */
    public function denier(): Check
    {
        foreach ($this->parts() as [$check, $part]) {
            if (!$part->allowed && $part->retryAfter === $this->decision->retryAfter) {
                return $check;
            }
        }

        return $this->checks[0];
    }

    /** Whether it was denied for no other reason than that the store is away. */
    public function isOutage(): bool
    {
        if ($this->decision->allowed || !$this->decision->degraded) {
            return false;
        }
        foreach ($this->parts() as [$check, $part]) {
            if (!$part->allowed && !($part->degraded && $check->onFailure === OnFailure::Deny)) {
                return false;
            }
        }

        return true;
    }

    /** For a call that can never fit, one window: by then the limit may have changed. */
    public function secondsToWait(): int
    {
        return max(1, (int) ceil($this->decision->retryAfter ?? $this->denier()->windowSeconds));
    }

    public function announce(string $limiter, ?Request $request): void
    {
        $decision = $this->decision;
        if ($decision->degraded) {
            self::dispatch(new RateLimitDegraded($limiter, $request, $decision));
        }
        if (!$decision->allowed && !$this->isOutage()) {
            self::dispatch(new RateLimitExceeded($limiter, $this->denier()->withoutSecrets(), $request, $decision));
        }
    }

    /** The dispatcher is looked up each time, as Event::fake() and Octane replace it. */
    private static function dispatch(object $event): void
    {
        Container::getInstance()->make(Dispatcher::class)->dispatch($event);
    }
}
