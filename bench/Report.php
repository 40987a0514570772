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
            $ratio = $sample->median() / $samples[$peer]->median();
            $text .= sprintf("| %s | %s | ±%.0f%% | %sx |\n", $sample->name, self::number($sample->median()), 100 * $sample->spread(), self::number($ratio));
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

    public function finish(string $machine, ?string $docs): void
    {
        $summary = "{$machine}\n\n### Targets\n\n{$this->targets}\n";
        echo $summary;
        if ($docs === null) {
            return;
        }
        file_put_contents("{$docs}/performance.svg", Chart::draw($this->charted));
        $page = file_get_contents("{$docs}/performance.md");
        $marker = "<!-- make bench ARGS=--publish writes the rest of this page. -->\n";
        file_put_contents("{$docs}/performance.md", rtrim(strstr($page, $marker, before_needle: true) . "{$marker}\n{$summary}{$this->tables}") . "\n");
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
