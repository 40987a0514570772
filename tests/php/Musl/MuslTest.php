<?php

declare(strict_types=1);

namespace Weir\Tests\Musl;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/** What differs on musl. scripts/test-platform runs this, with its cross compiler in the environment. */
final class MuslTest extends TestCase
{
    public function testPhpizeSetsTheFlagsByItself(): void
    {
        $work = Scratch::folder();
        $source = dirname(__DIR__, 3) . '/dist/php_weir-v' . phpversion('weir') . '-src.tgz';
        Process::run(['tar', '--strip-components=1', '-xzf', $source], folder: $work);
        // Spares compiling the standard library and the dependencies again.
        symlink(PHP_PREFIX . '/target', "{$work}/target");
        Process::run([PHP_BINDIR . '/phpize'], folder: $work);
        Process::run(['./configure', '--with-php-config=' . PHP_BINDIR . '/php-config'], folder: $work);
        Process::run(['make'], folder: $work);

        self::assertFalse(getenv('RUSTFLAGS'));
        self::assertSame('[true,false]', Process::run([
            PHP_BINARY,
            '-n',
            "-dextension={$work}/modules/weir.so",
            '-r',
            '$limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 1, 60);
            echo json_encode([$limiter->allow("key"), $limiter->allow("key")]);',
        ]));
    }

    /** There musl, unlike glibc, refuses to make a robust mutex. */
    public function testUnderEmulationAKilledWorkerLosesTheLock(): void
    {
        $phpunit = dirname(__DIR__, 2) . '/phpunit.php';
        $output = Process::run(['qemu-x86_64', PHP_BINARY, $phpunit, '--testsuite=extension', '--filter=Kill|Stopped']);
        self::assertMatchesRegularExpression('/^OK \(/m', $output);
    }
}
