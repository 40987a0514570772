<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use RuntimeException;

/** One host in the middle of a deploy, whose workers share its segments. A side is a release's number, or "new". */
final class Deploy
{
    public const RELEASES = ['0.1', '0.2'];
    public const LAST = '0.2';
    private const COMMITS = ['0.1' => '24e2371', '0.2' => '177b2b0'];

    public readonly string $directory;
    /** @var array<string, string> By side. */
    private array $settingsFolders = [];

    public function __construct()
    {
        // As long as "/dev/shm", which it replaces in 0.1.
        $this->directory = $directory = trim(Process::run(['mktemp', '-d', '/tmp/XXX']));
        Scratch::atExit(static fn() => exec('rm -rf ' . escapeshellarg($directory)));
    }

    public static function has(string $release): bool
    {
        return is_file(self::builtLibrary($release));
    }

    /** The checkout that a side's PHP packages come from. */
    public static function source(string $side): string
    {
        $root = dirname(__DIR__, 2);

        return $side === 'new' ? $root : (string) realpath("{$root}/build/release-" . self::COMMITS[$side]);
    }

    /** What makes a PHP process load that side's extension. */
    public function environment(string $side): array
    {
        return ['PHP_INI_SCAN_DIR' => $this->settingsFolders[$side] ??= $this->writeSettings($this->library($side))];
    }

    private static function builtLibrary(string $release): string
    {
        return self::source($release) . '/' . getenv('WEIR_RELEASE_LIBRARY');
    }

    private function library(string $side): string
    {
        return match (true) {
            $side === 'new' => getenv('WEIR_LIBRARY'),
            !self::has($side) => throw new RuntimeException("Release {$side} is not built: run `make test-release`."),
            $side === '0.1' => $this->movedToDirectory(self::builtLibrary($side)),
            default => self::builtLibrary($side),
        };
    }

    /** 0.1 has no weir.local_directory, so a copy of it gets another path. */
    private function movedToDirectory(string $library): string
    {
        $bytes = str_replace('/dev/shm', $this->directory, file_get_contents($library), $count);
        if ($count !== 1) {
            throw new RuntimeException("The release names /dev/shm {$count} times, not once.");
        }
        file_put_contents($copy = "{$this->directory}/release.so", $bytes);

        return $copy;
    }

    private function writeSettings(string $library): string
    {
        $folder = Scratch::folder();
        foreach (preg_grep('/weir\.ini$/', glob(getenv('PHP_INI_SCAN_DIR') . '/*.ini'), PREG_GREP_INVERT) as $other) {
            symlink($other, "{$folder}/" . basename($other));
        }
        file_put_contents(
            "{$folder}/weir.ini",
            "extension=\"{$library}\"\nweir.local_directory=\"{$this->directory}\"\n",
        );

        return $folder;
    }
}
