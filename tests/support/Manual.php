<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use OutOfBoundsException;

/**
 * The manual's headings and code blocks. A block goes by its section and its language, as "README.md#weir php", and a
 * section's second block in that language as "README.md#weir php 2".
 */
final class Manual
{
    public const ROOT = __DIR__ . '/../..';

    private const HEADING_OR_BLOCK = '/^#+ (?<heading>[^\n]+)$|^```(?<language>\w*)\n(?<code>.*?)^```$/ms';

    /** @return list<string> The files that match, by their paths from the root. */
    public static function files(string ...$patterns): array
    {
        $found = array_merge(...array_map(static fn($pattern) => glob(self::ROOT . "/{$pattern}"), $patterns));

        return array_map(static fn($file) => substr($file, strlen(self::ROOT) + 1), $found);
    }

    public static function read(string $page): string
    {
        return file_get_contents(self::ROOT . "/{$page}");
    }

    /** @return list<string> */
    public static function anchors(string $page): array
    {
        $anchors = [];
        foreach (array_filter(array_column(self::parse($page), 'heading')) as $heading) {
            $anchor = self::anchor($heading);
            $anchors[] = self::unused($anchor, $anchors, static fn($repeat) => "{$anchor}-{$repeat}");
        }

        return $anchors;
    }

    /** @return array<string, string> A page's blocks in one language, by their names. */
    public static function blocks(string $page, string $language): array
    {
        [$blocks, $name] = [[], ''];
        foreach (self::parse($page) as $found) {
            if ($found['heading'] !== null) {
                $name = "{$page}#" . self::anchor($found['heading']) . " {$language}";
            } elseif ($found['language'] === $language) {
                $free = self::unused($name, array_keys($blocks), static fn($repeat) => "{$name} " . ($repeat + 1));
                $blocks[$free] = $found['code'];
            }
        }

        return $blocks;
    }

    public static function block(string $name): string
    {
        [$page, , $language] = preg_split('/[# ]/', $name);

        return self::blocks($page, $language)[$name] ?? throw new OutOfBoundsException("The manual has no {$name}.");
    }

    /** Saves a PHP block as a script, between the code that the text around it takes for granted. */
    public static function script(string $name, string $before = '', string $after = ''): string
    {
        $code = preg_replace('/^<\?php/', '', self::block($name));
        file_put_contents($file = Scratch::folder() . '/index.php', "<?php {$before}\n{$code}\n{$after}");

        return $file;
    }

    private static function parse(string $page): array
    {
        preg_match_all(self::HEADING_OR_BLOCK, self::read($page), $found, PREG_SET_ORDER | PREG_UNMATCHED_AS_NULL);

        return $found;
    }

    /** As GitHub makes it. */
    private static function anchor(string $heading): string
    {
        return strtr(preg_replace('/[^\w -]/u', '', mb_strtolower($heading)), ' ', '-');
    }

    private static function unused(string $name, array $taken, callable $numbered): string
    {
        for ($repeat = 1; in_array($name, $taken, strict: true); $repeat++) {
            $name = $numbered($repeat);
        }

        return $name;
    }
}
