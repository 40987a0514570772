<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;

/** Prints one section's results as Markdown, and keeps them for the manual. */
final class Report
{
    public string $text = '';

    /**
     * @param array<string, Sample> $samples
     * @param string $peer The row that all are compared with, or what `$peerOf` chooses for each.
     * @param (Closure(string): string)|null $peerOf
     */
    public function table(string $title, string $unit, array $samples, string $peer, ?Closure $peerOf = null): void
    {
        $rows = array_map(static fn(Sample $sample): string => sprintf(
            '| %s | %s | %s | %sx |',
            $sample->name,
            self::number($sample->median()),
            count($sample->values) > 1 ? sprintf('±%.0f%%', 100 * $sample->spread()) : '',
            self::number($sample->against($samples[$peerOf === null ? $peer : $peerOf($sample->name)])),
        ), $samples);
        $this->note(
            "### {$title}\n\n| | {$unit} | spread | against {$peer} |\n|---|--:|--:|--:|\n" . implode("\n", $rows),
        );
    }

    public function note(string $paragraph): void
    {
        echo $paragraph, "\n\n";
        $this->text .= "{$paragraph}\n\n";
    }

    /** Three significant digits. */
    public static function number(float $value): string
    {
        return number_format($value, $value > 0 ? max(0, 2 - (int) floor(log10($value))) : 0);
    }
}
