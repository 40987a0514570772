<?php

declare(strict_types=1);

namespace Weir\Laravel;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Foundation\Console\AboutCommand;
use Illuminate\Foundation\Exceptions\Handler;
use Illuminate\Support\ServiceProvider;
use Weir\Laravel\Events\RateLimitDegraded;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Events\RateLimitWouldExceed;
use Weir\Laravel\Log\DenialLog;
use Weir\Laravel\Log\Denied;
use Weir\Laravel\Store\CurrentStore;
use Weir\Laravel\Support\Services;
use Weir\Laravel\Support\Settings;
use Weir\Store;
use Weir\StoreException;

/**
 * The store, and what operators see of it.
 *
 * @internal
 */
final class StoreServiceProvider extends ServiceProvider
{
    public function register(): void
    {
        // Made now, before any provider boots and picks a tenant.
        $stores = new CurrentStore(Services::config()->all());
        $this->app->instance(CurrentStore::class, $stores);
        $this->app->bind(Store::class, static fn(): Store => $stores->configured());
        $this->app->singleton(DenialLog::class);
    }

    public function boot(): void
    {
        [$events, $stores] = [$this->app->make(Dispatcher::class), $this->app->make(CurrentStore::class)];
        $denials = [RateLimitExceeded::class, RateLimitWouldExceed::class];
        $events->listen($denials, Denied::report(...));
        if (Settings::current()->text('log_channel') !== null) {
            $events->listen($denials, DenialLog::class);
        }
        $events->listen(RateLimitDegraded::class, $stores->logWarnings(...));
        $this->callAfterResolving(Handler::class, static fn(Handler $handler): mixed => $handler->reportable(
            static fn(StoreException $_): mixed => $stores->logWarnings(),
        ));
        if ($this->app->runningInConsole()) {
            $this->commands([
                Console\Inspect::class,
                Console\Reset::class,
                Console\Block::class,
                Console\Unblock::class,
                Console\Status::class,
                Console\Top::class,
            ]);
            AboutCommand::add('Weir', Console\About::class);
        }
    }
}
