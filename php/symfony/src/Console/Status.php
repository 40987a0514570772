<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Symfony\Component\Console\Attribute\AsCommand;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Style\SymfonyStyle;
use Weir\Store;

/** @internal */
#[AsCommand('weir:status', "Ping Weir's store, and show this host's counters and what may hurt")]
final class Status extends Command
{
    protected function act(Store $store, InputInterface $input, SymfonyStyle $terminal): array
    {
        self::refuseUnusedSegment($store);
        $store->ping();
        self::say($terminal, 'Ping: answered');

        $stats = $store->stats();
        self::say($terminal, "Admitted: {$stats['admitted']}");
        self::say($terminal, "Denied: {$stats['denied']} ({$stats['deniedFromCache']} without asking Redis)");
        self::say($terminal, "Degraded: {$stats['degraded']}");
        self::say($terminal, "Shared memory: {$stats['bytesUsed']} of {$stats['bytesTotal']} bytes used");
        foreach ($stats['limits'] as $name => $counts) {
            $shadow = $counts['wouldDeny'] > 0 ? ", {$counts['wouldDeny']} would be denied" : '';
            self::say($terminal, "Limit {$name}: {$counts['admitted']} admitted, {$counts['denied']} denied{$shadow}");
        }
        $warnings = $store->diagnose();
        foreach ($warnings as $warning) {
            self::say($terminal, "Warning: {$warning}");
        }

        return ['warnings' => $warnings, 'stats' => $stats];
    }
}
