<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Contracts\Events\Dispatcher;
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
        return self::job() ?? Admissions::begin(Container::getInstance()->make(Request::class));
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

    private static function job(): ?Admissions
    {
        self::endJob(null);

        return self::$jobs[array_key_last(self::$jobs) ?? 0] ?? null;
    }
}
