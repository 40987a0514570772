<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use RuntimeException;

/** One host in the middle of a deploy: workers of the last release, and of this build, share its segments. */
final class Deploy
{
    public const SIDES = ['old', 'new'];

    public readonly string $directory;
    /** @var array<string, string> */
    private array $settings = [];

    public function __construct()
    {
        // The release has no weir.local_directory. In a copy of it, a path of the same length replaces its own.
        $this->directory = $directory = trim(Process::run(['mktemp', '-d', '/tmp/XXX']));
        Scratch::atExit(static fn() => exec('rm -rf ' . escapeshellarg($directory)));
        $library = str_replace('/dev/shm', $directory, file_get_contents(self::named('WEIR_RELEASE_LIBRARY')), $count);
        if ($count !== 1) {
            throw new RuntimeException("The release names /dev/shm {$count} times, not once.");
        }
        file_put_contents("{$directory}/release.so", $library);

        $others = preg_grep('/weir\.ini$/', glob(getenv('PHP_INI_SCAN_DIR') . '/*.ini'), PREG_GREP_INVERT);
        foreach (['old' => "{$directory}/release.so", 'new' => getenv('WEIR_LIBRARY')] as $side => $file) {
            $folder = $this->settings[$side] = Scratch::folder();
            array_map(static fn($other) => symlink($other, "{$folder}/" . basename($other)), $others);
            file_put_contents("{$folder}/weir.ini", "extension=\"{$file}\"\nweir.local_directory=\"{$directory}\"\n");
        }
    }

    /** The checkout that a side's PHP packages come from. */
    public static function source(string $side): string
    {
        return $side === 'old' ? self::named('WEIR_RELEASE_SOURCE') : dirname(__DIR__, 2);
    }

    /** What makes a PHP process load that side's extension. */
    public function environment(string $side): array
    {
        return ['PHP_INI_SCAN_DIR' => $this->settings[$side]];
    }

    private static function named(string $variable): string
    {
        $path = getenv($variable) === false ? false : realpath(getenv($variable));

        return $path === false ? throw new RuntimeException("{$variable} is not set: run `make test-release`.") : $path;
    }
}
