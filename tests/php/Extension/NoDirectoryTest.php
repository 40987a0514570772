<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** A host with nowhere to put a segment, as Lambda has no /dev/shm. */
final class NoDirectoryTest extends WeirTestCase
{
    private const WORKER = <<<'PHP'
        $store = new Weir\Store(getenv('URL'), getenv('PREFIX'), timeoutSeconds: 10);
        $limiter = new Weir\SlidingWindowLimiter($store, 3, 600);
        $admitted = count(array_filter(range(1, 9), fn () => $limiter->allow('key')));
        echo json_encode([$admitted, $limiter->attempt('key')->degraded, $store->describe()['segmentProblem']]);
        PHP;

    private string $directory;
    private string $errorLog;

    protected function setUp(): void
    {
        $folder = Scratch::folder();
        [$this->directory, $this->errorLog] = ["{$folder}/missing", "{$folder}/error.log"];
    }

    /** For two workers in turn: what each admitted of a limit of three, whether degraded, and its problem. */
    private function twoWorkers(string $url): array
    {
        $settings = ["-dweir.local_directory={$this->directory}", "-derror_log={$this->errorLog}"];
        $environment = ['URL' => $url, 'PREFIX' => Scratch::name()];
        $work = static fn() => json_decode(Process::run([PHP_BINARY, ...$settings, '-r', self::WORKER], $environment));

        return array_map(null, $work(), $work());
    }

    private function assertEachWorkerNamedTheDirectory(array $problems): void
    {
        self::assertStringContainsString($this->directory, $problems[0]);
        self::assertSame(2, substr_count(file_get_contents($this->errorLog), $problems[1]));
    }

    public function testALimitInRedisStaysExact(): void
    {
        [$admitted, $degraded, $problems] = $this->twoWorkers(Redis::shared()->url());
        self::assertSame([[3, 0], [false, false]], [$admitted, $degraded]);
        $this->assertEachWorkerNamedTheDirectory($problems);
    }

    public function testALocalLimitHoldsInEachProcess(): void
    {
        [$admitted, $degraded, $problems] = $this->twoWorkers('local://');
        self::assertSame([[3, 3], [true, true]], [$admitted, $degraded]);
        $this->assertEachWorkerNamedTheDirectory($problems);
    }

    public function testAFileInPlaceOfTheDirectoryIsNamed(): void
    {
        touch($this->directory);
        $this->assertEachWorkerNamedTheDirectory($this->twoWorkers('local://')[2]);
    }

    public function testALimitWhoseRedisIsAwayHoldsInEachProcess(): void
    {
        [$admitted, $degraded] = $this->twoWorkers('redis://127.0.0.1:' . Scratch::port());
        self::assertSame([[3, 3], [true, true]], [$admitted, $degraded]);
    }

    public function testAnyWritableDirectoryMakesItTheHosts(): void
    {
        mkdir($this->directory);
        self::assertSame([[3, 0], [false, false], [null, null]], $this->twoWorkers('local://'));
        self::assertFileDoesNotExist($this->errorLog);
    }
}
