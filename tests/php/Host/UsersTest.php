<?php

declare(strict_types=1);

namespace Weir\Tests\Host;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/** Root counts with the web server's user. Other users share nothing. */
final class UsersTest extends MachineTestCase
{
    public function testACallByRootBeforeTheWorkersStartLeavesThemOneLimit(): void
    {
        $machine = new Machine();
        $machine->run('rate()->allow("another"); quota()->allow("another");', 'root');
        $workers = array_map(static fn() => $machine->start('return admitted(rate());'), range(1, 6));
        self::assertSame(5, array_sum(array_map(Machine::resultOf(...), $workers)));
        self::assertSame('www-data', $machine->shell('stat -c %U /dev/shm/* /var/lib/weir/* | sort -u'));
        self::assertSame('', $machine->log());
    }

    public function testRootsCronSharesACapAndSeesWhoIsDenied(): void
    {
        $machine = new Machine();
        self::assertSame(3, $machine->run('return admitted(rate(), 3);'));
        self::assertSame(2, $machine->run('return admitted(rate());', 'root'));
        $machine->run('rate()->attempt("key")->report("the vendor");');
        self::assertStringContainsString('the vendor', $machine->weir('denied'));
        $asRoot = 'rate()->allow("key"); touch("/var/tmp/own"); return [store()->describe()["userId"], fileowner("/var/tmp/own")];';
        self::assertSame([self::uid(), 0], $machine->run($asRoot, 'root'), "the program's own files stay root's");
    }

    #[TestWith(['nobody'])]
    #[TestWith([' 65534 '])]
    public function testTheSettingNamesAnotherUser(string $setting): void
    {
        $machine = new Machine();
        self::assertSame(3, $machine->run('return admitted(rate(), 3);', 'root', [
            'weir.local_user' => "'{$setting}'",
        ]));
        self::assertSame(2, $machine->run('return admitted(rate());', 'nobody'));
    }

    public static function rootsApart(): iterable
    {
        yield 'no such user' => [['weir.local_user' => 'nobody-at-all'], [], 'names no user'];
        yield 'no capability' => [[], ['setpriv', '--bounding-set=-setuid,-setgid'], 'cannot make files as uid'];
        yield 'by choice' => [['weir.local_user' => 'root'], [], 'Another Unix user'];
    }

    #[DataProvider('rootsApart')]
    public function testRootKeepsASegmentOfItsOwnWhereItMust(array $settings, array $within, string $finding): void
    {
        $machine = new Machine();
        $machine->run('admitted(rate());');
        $work = static fn() => $machine->run('return admitted(rate(), 3);', 'root', $settings, $within);
        self::assertSame([3, 2, ''], [$work(), $work(), $machine->log()]);
        self::assertStringContainsString($finding, self::diagnosis($machine, 'root', $settings, $within));
    }

    public function testRootStaysWithAnEarlierReleasesCountsUntilTheyEnd(): void
    {
        $machine = new Machine();
        $table = gzdecode(file_get_contents(dirname(__DIR__, 2) . '/fixtures/0.1/limits-local/default.gz'));
        $plant = static function (int $end) use ($machine, $table): void {
            // One record is left in it: the first block, in the first bucket.
            $words = strlen($table) / 8;
            $buckets = 2592 + (($words / 256) * 9) + ($words / 1024);
            $bytes = str_pad(substr($table, 0, 128), $buckets * 8, "\0") . str_pad(pack('Q', 1), $words / 4, "\0");
            $bytes .= pack('Q*', 7, 7, 0, $end * 1_000_000, 1, 1);
            $machine->write(self::segment('root'), str_pad($bytes, strlen($table), "\0"));
        };
        $whose = static fn() => $machine->run('rate()->allow("key"); return store()->describe()["userId"];', 'root');

        $plant(time() - 1);
        self::assertSame([self::uid(), ''], [$whose(), $machine->shell('ls /dev/shm | grep weir-0 || true')]);
        $plant(time() + 7200);
        self::assertSame([0, 0], [$whose(), $whose()]);
        $machine->reboot();
        self::assertSame(0, $whose());
        self::assertStringContainsString('joins that user', self::diagnosis($machine, 'root'));
    }

    public function testASecondUserIsNamedOnlyIfItCountsUnderThePrefix(): void
    {
        $machine = new Machine();
        $machine->run('admitted(new Weir\FixedWindowLimiter(new Weir\Store(prefix: "other:"), 1, 60));', 'nobody');
        self::assertSame(5, $machine->run('return admitted(rate());'));
        self::assertStringNotContainsString('Another Unix user', self::diagnosis($machine));
        self::assertSame(5, $machine->run('return admitted(rate());', 'nobody'));
        self::assertStringContainsString('Another Unix user (uid 65534)', self::diagnosis($machine));
    }

