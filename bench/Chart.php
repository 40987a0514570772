<?php

declare(strict_types=1);

namespace Weir\Bench;

/** Draws the main tables of the manual's page as bars. */
final class Chart
{
    /** Rows of two panels. Each shows the last table whose title matches, and so the latest Laravel's. */
    private const PANELS = [
        ["/PHP worker's processor/",             "/^An honest client's/"],
        ['/^A busy key$/',                       '/^A busy key, with/'],
        ["/^Redis's CPU/",                       "/^Redis's instructions for a quiet key$/"],
        ['/Laravel .*FPM, one limit, admitted/', '/Symfony .*FPM, one limit/'],
        ['/processor time, admitted/',           '/^Denied in a flood/'],
    ];
    private const LABEL_WIDTH = 210;
    private const BAR_WIDTH = 250;
    private const PANEL_WIDTH = 540;
    private const ROW = 20;

    /** @param array<string, array{string, array<string, float>}> $tables */
    public static function draw(array $tables): string
    {
        [$shapes, $y] = ['', 24];
        foreach (self::PANELS as $patterns) {
            $bars = 0;
            foreach ($patterns as $column => $pattern) {
                foreach (array_slice(preg_grep($pattern, array_keys($tables)), -1) as $title) {
                    $shapes .= self::panel($title, ...$tables[$title], x: $column * self::PANEL_WIDTH, y: $y);
                    $bars = max($bars, count($tables[$title][1]));
                }
            }
            $y += ($bars + 2) * self::ROW;
        }

        return sprintf(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" font-size=\"13\">\n"
            . "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s%s</svg>\n",
            2 * self::PANEL_WIDTH,
            $y + 12,
            $shapes,
            self::text(10, $y, 'Shorter is better. Each panel has its own scale.'),
        );
    }

    /** @param array<string, float> $medians */
    private static function panel(string $title, string $unit, array $medians, int $x, int $y): string
    {
        $shapes = self::text($x + 10, $y, "{$title} ({$unit})", ' font-weight="bold"');
        $left = $x + self::LABEL_WIDTH;
        foreach ($medians as $name => $median) {
            $y += self::ROW;
            $width = (int) max(1, round((self::BAR_WIDTH * $median) / max($medians)));
            $colour = preg_match('/^Weir|the guard/', $name) === 1 ? '#1f77b4' : '#aaaaaa';
            $shapes .= self::text($left - 8, $y, $name, ' text-anchor="end"');
            $shapes .= sprintf(
                '<rect x="%d" y="%d" width="%d" height="14" fill="%s"/>',
                $left,
                $y - 12,
                $width,
                $colour,
            );
            $shapes .= self::text($left + $width + 6, $y, Report::number($median));
        }

        return $shapes;
    }

    private static function text(int $x, int $y, string $text, string $attributes = ''): string
    {
        return (
            "<text x=\"{$x}\" y=\"{$y}\"{$attributes}>" . htmlspecialchars(str_replace('`', '', $text)) . "</text>\n"
        );
    }
}
