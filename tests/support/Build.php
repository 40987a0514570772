<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use RuntimeException;

/** An extension, and the checkout that its PHP packages come from. */
final class Build
{
    private ?string $settingsFolder = null;

    public function __construct(
        public readonly string $library,
        public readonly string $source,
    ) {}

    public static function current(): self
    {
        return new self(getenv('WEIR_LIBRARY'), dirname(__DIR__, 2));
    }

    /** The Makefile builds it, and says where. */
    public static function lastRelease(): self
    {
        return self::hasLastRelease()
            ? new self(getenv('WEIR_RELEASE_LIBRARY'), getenv('WEIR_RELEASE_SOURCE'))
            : throw new RuntimeException('The last release is not built: run `make test-release`.');
    }

    public static function hasLastRelease(): bool
    {
        return is_file((string) getenv('WEIR_RELEASE_LIBRARY'));
    }

    /** What makes a PHP process load this extension, with segments that no other Build object has. */
    public function environment(): array
    {
        return ['PHP_INI_SCAN_DIR' => $this->settingsFolder ??= $this->writeSettings()];
    }

    private function writeSettings(): string
    {
        [$folder, $segments] = [Scratch::folder(), Scratch::folder()];
        foreach (preg_grep('/weir\.ini$/', glob(getenv('PHP_INI_SCAN_DIR') . '/*.ini'), PREG_GREP_INVERT) as $other) {
            symlink($other, "{$folder}/" . basename($other));
        }
        file_put_contents("{$folder}/weir.ini", implode("\n", [
            "extension=\"{$this->library}\"",
            "weir.local_directory=\"{$segments}\"",
            "weir.data_directory=\"{$segments}\"",
        ]));

        return $folder;
    }
}
