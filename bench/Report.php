<?php

declare(strict_types=1);

namespace Weir\Bench;

/** Prints one section's results as Markdown, and keeps them for the manual. */
final class Report
{
    public string $text = '';

    /** @param array<string, Sample> $samples */
    public function table(string $title, string $unit, array $samples, string $peer): void
    {
        $rows = array_map(static fn(Sample $sample): string => sprintf(
            '| %s | %s | ±%.0f%% | %sx |',
            $sample->name,
            self::number($sample->median()),
            100 * $sample->spread(),
            self::number($sample->against($samples[$peer])),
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
