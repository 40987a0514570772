<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Foundation\Http\FormRequest;
use Illuminate\Http\Request;
use Symfony\Component\HttpFoundation\StreamedResponse;
use WeakReference;
use Weir\Decision;
use Weir\Internal\Part;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\WeirServiceProvider;

/**
 * A request, a job, or an Octane task or tick, with its own decisions and slots. The container holds the one that is
 * running. `Boundaries` has events begin and end them; for requests, which nest, it is also a global middleware.
 *
 * @internal
 */
final class UnitOfWork
{
    /** A daemon is one endless unit, whose code releases its slots itself. */
    private const MOST_KEPT = 1000;

    /** @var array<int|string, Outcome> Newest last. Of calls from code, the latest for each client. */
    private array $entries = [];
    /** @var list<Decision> */
    private array $held = [];
    /** @var list<array{request: Request, route: mixed, parts: list<Part>}> Of the middleware that wait for a response. */
    private array $waiting = [];
    /** @var WeakReference<object>|null */
    private readonly ?WeakReference $subject;
    /** Whether what begins now is a part of this unit. */
    private bool $isBusy;

    /** @param self|null $outer The one that goes on when this has ended. */
    public function __construct(
        ?object $subject = null,
        public readonly ?self $outer = null,
        public readonly bool $isJob = false,
    ) {
        $this->subject = $subject === null ? null : WeakReference::create($subject);
        $this->isBusy = $isJob;
    }

    public static function current(): self
    {
        /** @var self $unit */
        $unit = Internals::made(self::class) ?? self::serving(Internals::made('request'));

        // No event ends a job whose `failed()` throws.
        return $unit->isJob && $unit->isFor(null) ? $unit->end() : $unit;
    }

    /** For the request that the application was booted for, which has passed no middleware of Weir's on its way in. */
    public static function serving(?object $request): self
    {
        $unit = new self($request);
        $unit->isBusy = true;

        return $unit->run();
    }

    public static function beginJob(object $job): self
    {
        return (new self($job, self::current(), isJob: true))->run();
    }

    /** Also ends whatever the job has begun and not ended, as when it is killed for its timeout. */
    public static function endJob(object $job): void
    {
        $inner = [];
        for ($unit = self::current(); $unit !== null; $unit = $unit->outer) {
            $inner[] = $unit;
            if ($unit->isFor($job)) {
                array_walk($inner, static fn(self $each): self => $each->end());

                return;
            }
        }
    }

    public function isFor(?object $subject): bool
    {
        return $this->subject?->get() === $subject;
    }

    public function run(): self
    {
        Internals::keep(self::class, $this);

        return $this;
    }

    public function handle(Request $request, Closure $next): mixed
    {
        $running = self::current();
        $unit = match (true) {
            $running->isBusy => (new self($request, outer: $running))->run(),
            // Providers may have run limiters for it already.
            $running->isFor($request) => $running,
            default => (new self($request))->run(),
        };
        $request->attributes->set(WeirServiceProvider::UNIT, $unit);
        $unit->isBusy = true;
        $response = null;
        try {
            return $response = $next($request);
        } finally {
            $unit->isBusy = false;
            $unit->endIfNested(goesOn: $response instanceof StreamedResponse);
        }
    }

    /** `Route::dispatch()` makes a sub-request that passes no global middleware. */
    public function hasMissed(Request $request): bool
    {
        return $this->isBusy && !$request->attributes->has(WeirServiceProvider::UNIT);
    }

    /** Laravel calls this once the response has been sent. */
    public function terminate(Request $request): void
    {
        $unit = $request->attributes->get(WeirServiceProvider::UNIT);
        if ($unit instanceof self) {
            $unit->releaseIfIdle();
        } elseif ($this->isFor($request)) {
            $this->isBusy = false;
            $this->release();
        }
    }

    /** An application may terminate a sub-request while its own request or job goes on. */
    public function releaseIfIdle(): void
    {
        if (!$this->isBusy) {
            $this->release();
        }
    }

    /** @return self The one that is running afterwards. */
    public function end(): self
    {
        $this->release();
        ($this->outer ?? new self())->run();

        return self::current();
    }

    /** Whether this is the request that is being served. Of its copies, only a FormRequest is the same request. */
    public function serves(mixed $subject): bool
    {
        return (
            $subject instanceof FormRequest
            || $subject instanceof Request
            && ($this->isFor($subject) || $subject === app('request'))
        );
    }

    public function add(Outcome $outcome): void
    {
        if ($outcome->definition->caller === Definition::CODE) {
            $source = "{$outcome->definition->label}\0" . implode(',', array_column($outcome->parts, 'key'));
            unset($this->entries[$source]);
            $this->entries[$source] = $outcome;
        } else {
            $this->entries[] = $outcome;
        }
        if (count($this->entries) > self::MOST_KEPT) {
            unset($this->entries[$this->leastNeeded()]);
        }
        if ($outcome->holdsSlots) {
            $this->held = [...array_slice($this->held, -self::MOST_KEPT), $outcome->decision];
            Boundaries::follow(null);
        }
    }

    /** For a middleware that has charged the request, and is about to pass it on. */
    public function enter(Request $request, Outcome $outcome): void
    {
        $outcome->isOwn = true;
        $this->add($outcome);
        $this->waiting[] = ['request' => $request, 'route' => $request->route(), 'parts' => $outcome->parts];
    }

    public function leave(): void
    {
        array_pop($this->waiting);
    }

    /** @return list<Part> What the earlier middleware of this request's route have charged. */
    public function enclosing(Request $request): array
    {
        $parts = [];
        foreach ($this->waiting as $each) {
            if ($each['request'] === $request && $each['route'] === $request->route()) {
                $parts = [...$parts, ...$each['parts']];
            }
        }

        return $parts;
    }

    /** For a limiter that has run from code and found no limits: its earlier outcomes are other subjects'. */
    public function forget(string $limiter): void
    {
        $isAnothers = static fn(int|string $source): bool => !str_starts_with((string) $source, "{$limiter}\0");
        $this->entries = array_filter($this->entries, $isAnothers, ARRAY_FILTER_USE_KEY);
    }

    /** @return list<Outcome> Newest first. */
    public function outcomes(): array
    {
        return array_reverse(array_values($this->entries));
    }

    /** @return list<Part> Those that the limiter ran for the request that is being served, also by a job within it. */
    public function partsOf(string $limiter): array
    {
        $parts = $this->isJob ? $this->outer?->partsOf($limiter) ?? [] : [];
        foreach ($this->entries as $outcome) {
            $parts = $outcome->isOwn && $outcome->definition->label === $limiter
                ? [...$parts, ...$outcome->parts]
                : $parts;
        }

        return $parts;
    }

    /** The oldest call from code, as a middleware's request or job may still settle its charge. */
    private function leastNeeded(): int|string
    {
        foreach ($this->entries as $source => $_) {
            if (is_string($source)) {
                return $source;
            }
        }

        return (int) array_key_first($this->entries);
    }

    /** Laravel terminates no sub-request. Its stream is sent, and so settled and ended, by the outer unit. */
    private function endIfNested(bool $goesOn): void
    {
        $outer = $this->outer;
        if ($outer === null) {
            return;
        }
        if ($goesOn) {
            foreach ($this->entries as $outcome) {
                $outcome->isOwn = false;
                $outer->add($outcome);
            }
            $this->held = [];
        }
        $this->end();
    }

    private function release(): void
    {
        while (($decision = array_pop($this->held)) !== null) {
            $decision->release();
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
