<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Http\Kernel as HttpKernel;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Queue\Events\JobExceptionOccurred;
use Illuminate\Queue\Events\JobProcessed;
use Illuminate\Queue\Events\JobProcessing;
use Illuminate\Queue\Events\JobTimedOut;
use Illuminate\Support\Testing\Fakes\EventFake;
use Weir\Laravel\Support\Internals;

/**
 * Has Laravel and Octane say where each unit of work begins and ends. A worker or a command needs that from its start.
 * A lone request needs it only once it runs a job or a sub-request, or takes a slot.
 *
 * @internal
 */
final class Boundaries
{
    private const OCTANE = 'Laravel\Octane\Events\\';

    /** @param Request|null $served The one that the application was booted for, if it serves no other. */
    public static function follow(?Request $served): void
    {
        $app = app();
        if (Internals::made(self::class) !== null) {
            return;
        }
        $app->instance(self::class, new self());
        if (Internals::made(UnitOfWork::class) === null) {
            $served === null ? (new UnitOfWork(Internals::made('request')))->run() : UnitOfWork::serving($served);
        }

        $join = static fn(Kernel $kernel): mixed => $kernel->prependMiddleware(UnitOfWork::class);
        $kernel = Internals::made(HttpKernel::class);
        $kernel instanceof Kernel ? $join($kernel) : $app->afterResolving(HttpKernel::class, $join);
        // For slots that are taken after the middleware has been terminated, or where it is switched off.
        $app->terminating(static fn(): mixed => UnitOfWork::current()->releaseIfIdle());

        $events = $app->make(Dispatcher::class);
        self::followJobs($events);
        self::followOctane($events);
    }

    private static function followJobs(Dispatcher $events): void
    {
        $events->listen(JobProcessing::class, static function (JobProcessing $event): void {
            // A fake may swallow the event that ends it.
            if (!app(Dispatcher::class) instanceof EventFake) {
                UnitOfWork::beginJob($event->job);
            }
        });
        $events->listen(
            [JobProcessed::class, JobExceptionOccurred::class, JobTimedOut::class],
            static fn(JobProcessed|JobExceptionOccurred|JobTimedOut $event): mixed => UnitOfWork::endJob($event->job),
        );
    }

    private static function followOctane(Dispatcher $events): void
    {
        $events->listen([
            self::OCTANE . 'RequestReceived',
            self::OCTANE . 'TaskReceived',
            self::OCTANE . 'TickReceived',
        ], static function (object $event): void {
            /** @var object{request?: Request} $event */
            (new UnitOfWork($event->request ?? null))->run();
        });
        $events->listen([
            self::OCTANE . 'RequestTerminated',
            self::OCTANE . 'TaskTerminated',
            self::OCTANE . 'TickTerminated',
            self::OCTANE . 'WorkerErrorOccurred',
        ], static function (): void {
            UnitOfWork::current()->end();
        });
    }
}
