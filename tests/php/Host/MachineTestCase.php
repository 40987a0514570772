<?php

declare(strict_types=1);

namespace Weir\Tests\Host;

use Closure;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Scratch;

abstract class MachineTestCase extends TestCase
{
    protected static function uid(string $user = 'www-data'): int
    {
        return posix_getpwnam($user)['uid'];
    }

    protected static function segment(string $user = 'www-data'): string
    {
        return '/dev/shm/weir-' . self::uid($user) . '-default';
    }

    protected static function keptFile(string $folder = '/var/lib/weir'): string
    {
        return "{$folder}/weir-" . self::uid() . '-default+kept';
    }

    /** Does the work while a program waits in `meet`. */
    protected static function whileAt(Machine $machine, string $name, Closure $work): mixed
    {
        Scratch::waitUntil($name, static fn() => file_exists("{$machine->disk}/tmp/{$name}"));
        try {
            return $work();
        } finally {
            touch("{$machine->disk}/tmp/{$name}.go");
        }
    }

    protected static function diagnosis(Machine $machine, mixed ...$how): string
    {
        return implode("\n", $machine->run('return store()->diagnose();', ...$how));
    }
}
