<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Container\Container;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Http\Request;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\Decision;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Testing\TestControls;
use Weir\ReservingLimiter;

/**
 * The extension's answer to some checks, which has a part for each.
 *
 * @internal
 */
final readonly class Outcome
{
    /**
     * @param non-empty-list<Check> $checks
     * @param list<Decision> $chargedApart What the companions of a sole check were charged, if not in the decision.
     */
    private function __construct(
        public array $checks,
        public Decision $decision,
        private array $chargedApart = [],
    ) {}

    /** @param non-empty-list<Check> $checks */
    public static function attempt(array $checks): self
    {
        $first = $checks[0];

        return new self(
            $checks,
            count($checks) === 1 && $first->companions === []
                ? $first->limiter->attempt($first->key, $first->cost)
                : self::combine($checks)->attempt(),
        );
    }

    /** @param non-empty-list<Check> $checks */
    public static function peek(array $checks): self
    {
        return new self($checks, self::combine($checks)->peek());
    }

    /**
     * Only one state can be waited for in turn. So when a sole limit is full, the turn is taken in its own state, and
     * its companions are told afterwards.
     *
     * @param non-empty-list<Check> $checks
     */
    public static function wait(array $checks, float $seconds): self
    {
        [$all, $check] = [self::combine($checks), $checks[0]];
        if (count($checks) > 1 || $check->companions === [] || !$check->limiter instanceof ReservingLimiter) {
            return new self($checks, $all->wait($seconds));
        }
        $decision = $all->wait(0);
        $pause = $decision->retryAfter ?? INF;
        if ($decision->allowed || $pause > $seconds) {
            return new self($checks, $decision);
        }
        // A turn is of no use while a companion stays full for longer.
        if (($check->limiter->peek($check->key, $check->cost)->retryAfter ?? INF) < ($all->peek()->retryAfter ?? INF)) {
            usleep(max(0, (int) ceil($pause * 1e6)));

            return self::wait($checks, $seconds - $pause);
        }
        $turn = $check->limiter->wait($check->key, $seconds, $check->cost);

        return new self($checks, $turn, $turn->allowed ? $check->charge($check->cost, onlyCompanions: true) : []);
    }

    /** @return list<array{Check, Decision}> */
    public function parts(): array
    {
        /** @var list<array{Check, Decision}> */
        return array_map(null, $this->checks, $this->decision->parts());
    }

    /** The check that the decision describes. */
    public function binding(): Check
    {
        return $this->checks[$this->decision->bindingPart()];
    }

    public function holdsSlots(): bool
    {
        foreach ($this->checks as $check) {
            if ($check->limiter instanceof ConcurrencyLimiter) {
                return $this->decision->allowed;
            }
        }

        return false;
    }

    /** @return bool Whether a limit has that name. */
    public function settle(string $name, int $cost): bool
    {
        $found = false;
        foreach ($this->parts() as [$check, $part]) {
            if ($check->isNamed($name) && !$check->limiter instanceof ConcurrencyLimiter) {
                $found = true;
                foreach ([$part, ...$this->chargedApart] as $charged) {
                    $charged->settle($cost);
                }
            }
        }

        return $found;
    }

    /** For a call that can never fit, at least one window: by then the limit may have changed. */
    public function secondsToWait(): int
    {
        $seconds = $this->decision->retryAfter ?? max($this->binding()->rule->window, $this->decision->resetAfter);

        return max(1, (int) ceil($seconds));
    }

    public function announce(string $limiter, ?Request $request): void
    {
        $decision = $this->decision;
        if ($decision->degraded) {
            self::dispatch(new RateLimitDegraded($limiter, $request, $decision));
        }
        foreach ($decision->wouldDeny ? $this->parts() : [] as [$check, $part]) {
            if ($part->wouldDeny) {
                self::dispatch(new RateLimitWouldExceed($limiter, $check->withoutSecrets(), $request, $part));
            }
        }
        if (!$decision->allowed && !$decision->isOutage()) {
            Container::getInstance()->make(TestControls::class)->noteDenial($limiter, $this->binding());
            self::dispatch(new RateLimitExceeded($limiter, $this->binding()->withoutSecrets(), $request, $decision));
        }
    }

    /** The dispatcher is looked up each time, as Event::fake() and Octane replace it. */
    public static function dispatch(object $event): void
    {
        Container::getInstance()->make(Dispatcher::class)->dispatch($event);
    }

    /** @param non-empty-list<Check> $checks */
    private static function combine(array $checks): CombinedLimit
    {
        $all = new CombinedLimit();
        foreach ($checks as $check) {
            $check->addTo($all, $check->cost);
        }

        return $all;
    }
}
