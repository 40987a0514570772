<?php

declare(strict_types=1);

namespace Weir\Tests\Threads;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** Each thread has its own connections, mappings and held slots, which must end with it. */
final class ChurnTest extends WeirTestCase
{
    /** 200 threads to warm up, and then 2,000. */
    private const DRIVER = '
        $measure = static function (int $rounds) use ($argv): array {
            for ($round = 0; $round < $rounds; $round++) {
                run_on_new_threads($argv[1]);
            }
            return [
                "files" => count(scandir("/proc/self/fd")),
                "mappings" => substr_count(file_get_contents("/proc/self/maps"), "/weir-"),
                "bytes" => 4096 * sscanf(file_get_contents("/proc/self/statm"), "%d %d")[1],
            ];
        };
        echo json_encode([$measure(50), $measure(500)]);';

    private static string $extension;

    public static function setUpBeforeClass(): void
    {
        self::$extension = Scratch::folder() . '/threads.so';
        $includes = explode(' ', trim(Process::run([PHP_BINDIR . '/php-config', '--includes'])));
        Process::run([
            'cc',
            '-shared',
            '-fPIC',
            '-D_GNU_SOURCE',
            ...$includes,
            '-o',
            self::$extension,
            __DIR__ . '/threads.c',
        ]);
    }

    #[DataProvider('stores')]
    public function testNothingGrowsAsThreadsComeAndGo(string $kind): void
    {
        $url = $kind === 'redis' ? Redis::shared()->url() : "{$kind}://";
        $request =
            "\$store = new Weir\\Store('{$url}', prefix: '"
            . Scratch::name()
            . "', timeoutSeconds: 10);"
            . '
            $slot = (new Weir\ConcurrencyLimiter($store, 4, holdSeconds: 600))->attempt("key");
            $slot->allowed && !$slot->degraded or print("A slot outlived its thread.");
            (new Weir\FixedWindowLimiter($store, 1000, 1e8, name: "named", aligned: false))->allow("key") and print(".");';
        $output = Process::run([
            PHP_BINARY,
            '-dextension=' . self::$extension,
            '-dweir.local_size=1M',
            '-dweir.local_directory=' . Scratch::folder(),
            '-r',
            self::DRIVER,
            $request,
        ]);

        self::assertSame($kind === 'memory' ? 2200 : 1000, substr_count($output, '.'), $output);
        [$before, $after] = json_decode(str_replace('.', '', $output), associative: true, flags: JSON_THROW_ON_ERROR);
        self::assertSame([$before['files'], $before['mappings']], [$after['files'], $after['mappings']]);
        self::assertLessThan(1 << 20, $after['bytes'] - $before['bytes']);
    }
}
