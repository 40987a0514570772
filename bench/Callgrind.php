<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;
use Weir\Tests\Support\Scratch;

/** Counts a program's instructions, which don't depend on what else the machine is doing. */
final class Callgrind
{
    private readonly string $file;

    public function __construct()
    {
        $this->file = Scratch::folder() . '/counts';
    }

    /** @return list<string> What goes before the program's own command. */
    public function command(string ...$options): array
    {
        return ['valgrind', '--quiet', '--tool=callgrind', "--callgrind-out-file={$this->file}", ...$options];
    }

    /** Of the whole run, or of the part that ended with this dump. */
    public function total(?int $dump = null): int
    {
        return preg_match('/^totals: (\d+)/m', file_get_contents(rtrim("{$this->file}.{$dump}", '.')), $total) === 1
            ? (int) $total[1]
            : throw new RuntimeException('Callgrind wrote no total.');
    }
}
