<?php

declare(strict_types=1);

namespace Weir\Symfony;

use Closure;
use DateTimeImmutable;
use SensitiveParameter;
use Symfony\Component\RateLimiter\RateLimit;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\Internal;
use Weir\OnFailure;
use Weir\StoreException;
use Weir\Symfony\Migrate\FormerCounts;

/**
 * One key's count under a policy, or under each of a compound's. It asks the core, and words answers as Symfony does.
 *
 * @internal
 */
final class Count
{
    public readonly string $digest;

    /** @param non-empty-list<Policy> $policies */
    public function __construct(
        public readonly array $policies,
        #[SensitiveParameter]
        string $key,
    ) {
        // Symfony too keeps only a digest, so applications use API keys and email addresses as keys.
        $this->digest = Internal::digest($key);
    }

    public function attempt(int $tokens): Decision
    {
        return $this->ask($tokens, static fn(CombinedLimit $limit): Decision => $limit->attempt());
    }

    public function peek(int $tokens = 1): Decision
    {
        return $this->ask($tokens, static fn(CombinedLimit $limit): Decision => $limit->peek());
    }

    /** @param Closure(CombinedLimit): Decision $question */
    public function ask(int $tokens, Closure $question): Decision
    {
        try {
            $decision = $question($this->combined($tokens));
        } catch (StoreException $failure) {
            $this->logFailure();

            throw $failure;
        }
        if ($decision->degraded) {
            $this->logFailure();
        }

        return $decision;
    }

    public function reset(): void
    {
        try {
            $this->combined(1)->reset();
        } catch (StoreException $failure) {
            $this->logFailure();
            // Every successful login resets, and must not fail for an outage that the policy rides out.
            foreach ($this->policies as $policy) {
                if ($policy->onFailure === OnFailure::Throw && !$policy->isShadow) {
                    throw $failure;
                }
            }
        }
    }

    /** Lists a denial, or a would-be one, by default under the label of whoever made this request. */
    public function report(Decision $decision, ?string $label = null): void
    {
        if (!$decision->allowed || $decision->wouldDeny) {
            $label ??= Application::of($this->policies[0]->store)->label();
            $decision->report($decision->allowed ? "{$label} (shadow)" : $label);
        }
    }

    /** The result of a call that asked for tokens. Whoever takes the last one is told when the next comes. */
    public function answer(Decision $decision): RateLimit
    {
        if ($decision->delay > 0) {
            return $this->result($decision, false, $decision->delay);
        }
        $next = $decision->allowed && $decision->remaining === 0 ? $this->peek() : $decision;

        return $this->result($decision, $decision->allowed, $next->retryAfter);
    }

    /** Its time is the system's, by which Symfony's classes wait. */
    public function result(Decision $decision, bool $isAccepted, ?float $wait): RateLimit
    {
        // Callers such as login throttling deny by themselves when nothing remains, which a shadow must not cause.
        $isShadow = $this->policies[$decision->bindingPart()]->isShadow;
        $retryAt = microtime(true) + ($isShadow ? 0 : ceil($wait ?? 0));

        return new RateLimit(
            $isShadow ? PHP_INT_MAX - $decision->used() : $decision->remaining,
            new DateTimeImmutable(sprintf('@%.6F', $retryAt)),
            $isAccepted,
            $isShadow ? PHP_INT_MAX : $decision->limit,
        );
    }

    private function combined(int $tokens): CombinedLimit
    {
        $combined = new CombinedLimit();
        foreach ($this->policies as $policy) {
            if ($policy->isCap && $policy->carriesOver()) {
                FormerCounts::ofCap($policy, $this->digest);
            }
            $combined->add($policy->limiter, $this->digest, $tokens);
        }

        return $combined;
    }

    private function logFailure(): void
    {
        $store = $this->policies[0]->store;
        Application::of($store)->logFailure($store);
    }
}
