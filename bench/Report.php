<?php

declare(strict_types=1);

namespace Weir\Bench;

/** Prints the tables as Markdown, keeps them for the manual, and holds them to the targets. */
final class Report
{
    private string $tables = '';
    private string $targets = "| Measure | Target | Measured | |\n|---|---|---|---|\n";
    /** @var array<string, array{string, array<string, Sample>}> */
    private array $charted = [];

    /** @param array<string, Sample> $samples */
    public function table(string $title, string $unit, array $samples, string $peer, bool $chart = false): void
    {
        $text = "### {$title}\n\n| | {$unit} | spread | against {$peer} |\n|---|--:|--:|--:|\n";
        foreach ($samples as $sample) {
            $ratio = $sample->against($samples[$peer]);
            $text .= sprintf(
                "| %s | %s | ±%.0f%% | %sx |\n",
                $sample->name,
                self::number($sample->median()),
                100 * $sample->spread(),
                self::number($ratio),
            );
        }
        echo $text, "\n";
        $this->tables .= "{$text}\n";
        if ($chart) {
            $this->charted[$title] = [$unit, $samples];
        }
    }

    public function atMost(string $measure, float $value, float $bound, string $unit = 'x'): void
    {
        $this->target($measure, "at most {$bound}{$unit}", self::number($value) . $unit, $value <= $bound);
    }

    public function atLeast(string $measure, float $value, float $bound, string $unit = 'x'): void
    {
        $this->target($measure, "at least {$bound}{$unit}", self::number($value) . $unit, $value >= $bound);
    }

    public function finish(string $machine, ?string $docs, bool $drawsChart): void
    {
        $summary = "{$machine}\n\n### Targets\n\n{$this->targets}\n";
        echo $summary;
        if ($docs === null) {
            return;
        }
        if ($drawsChart) {
            file_put_contents("{$docs}/performance.svg", Chart::draw($this->charted));
        }
        $marker = sprintf("<!-- The benchmark's figures for PHP %d.%d -->\n", PHP_MAJOR_VERSION, PHP_MINOR_VERSION);
        [$before, $rest] = explode($marker, file_get_contents("{$docs}/performance.md"));
        file_put_contents(
            "{$docs}/performance.md",
            "{$before}{$marker}\n{$summary}{$this->tables}" . strstr($rest, '<!-- End -->'),
        );
    }

    /** Three significant digits. */
    public static function number(float $value): string
    {
        return number_format($value, $value > 0 ? max(0, 2 - (int) floor(log10($value))) : 0);
    }

    private function target(string $measure, string $target, string $measured, bool $isMet): void
    {
        $this->targets .= "| {$measure} | {$target} | {$measured} | " . ($isMet ? 'met' : '**missed**') . " |\n";
    }
}