    #[TestWith(['', false])]
    #[TestWith(['', true])]
    #[TestWith(['+new', false])]
    public function testAnotherUsersFileIsNamedAndHoldsUpNoCall(string $suffix, bool $isLeased): void
    {
        [$machine, $file] = [new Machine(), self::segment() . $suffix];
        $machine->run("touch('{$file}'); chmod('{$file}', 0666);", 'nobody');
        $lease = $isLeased ? self::lease($machine, $file) : null;
        foreach (['www-data', 'root'] as $user) {
            self::assertSame(5, $machine->run('pcntl_alarm(20); return admitted(rate());', $user));
            self::assertStringContainsString('another user (uid 65534) owns it', self::diagnosis($machine, $user));
        }
        self::assertStringContainsString('another user (uid 65534) owns it', $machine->log());
        $lease?->stop();
    }

    public function testALeaseOnTheSegmentHoldsUpNoCallOfRoots(): void
    {
        $machine = new Machine();
        $machine->run('admitted(rate());');
        $lease = self::lease($machine, self::segment());
        self::assertTrue($machine->run('pcntl_alarm(20); return rate()->attempt("key")->degraded;', 'root'));
        self::assertStringContainsString('lease', $machine->log());
        $lease->stop();
    }

    private static function lease(Machine $machine, string $file): Process
    {
        $holder = new Process([
            ...$machine->enter(),
            'perl',
            '-e',
            '$SIG{IO} = "IGNORE"; $| = 1; open(F, "<", $ARGV[0]) && fcntl(F, 1024, 1) or die $!; print "held"; sleep 60',
            $file,
        ]);
        Scratch::waitUntil('a lease', static fn() => $holder->output() !== '');
        self::assertSame('held', $holder->output());

        return $holder;
    }

    public static function filesInTheWay(): iterable
    {
        foreach ([self::segment(), self::segment() . '+new', self::keptFile(), self::keptFile() . '+new'] as $file) {
            yield basename($file) => [$file];
        }
    }

    #[DataProvider('filesInTheWay')]
    public function testNothingInTheWayMakesRootWriteElsewhere(string $file): void
    {
        $machine = new Machine();
        $machine->shell('mkdir -m 700 /var/lib/roots; touch /var/lib/roots/file /dev/shm/roots /var/lib/weir/roots');
        $others = 'find /var/lib /dev/shm /var/tmp -type f -user root -printf "%s %U %m\n" | sort -u';
        $before = $machine->shell($others);
        $traps = [
            'ln -s /var/lib/roots/file',
            'ln -s /var/lib/roots/new',
            'ln ' . dirname($file) . '/roots',
            'mkfifo',
            'mkdir',
        ];
        foreach ($traps as $trap) {
            $machine->shell("rm -rf /dev/shm/weir-* /var/lib/weir/weir-*; {$trap} {$file}");
            str_ends_with($trap, '/roots') || $machine->shell("chown -h www-data {$file}");
            self::assertSame(3, $machine->run('pcntl_alarm(20); return admitted(quota());', 'root'), $trap);
            self::assertSame(
                [$before, 'file'],
                [$machine->shell($others), $machine->shell('ls /var/lib/roots')],
                $trap,
            );
        }
    }

    public function testASegmentOfRandomBytesNeverHoldsRootUpOrMakesItWriteElsewhere(): void
    {
        $machine = new Machine();
        $size = ['weir.local_size' => '256K'];
        $machine->run('scan(rate(), 300); scan(quota(), 300); admitted(rate(99), 99);', settings: $size);
        [$file, $random] = [self::segment(), new Randomizer(new Mt19937(1))];
        $sound = $machine->read($file);
        $work = <<<'PHP'
            pcntl_alarm(20);
            $steps = [fn () => scan(rate(), 400), fn () => scan(quota(), 400), fn () => admitted(rate(99)), store()->diagnose(...), store()->denied(...)];
            foreach ($steps as $step) try { $step(); } catch (Throwable) {}
            echo 'ended';
            PHP;
        // All of it; all but the header's first words; all but the header; and small numbers, which lead in circles.
        foreach ([[0, null], [120, null], [1024, null], [256, 600], [1024, 600], [1024, 40]] as [$spared, $largest]) {
            $length = strlen($sound) - $spared;
            $word = static fn() => pack('VV', $random->getInt(0, $largest), $random->getInt(0, $largest));
            $bytes = $largest === null
                ? $random->getBytes($length)
                : substr(
                    str_repeat(implode('', array_map($word, range(0, 4000))), 1 + intdiv($length, 32_000)),
                    0,
                    $length,
                );
            foreach (['256K', '512K'] as $setting) {
                $machine->write($file, substr($sound, 0, $spared) . $bytes);
                $process = $machine->start($work, 'root', ['weir.local_size' => $setting]);
                $process->wait();
                self::assertStringContainsString('ended', $process->output(), "{$spared} {$largest} {$setting}");
            }
        }
        self::assertSame('', $machine->shell('find /var/lib /var/tmp /dev/shm -type f ! -user www-data'));
    }
}
