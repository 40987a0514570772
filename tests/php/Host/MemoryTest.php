<?php

declare(strict_types=1);

namespace Weir\Tests\Host;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Where a segment is, how much memory it takes, and how its size changes. */
final class MemoryTest extends MachineTestCase
{
    #[TestWith([''])]
    #[TestWith(['4G'])]
    public function testAFirstCallTakesLittleWhateverTheSize(string $size): void
    {
        $machine = new Machine();
        $deny = 'for ($i = 0; $i < 9; $i++) rate()->attempt("key")->report("a client"); return store()->diagnose();';
        self::assertSame(5, $machine->run('return admitted(rate());', settings: ['weir.local_size' => $size]));
        self::assertLessThan(4, $machine->megabytesTaken());
        self::assertSame([], preg_grep('/memory/', $machine->run($deny, settings: ['weir.local_size' => $size])));
    }

    public function testAFirstCallOnRedisTakesUnderTwentyMegabytes(): void
    {
        [$machine, $url] = [new Machine(), Redis::shared()->url()];
        self::assertSame(5, $machine->run("return admitted(rate(5, '{$url}'), key: '" . Scratch::name() . "');"));
        self::assertLessThan(20, $machine->megabytesTaken());
        self::assertSame('', $machine->log());
    }

    public function testMemoryGrowsWithTheKeys(): void
    {
        $machine = new Machine();
        self::assertSame(0, $machine->run('return scan(new Weir\FixedWindowLimiter(store(), 1, 600), 80_000);'));
        self::assertEqualsWithDelta(12, $machine->megabytesTaken(), 1);
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testAFullFileSystemEndsNoWorkerAndNoLimit(bool $isFilledByAnother): void
    {
        $machine = new Machine('size=6m');
        $machine->run('return admitted(rate());');
        $isFilledByAnother && $machine->shell('cat /dev/zero >/dev/shm/other 2>/dev/null || true');
        $url = 'redis://127.0.0.1:' . Scratch::port();
        [$degraded, $known, $new, $inAnOutage] = $machine->run(<<<PHP
            \$degraded = scan(rate(), 20_000);
            rate()->attempt('key')->report('a client');
            return [\$degraded, admitted(rate()), admitted(rate(), key: 'new'), admitted(rate(5, '{$url}'))];
            PHP);
        self::assertGreaterThan(0, $degraded);
        self::assertSame([0, 5], [$known, $inAnOutage]);
        self::assertContains($new, [4, 5]);
        self::assertStringContainsString('--shm-size', $machine->log());
        self::assertStringContainsString('--shm-size', self::diagnosis($machine));
    }

    public function testAnOlderSegmentThatFillsItsFileSystemIsStillConverted(): void
    {
        $machine = new Machine('size=8m');
        foreach (['', '+annex', '+lists'] as $suffix) {
            $fixture = dirname(__DIR__, 2) . "/fixtures/0.3/overflow/default{$suffix}.gz";
            $machine->write(self::segment() . $suffix, gzdecode(file_get_contents($fixture)));
        }
        $machine->shell('chown www-data /dev/shm/*; cat /dev/zero >/dev/shm/other 2>/dev/null || true');
        self::assertFalse($machine->run('return rate()->peek("key")->degraded;'));
        self::assertSame(self::segment(), $machine->shell('ls /dev/shm/weir-*'));
    }

    public function testAFileSystemWithNoRoomToStartIsNamed(): void
    {
        $machine = new Machine('size=1m');
        self::assertSame([5, 0.0], [$machine->run('return admitted(rate());'), $machine->megabytesTaken()]);
        self::assertStringContainsString('1024 KB are free', self::diagnosis($machine));
        self::assertStringContainsString('1024 KB are free', $machine->log());
    }

    #[TestWith([false, 'return admitted(rate(100), 200);'])]
    #[TestWith([true, 'return admitted(quota(100), 200);'])]
    public function testALimitOnTheLengthOfFilesEndsNoWorker(bool $hasSegment, string $code): void
    {
        $machine = new Machine();
        $hasSegment && $machine->run('return admitted(rate());');
        self::assertSame(100, $machine->run("posix_setrlimit(POSIX_RLIMIT_FSIZE, 4096, 4096); {$code}"));
        self::assertStringContainsString('ulimit -f', $machine->log());
    }

    #[TestWith(['ro', 'true'])]
    #[TestWith(['rw', 'mount -t tmpfs tmpfs /dev && mknod -m 666 /dev/null c 1 3'])]
    public function testWithoutSharedMemoryTheTemporaryFolderHoldsOneLimit(string $mount, string $change): void
    {
        [$machine, $url] = [new Machine($mount), 'local://' . Scratch::name()];
        $machine->shell($change);
        $work = "return [admitted(rate(5, '{$url}'), 3), store('{$url}')->describe()['segment']];";
        [[$first, $file], [$second], [$third]] = [
            $machine->run($work),
            $machine->run($work, within: ['env', 'TMPDIR=/var/tmp']),
            $machine->run($work, 'root'),
        ];
        array_map(unlink(...), glob("{$file}*"));
        self::assertSame([3, 2, 0, '/tmp', ''], [$first, $second, $third, dirname($file), $machine->log()]);
    }

    public function testARaisedSizeAppliesWithTheCountsWhileAnIdleWorkerMapsTheSegment(): void
    {
        [$machine, $small, $large] = [new Machine(), ['weir.local_size' => '64K'], ['weir.local_size' => '8M']];
        $idle = $machine->start(<<<'PHP'
            $limiter = rate();
            $before = [admitted($limiter, 3), scan($limiter, 1000) > 0, admitted($limiter, 3, 'spilled')];
            meet('idle');
            return [...$before, admitted($limiter), admitted($limiter, key: 'late'), $limiter->peek('late')->degraded];
            PHP, settings: $small);
        $after = self::whileAt($machine, 'idle', static fn() => $machine->run(<<<'PHP'
            return [admitted(rate(), 1), admitted(rate(), key: 'spilled'), scan(rate(), 9000), admitted(rate(), 4, 'late')];
            PHP, settings: $large));
        self::assertSame([[3, true, 3, 1, 1, false], [1, 2, 0, 4]], [Machine::resultOf($idle), $after]);
    }

    public function testAChangedSizeAppliesAtARestartAndKeepsEveryCount(): void
    {
        $machine = new Machine();
        $run = static fn(string $size, string $code) => $machine->run($code, settings: ['weir.local_size' => $size]);
        $run('256K', <<<'PHP'
            admitted(quota(), 2);
            admitted(rate(500), 123);
            rate()->block('blocked', 600);
            rate()->attempt('blocked')->report('a client');
            return [scan(rate(), 1200), admitted(rate(), 2, 'spilled')];
            PHP);
        $look = <<<'PHP'
            $used = [quota()->peek('key')->used(), rate(500)->peek('key')->used(), rate()->peek('spilled')->used()];
            $lists = [store()->denied()[0]['label'], store()->top()[0]['label'], store()->stats()['denied']];
            return [[...$used, rate()->peek('blocked')->allowed, ...$lists], store()->stats()['bytesTotal']];
            PHP;
        [$counts, $rooms] = array_map(null, ...array_map(static fn($size) => $run($size, $look), ['8M', '1M', '64K']));
        self::assertSame(array_fill(0, 3, [2, 123, 2, false, 'a client', 'a client', 1]), $counts);
        self::assertEqualsWithDelta([8, 1, 0.25], array_map(static fn($room) => $room / (1 << 20), $rooms), 0.3);
        $machine->reboot();
        self::assertSame(1, $machine->run('return admitted(quota());'));
    }

    public function testAScriptWithASmallerSettingShrinksNothingUnderARunningWorker(): void
    {
        $machine = new Machine();
        $worker = $machine->start('admitted(rate(), 2); meet("up"); return [scan(rate(), 5000), admitted(rate())];');
        self::whileAt($machine, 'up', static fn() => $machine->run('admitted(rate(), 2);', settings: [
            'weir.local_size' => '64K',
        ]));
        self::assertSame([0, 1], Machine::resultOf($worker));
    }

    public function testItIsLoggedIfWhatIsOwedToRedisIsRemoved(): void
    {
        [$machine, $url] = [new Machine(), 'redis://127.0.0.1:' . Scratch::port()];
        $call = "rate(5, '{$url}')->allow('key');";
        $machine->run("{$call} unlink(store()->describe()['segment']); wait_for_the_next_second(); {$call} {$call}");
        self::assertSame(1, substr_count($machine->log(), 'counts that Redis had yet to get'));
    }

    public function testWhatIsOwedToRedisOutlastsAChangeOfSize(): void
    {
        [$machine, $redis] = [new Machine(), new Redis()];
        $limiter = "rate(5, '{$redis->url()}')";
        $redis->kill();
        self::assertSame(3, $machine->run("return admitted({$limiter}, 3);"));
        $redis->start();
        $pay = "while ({$limiter}->peek('key')->degraded) usleep(50_000); return admitted({$limiter}, 1);";
        self::assertSame(1, $machine->run($pay, settings: ['weir.local_size' => '2M']));
        self::assertSame(1, (new Machine())->run("return admitted({$limiter});"));
    }
}
