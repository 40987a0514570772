<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Support\Testing\Fakes\EventFake;

/**
 * Knows whose admissions the running code has.
 *
 * @internal
 */
final class Scope
{
    /** @var array<int, Admissions> Innermost last, as a job may run another. */
    private static array $jobs = [];

    /** The running job's, or else the current request's. */
    public static function current(): Admissions
    {
        [$job, $bound] = [self::job(), Admissions::begin(Container::getInstance()->make(Request::class))];
        if ($bound->outer === null) {
            return $job ?? $bound;
        }
        // Laravel leaves a sub-request in the container when it is over.
        $request = self::requestsInHand()[0] ?? null;
        $inner = $request === null ? null : Admissions::of($request);

        return $inner !== null && $inner->outer !== null && ($job ?? $inner->outer) === $inner->outer
            ? $inner
            : $job ?? $bound->outer;
    }

    /** @return bool Whether the request that the container was just given is a sub-request, of a job or of `$main`. */
    public static function nest(Request $request, ?Request $main): bool
    {
        $isInRequest = $main !== null && count(self::requestsInHand()) > 1;
        $outer = self::job() ?? ($isInRequest ? Admissions::begin($main) : null);
        if ($outer !== null) {
            $own = Admissions::begin($request);
            $own->outer ??= $outer;
        }

        return $outer !== null;
    }

    /** Laravel terminates with its last sub-request in the container, but an application may terminate one itself. */
    public static function endOuter(Admissions $outer): void
    {
        if (self::job() === null && self::requestsInHand() === []) {
            $outer->release();
        }
    }

    /** @param Closure(Admissions): mixed $run */
    public static function duringJob(object $job, Closure $run): mixed
    {
        $outer = self::job();
        if ($outer !== null && $outer->subject() === $job) {
            return $run($outer);
        }
        try {
            return $run(self::$jobs[] = new Admissions($job));
        } finally {
            self::endJob($job);
        }
    }

    public static function startJob(object $job): void
    {
        // A fake may swallow the event that ends it.
        if (!Container::getInstance()->make(Dispatcher::class) instanceof EventFake) {
            self::$jobs[] = new Admissions($job);
        }
    }

    /** @param object|null $job Null for those that are gone, as no event ends one whose `failed()` throws. */
    public static function endJob(?object $job): void
    {
        foreach (self::$jobs as $index => $admissions) {
            if ($admissions->subject() === $job) {
                unset(self::$jobs[$index]);
                $admissions->release();
            }
        }
    }

    /** @return list<Request> Innermost first. Only the stack tells: Laravel keeps no list, and events may be faked. */
    private static function requestsInHand(): array
    {
        $requests = [];
        /** @var array{class?: string, function: string, args?: list<mixed>} $frame */
        foreach (debug_backtrace(0) as $frame) {
            $request =
                ($frame['class'] ?? null) === Kernel::class && $frame['function'] === 'handle'
                    ? $frame['args'][0] ?? null
                    : null;
            $requests = $request instanceof Request ? [...$requests, $request] : $requests;
        }

        return $requests;
    }

    private static function job(): ?Admissions
    {
        self::endJob(null);

        return self::$jobs[array_key_last(self::$jobs) ?? 0] ?? null;
    }
}
