<?php

declare(strict_types=1);

namespace Weir\Tests\Manual;

use FilesystemIterator;
use PHPUnit\Framework\TestCase;
use RecursiveDirectoryIterator;
use RecursiveIteratorIterator;
use Weir\Tests\Support\Manual;

/** Every link between pages, and every page that a message or a comment names, leads somewhere. */
final class LinksTest extends TestCase
{
    private const FOLDERS = [
        '.ci',
        '.github',
        'bench',
        'docs',
        'examples',
        'packaging',
        'php',
        'scripts',
        'src',
        'stubs',
        'tests',
    ];

    public function testLinksInMarkdown(): void
    {
        $links = [];
        foreach (preg_grep('/\.md$/', self::files()) as $page) {
            $prose = preg_replace('/^```.*?^```/ms', '', Manual::read($page));
            preg_match_all('/\]\((?!https?:)([^)]+)\)/', $prose, $found);
            foreach ($found[1] as $link) {
                $links["{$page}: {$link}"] = $link[0] === '#' ? $page . $link : dirname($page) . "/{$link}";
            }
        }

        self::assertNoneIsBroken($links);
    }

    public function testPagesNamedInAnyFile(): void
    {
        $links = [];
        foreach (self::files() as $file) {
            preg_match_all('~\bdocs/[\w/-]+\.(?:md|svg)(?:#[\w-]+)?~', Manual::read($file), $found);
            foreach ($found[0] as $link) {
                $links["{$file}: {$link}"] = $link;
            }
        }

        self::assertNoneIsBroken($links);
    }

    /** @param array<string, string> $links Each one's target from the root, by where it stands. */
    private static function assertNoneIsBroken(array $links): void
    {
        $isBroken = static function (string $link): bool {
            [$path, $anchor] = explode('#', $link, 2) + [1 => null];

            return (
                !file_exists(Manual::ROOT . "/{$path}")
                || $anchor !== null
                && !in_array($anchor, Manual::anchors($path), strict: true)
            );
        };

        self::assertNotEmpty($links);
        self::assertSame([], array_keys(array_filter($links, $isBroken)));
    }

    /** @return list<string> The project's own files, by their paths from the root. */
    private static function files(): array
    {
        $files = Manual::files('*.md', '*.toml', '*.json', 'Makefile');
        foreach (self::FOLDERS as $folder) {
            $tree = new RecursiveDirectoryIterator(Manual::ROOT . "/{$folder}", FilesystemIterator::SKIP_DOTS);
            foreach ($walk = new RecursiveIteratorIterator($tree) as $entry) {
                $path = "{$folder}/{$walk->getSubPathname()}";
                if ($entry->isFile() && !str_contains($path, '/vendor/')) {
                    $files[] = $path;
                }
            }
        }

        return $files;
    }
}
