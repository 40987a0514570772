<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Weir\Store;
use Weir\StoreException;

/** @internal */
final class Status extends Command
{
    private const NEARLY_FULL = 0.8;

    protected $signature = 'weir:status {--json : Print JSON}';
    protected $description = "Ping Weir's store, and show this host's counters and what may hurt";

    protected function act(Store $store): array
    {
        $report = $this->ping($store);
        $stats = $store->stats();
        $this->say("Admitted: {$stats['admitted']}");
        $this->say("Denied: {$stats['denied']} ({$stats['deniedFromCache']} without asking Redis)");
        $this->say("Degraded: {$stats['degraded']}");
        $this->say('Circuit breaker: ' . ($stats['breakerOpen'] ? 'open' : 'closed'));
        $this->say("Shared memory: {$stats['bytesUsed']} of {$stats['bytesTotal']} bytes used");

        $warnings = array_values(array_filter([
            isset($report['error']) ? null : self::storeWarning($store),
            $stats['bytesUsed'] >= (self::NEARLY_FULL * $stats['bytesTotal'])
                ? 'Shared memory is nearly full, and new clients will soon share counters. Raise weir.local_size.'
                : null,
        ]));
        foreach ($warnings as $warning) {
            $this->say("Warning: {$warning}");
        }

        return ['prefix' => $store->describe()['prefix'], 'stats' => $stats, 'warnings' => $warnings] + $report;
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

    private static function storeWarning(Store $store): ?string
    {
        if ($store->describe()['hostOnly']) {
            return 'This store covers this host only. With several hosts, each admits the whole limit.';
        }
        $policy = $store->evictionPolicy();

        return match ($policy) {
            'noeviction' => null,
            null => 'Redis did not tell its eviction policy (INFO is not allowed). Check that it is noeviction.',
            default => "Redis's maxmemory-policy is {$policy}, so it drops live limits when it is full. Use noeviction.",
        };
    }
}
