<?php

declare(strict_types=1);

namespace Weir\Bench;

/** Draws the main tables of the manual's page as bars. */
final class Chart
{
    private const TITLES = '/^(Admitted on Redis|Denied in a flood|Redis\'s CPU)|a busy key|middleware, one limit/i';
    private const LABEL_WIDTH = 250;
    private const BAR_WIDTH = 400;
    private const ROW = 20;

    /** @param array<string, array{string, array<string, float>}> $tables */
    public static function draw(array $tables): string
    {
        [$shapes, $y] = ['', 4];
        foreach (preg_grep(self::TITLES, array_keys($tables)) as $title) {
            [$unit, $medians] = $tables[$title];
            $y += self::ROW + 6;
            $shapes .= sprintf(
                "<text x=\"10\" y=\"%d\" font-weight=\"bold\">%s (%s, less is better)</text>\n",
                $y,
                htmlspecialchars($title),
                $unit,
            );
            foreach ($medians as $name => $median) {
                $y += self::ROW;
                $shapes .= self::bar($name, $median, $y, max(1, (self::BAR_WIDTH * $median) / max($medians)));
            }
            $y += 8;
        }

        return sprintf(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" font-size=\"13\">\n"
            . "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s</svg>\n",
            self::LABEL_WIDTH + self::BAR_WIDTH + 130,
            $y + 8,
            $shapes,
        );
    }

    private static function bar(string $name, float $median, int $y, float $width): string
    {
        $colour = str_starts_with($name, 'Weir') ? '#1f77b4' : '#aaaaaa';

        return implode('', [
            sprintf(
                '<text x="%d" y="%d" text-anchor="end">%s</text>',
                self::LABEL_WIDTH - 8,
                $y,
                htmlspecialchars(str_replace('`', '', $name)),
            ),
            sprintf(
                '<rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/>',
                self::LABEL_WIDTH,
                $y - 12,
                $width,
                $colour,
            ),
            sprintf(
                "<text x=\"%.0f\" y=\"%d\">%s</text>\n",
                self::LABEL_WIDTH + $width + 6,
                $y,
                Report::number($median),
            ),
        ]);
    }
}
