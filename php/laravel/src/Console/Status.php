<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Console;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Store\CacheDatabase;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/** @internal */
final class Status extends Command
{
    protected $signature = 'weir:status {--json : Print JSON}';
    protected $description = "Check Weir's store, and show this host's counters and what may hurt";

    protected function act(Console $console, Store $store): void
    {
        [$routes, $settings] = [$this->laravel->make(RouteCheck::class), Settings::current()];
        // These read the other settings, and throw for one that would fail every request.
        array_map($settings->flag(...), ['problem_json', 'headers']);
        $settings->algorithm();
        $settings->onFailure();
        $settings->number('log_lines_per_minute', 0);
        if (stripos($settings->text('url') ?? '', 'memory:') === 0) {
            throw new ConfigurationException('A memory:// store ends with the request. For one host, use local://.');
        }
        $routes->makeMiddleware();

        $console->note(['prefix_reason' => $reason = Prefix::explain($store)]);
        $console->status($store, [CacheDatabase::warning($store), ...$routes->faults()]);
        $console->say("Prefix: {$store->describe()['prefix']} ({$reason})");
    }
}
