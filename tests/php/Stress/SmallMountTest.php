<?php

declare(strict_types=1);

namespace Weir\Tests\Stress;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** On a real tmpfs, in a mount namespace of the test's own. That needs root or unprivileged user namespaces. */
final class SmallMountTest extends WeirTestCase
{
    private static function runOnMount(int $megabytes, string $code): array
    {
        $folder = Scratch::folder();
        $log = Scratch::folder() . '/error.log';
        touch($log);
        $mount = [
            'unshare',
            '--map-root-user',
            '--mount',
            'sh',
            '-c',
            "mount -t tmpfs -o size={$megabytes}m tmpfs \"\$0\" && exec \"\$@\"",
            $folder,
        ];
        $output = Process::run([
            ...$mount,
            PHP_BINARY,
            "-dweir.local_directory={$folder}",
            "-derror_log={$log}",
            '-r',
            $code,
        ], ['URL' => Redis::shared()->url(), 'PREFIX' => Scratch::name()]);

        return [json_decode($output, associative: true) ?? $output, file_get_contents($log)];
    }

    public function testARedisStoreSaysThatItsHostHasNoRoom(): void
    {
        [[$admitted, $problem], $log] = self::runOnMount(8, <<<'PHP'
            $store = new Weir\Store(getenv('URL'), getenv('PREFIX'), timeoutSeconds: 10);
            $limiter = new Weir\SlidingWindowLimiter($store, 3, 60);
            echo json_encode([count(array_filter(range(1, 9), fn () => $limiter->allow('key'))), $store->describe()['segmentProblem']]);
            PHP);
        self::assertSame(3, $admitted);
        self::assertStringContainsString('weir.local_size', $problem);
        self::assertSame(1, substr_count($log, 'weir.local_size'), $log);
    }

    /** With 28 MB the segment doesn't fit, and takes nothing. With 48 MB each further file leaves a quarter of the rest. */
    #[TestWith([28, 28])]
    #[TestWith([48, 1])]
    public function testWorkersThatFindTooLittleRoomLeaveItToOthers(int $megabytes, int $left): void
    {
        [$leastFree] = self::runOnMount($megabytes, <<<'PHP'
            $end = microtime(true) + 2.5;
            foreach (range(1, 4) as $worker) {
                if (pcntl_fork() === 0) {
                    for (; microtime(true) < $end; usleep(5000)) {
                        (new Weir\SlidingWindowLimiter(new Weir\Store(), 3, 60))->allow('key');
                    }
                    exit;
                }
            }
            for ($least = INF; microtime(true) < $end; usleep(100)) {
                $least = min($least, disk_free_space(ini_get('weir.local_directory')));
            }
            while (pcntl_wait($status) > 0);
            echo $least;
            PHP);
        self::assertSame($left << 20, $leastFree);
    }

    public function testTheDefaultSizeFitsInDockersSixtyFourMegabytes(): void
    {
        [$problems, $log] = self::runOnMount(64, <<<'PHP'
            foreach (['local://', getenv('URL')] as $url) {
                $store = new Weir\Store($url, getenv('PREFIX'), timeoutSeconds: 10);
                $problems[] = [(new Weir\SlidingWindowLimiter($store, 3, 60))->attempt('key')->degraded, $store->describe()['segmentProblem']];
            }
            echo json_encode($problems);
            PHP);
        self::assertSame([[[false, null], [false, null]], ''], [$problems, $log]);
    }
}
