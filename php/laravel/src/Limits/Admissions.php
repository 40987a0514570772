<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Foundation\Http\FormRequest;
use Illuminate\Http\Request;
use WeakReference;
use Weir\Decision;

/**
 * What has been decided for one request or job. A request carries its own, so a long-lived worker keeps none.
 *
 * @internal
 */
final class Admissions
{
    private const ATTRIBUTE = 'weir';
    /** A daemon is one endless request, whose code releases its slots itself. */
    private const MOST_HELD = 1000;

    /** For a sub-request, those of the request or job that made it. */
    public ?self $outer = null;

    /** @var array<int|string, array{Arguments, Outcome, bool}> The latest of each middleware, and of each limiter and keys run from code. */
    private array $outcomes = [];
    /** @var list<Decision> */
    private array $held = [];
    /** @var WeakReference<object> */
    private readonly WeakReference $subject;

    public function __construct(object $subject)
    {
        $this->subject = WeakReference::create($subject);
    }

    public static function of(Request $request): ?self
    {
        $found = $request->attributes->get(self::ATTRIBUTE);

        // A duplicate has the original's attributes, but only a FormRequest is the same request.
        return $found instanceof self && ($found->subject->get() === $request || $request instanceof FormRequest)
            ? $found
            : null;
    }

    public static function begin(Request $request): self
    {
        $admissions = self::of($request);
        if ($admissions === null) {
            $request->attributes->set(self::ATTRIBUTE, $admissions = new self($request));
        }

        return $admissions;
    }

    /** The request or job, while it exists. */
    public function subject(): ?object
    {
        return $this->subject->get();
    }

    /** @param bool $isOwn False if the limiter ran for some other subject than this request. */
    public function add(Arguments $arguments, Outcome $outcome, bool $isOwn = true): void
    {
        $source = $arguments->caller === Caller::Code
            ? "{$arguments->label}\0" . implode(',', array_column($outcome->checks, 'key'))
            : spl_object_id($arguments);
        unset($this->outcomes[$source]);
        $this->outcomes[$source] = [$arguments, $outcome, $isOwn];
        if (count($this->outcomes) > self::MOST_HELD) {
            $this->dropOldestFromCode();
        }
        if ($outcome->holdsSlots()) {
            $this->hold($outcome->decision);
        }
    }

    /** For a limiter that has run from code and found no limits: its earlier outcomes are other subjects'. */
    public function forget(Arguments $arguments): void
    {
        $this->outcomes = array_filter(
            $this->outcomes,
            static fn(int|string $source): bool => !str_starts_with((string) $source, "{$arguments->label}\0"),
            ARRAY_FILTER_USE_KEY,
        );
    }

    /** @return list<Check> Those that the limiter ran for this request. */
    public function checksOf(string $label): array
    {
        $checks = [];
        foreach ($this->outcomes as [$arguments, $outcome, $isOwn]) {
            $checks = $isOwn && $arguments->label === $label ? [...$checks, ...$outcome->checks] : $checks;
        }

        return $checks;
    }

    /** The latest; with a name, its part for the first limit that has the name. */
    public function decision(?string $name): ?Decision
    {
        foreach (array_reverse($this->outcomes) as [, $outcome]) {
            foreach ($outcome->parts() as [$check, $part]) {
                if ($name === null || $check->isNamed($name)) {
                    return $name === null ? $outcome->decision : $part;
                }
            }
        }

        return null;
    }

    /** @return bool Whether a limit has that name. */
    public function settle(string $name, int $cost): bool
    {
        $found = false;
        foreach ($this->outcomes as [, $outcome]) {
            $found = $outcome->settle($name, $cost) || $found;
        }

        return $found;
    }

    public function release(): void
    {
        [$held, $this->held] = [$this->held, []];
        foreach ($held as $decision) {
            $decision->release();
        }
    }

    private function hold(Decision $decision): void
    {
        $this->held = [...array_slice($this->held, -self::MOST_HELD), $decision];
        // Laravel does not terminate a sub-request.
        $this->outer?->hold($decision);
    }

    private function dropOldestFromCode(): void
    {
        foreach (array_keys($this->outcomes) as $source) {
            if (is_string($source)) {
                unset($this->outcomes[$source]);

                return;
            }
        }
    }

    /** @return array<never, never> Applications pass a request's attributes on, but a decision cannot leave its process. */
    public function __serialize(): array
    {
        return [];
    }

    /** @return array<never, never> Error reporters dump a request's attributes, and a limit's key may be a secret. */
    public function __debugInfo(): array
    {
        return [];
    }
}
