<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\RateLimiting\Unlimited;
use Weir\Laravel\Algorithm;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Store\CurrentStore;
use Weir\Laravel\Support\Settings;
use Weir\Laravel\Testing\TestControls;
use Weir\OnFailure;
use Weir\Store;
use Weir\TallyLimiter;

/**
 * Turns Laravel's limits into checks.
 *
 * @internal
 */
final class CheckFactory
{
    private ?Algorithm $algorithm = null;
    private ?OnFailure $onFailure = null;

    public function __construct(
        private readonly CurrentStore $stores,
        private readonly TestControls $tests,
        private readonly Settings $settings,
    ) {}

    /** @return list<Check> */
    public function make(Definition $definition, Arguments $arguments): array
    {
        if ($this->tests->limitsAreOff) {
            return [];
        }
        // First, as it says so if the extension is missing.
        $store = $arguments->caller === Caller::RedisThrottle
            ? $this->stores->forRedisThrottle()
            : $this->stores->get();
        $rules = $this->rules($definition->limits, $arguments);
        $keys = $keysAsGiven = $sharing = $checks = [];
        foreach ($rules as $index => $rule) {
            [$keys[$index], $keysAsGiven[$index]] = Keys::of(
                $rule->limit->key,
                $definition->address,
                $definition->byIp,
            );
            if (isset($definition->laravelKeys[$index]) && $rule->hasWindow) {
                $sharing[$definition->laravelKeys[$index]][$index] = $rule;
            }
        }

        foreach (StateNames::of($definition->scope, $rules, $keys) as $index => [$name, $byPosition, $pins]) {
            $rule = $rules[$index];
            $key = $keys[$index];
            $laravelKey = $definition->laravelKeys[$index] ?? null;
            if (!$rule->hasWindow) {
                $states = [];
                if ($laravelKey !== null && !isset($sharing[$laravelKey])) {
                    $states[] = [ReplacedRateLimiter::tally($store, $rule->size, 0, $rule->onFailure), $laravelKey];
                }
                $isOnLaravels = $laravelKey !== null && $arguments->caller->isThrottle();
                if (!$isOnLaravels && $definition->pin !== null && $rule->takesCompanions() && $rule->takesPin()) {
                    foreach ($pins as $pin) {
                        $states[] = [$rule->pin($store, $pin . $definition->pin), $key];
                    }
                }
                $checks = [...$checks, ...self::whileOpen($rule, $name, $states)];
                continue;
            }
            $isFirstToShare = $laravelKey !== null && array_key_first($sharing[$laravelKey]) === $index;
            if ($laravelKey !== null && $arguments->caller->isThrottle()) {
                if ($isFirstToShare) {
                    $checks[] = self::onLaravelsCount($store, $name, $laravelKey, $sharing[$laravelKey]);
                }
                continue;
            }

            $companions = [];
            if ($rule->takesCompanions()) {
                if ($definition->pin !== null && $rule->takesPin()) {
                    foreach ($pins as $pin) {
                        $companions[] = [$rule->pin($store, $pin . $definition->pin), $key];
                    }
                }
                // Weir 0.1 counts there. Charging it too carries the use over, and holds both releases to one limit.
                if ($byPosition !== $name || $keysAsGiven[$index] !== $key) {
                    $companions[] = [$rule->limiter($store, $byPosition), $keysAsGiven[$index]];
                }
                if ($isFirstToShare && $arguments->algorithm === null) {
                    $companions[] = [
                        ReplacedRateLimiter::tally($store, $rule->size, $rule->window, $rule->onFailure),
                        $laravelKey,
                    ];
                }
            }
            $checks[] = new Check($rule, $name, $rule->limiter($store, $name), $key, $rule->cost, $companions);
        }

        return $checks;
    }

    /**
     * @param list<mixed> $limits
     * @return array<int, Rule> By the limits' indexes.
     */
    private function rules(array $limits, Arguments $arguments): array
    {
        $this->algorithm ??= $this->settings->enum('algorithm', Algorithm::cases()) ?? Algorithm::SlidingWindow;
        $this->onFailure ??= $this->settings->onFailure();
        $rules = [];
        foreach ($limits as $index => $limit) {
            if (!$limit instanceof Limit) {
                throw Settings::refusal("each limit of [{$arguments->label}]", 'a Limit', get_debug_type($limit));
            }
            if (!$limit instanceof Unlimited) {
                $rules[$index] = new Rule($limit, $arguments, $this->algorithm, $this->onFailure);
            }
        }

        return $rules;
    }

    /**
     * In Laravel, a limit of no length opens no window, but one that is open still holds.
     *
     * @param list<array{TallyLimiter, string}> $states
     * @return list<Check>
     */
    private static function whileOpen(Rule $rule, string $name, array $states): array
    {
        $open = [];
        foreach ($states as [$tally, $key]) {
            $now = $tally->peek($key, 0);
            $open = $now->resetAfter > 0 || !$now->allowed ? [...$open, [$tally, $key]] : $open;
        }
        $first = array_shift($open);

        return $first === null ? [] : [new Check($rule, $name, $first[0], $first[1], $rule->cost, $open)];
    }

    /**
     * Laravel hits a key once for each limit that has it, in the first one's window. That is one charge here, against
     * a limit that it fits whenever Laravel would find room in them all.
     *
     * @param non-empty-array<int, Rule> $rules
     */
    private static function onLaravelsCount(Store $store, string $name, string $key, array $rules): Check
    {
        [$first, $hits] = [reset($rules), count($rules)];
        // Laravel 10 checks each after it has hit those before.
        $isInTurn = !method_exists(Limit::class, 'fallbackKey');
        [$tightest, $limit] = [$first, PHP_INT_MAX];
        foreach (array_values($rules) as $before => $rule) {
            $tightest = $rule->size < $tightest->size ? $rule : $tightest;
            $limit = min($limit, $rule->size + $hits - 1 - ($isInTurn ? $before : 0));
        }
        $tally = ReplacedRateLimiter::tally($store, $limit, $first->window, $first->onFailure);

        return new Check($tightest, $name, $tally, $key, $hits, headroom: Rule::size($limit) - $tightest->size);
    }
}
