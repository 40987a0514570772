<?php

declare(strict_types=1);

namespace Weir\Bench;

/** The manual's page, in which comments mark each section's figures for each version of PHP. */
final class Page
{
    private const END = '<!-- End -->';

    public function __construct(
        public string $text,
    ) {}

    /** @return list<string> The classes whose figures it has for this version of PHP. */
    public function sections(): array
    {
        preg_match_all(
            sprintf('/^<!-- (\w+) on PHP %d\.%d -->$/m', PHP_MAJOR_VERSION, PHP_MINOR_VERSION),
            $this->text,
            $found,
        );

        return array_values(array_diff($found[1], ['Machine']));
    }

    /** A section that the page lacks is left out. */
    public function replace(string $section, string $figures): void
    {
        $marker = sprintf("<!-- %s on PHP %d.%d -->\n", $section, PHP_MAJOR_VERSION, PHP_MINOR_VERSION);
        [$before, $rest] = explode($marker, $this->text) + [1 => null];
        $this->text = $rest === null ? $before : "{$before}{$marker}\n{$figures}" . strstr($rest, self::END);
    }

    /** @return array<string, array{string, array<string, float>}> Each title's unit and medians. */
    public function tables(): array
    {
        preg_match_all(
            '/^### (.+)\n\n\| \| (.+?) \| spread .*\n.*\n((?:\|.*\n)+)/m',
            $this->text,
            $found,
            PREG_SET_ORDER,
        );
        $tables = [];
        foreach ($found as [, $title, $unit, $rows]) {
            preg_match_all('/^\| (.+?) \| ([\d,.]+) \|/m', $rows, $cells);
            $tables[$title] = [
                $unit,
                array_combine($cells[1], array_map(floatval(...), str_replace(',', '', $cells[2]))),
            ];
        }

        return $tables;
    }
}
