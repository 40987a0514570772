<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Http\Request;
use Weir\Laravel\ConfigurationException;
use Weir\Laravel\Limits\Definition;
use Weir\Laravel\Store\CacheDatabase;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Support\Settings;
use Weir\Store;
use Weir\StoreException;

/** @internal */
class Status extends Command
{
    protected $signature = 'weir:status {--json : Print JSON}';
    protected $description = "Ping Weir's store, and show this host's counters and what may hurt";

    protected function introduce(Store $store): array
    {
        $reason = Prefix::explain($store);
        $this->say("Prefix: {$store->describe()['prefix']} ({$reason})");

        return ['prefix_reason' => $reason];
    }

    protected function act(Store $store): array
    {
        $routes = $this->laravel->make(RouteCheck::class);
        // These read the other settings, and throw for one that would fail every request.
        array_map(Settings::current()->flag(...), ['problem_json', 'headers']);
        Settings::current()->number('log_lines_per_minute', 0);
        if (str_starts_with(strtolower(Settings::current()->text('url') ?? ''), 'memory:')) {
            throw new ConfigurationException(
                'A memory:// store ends with the request, so it limits nothing. For one host, use local://.',
            );
        }
        (new Definition([]))->forRequest(Request::create('/'));
        $routes->makeMiddleware();

        $report = $this->ping($store);
        $this->sayCounters($store);
        $warnings = $this->warnOf([
            ...$store->diagnose(),
            ...array_filter([isset($report['error']) ? null : CacheDatabase::warning($store)]),
            ...$routes->faults(),
        ]);

        return ['stats' => $store->stats(), 'warnings' => $warnings] + $report;
    }

    protected function sayCounters(Store $store): void
    {
        $stats = $store->stats();
        $this->say("Admitted: {$stats['admitted']}");
        $this->say("Denied: {$stats['denied']} ({$stats['deniedFromCache']} without asking Redis)");
        $this->say("Degraded: {$stats['degraded']}");
        $this->say('Circuit breaker: ' . ($stats['breakerOpen'] ? 'open' : 'closed'));
        $this->say("Shared memory: {$stats['bytesUsed']} of {$stats['bytesTotal']} bytes used");
        foreach ($stats['limits'] as $name => $counts) {
            $this->say(
                "Limit {$name}: {$counts['admitted']} admitted, {$counts['denied']} denied"
                . ($counts['wouldDeny'] > 0 ? ", {$counts['wouldDeny']} would be denied" : ''),
            );
        }
    }

    /**
     * @param array<string> $warnings
     * @return list<string>
     */
    private function warnOf(array $warnings): array
    {
        foreach ($warnings as $warning) {
            $this->say("Warning: {$warning}");
        }

        return array_values($warnings);
    }

    /** @return array{ping_ms: float}|array{error: string} */
    private function ping(Store $store): array
    {
        $start = microtime(true);
        try {
            $store->ping();
        } catch (StoreException $failure) {
            return ['error' => $failure->getMessage()];
        }
        $milliseconds = round((microtime(true) - $start) * 1000, 2);
        $this->say("Ping: {$milliseconds} ms");

        return ['ping_ms' => $milliseconds];
    }
}
