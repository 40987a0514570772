<?php

declare(strict_types=1);

namespace Weir\Tests\Host;

use PHPUnit\Framework\Attributes\TestWith;

/** Long counts outlast their segment, wherever the host lets them. */
final class RebootTest extends MachineTestCase
{
    private const PRIVATE_TMP = [
        'unshare',
        '--mount',
        'sh',
        '-c',
        'mkdir -p -m 1777 /var/lib/systemd-private-a && mount --bind /var/lib/systemd-private-a /var/tmp && exec "$@"',
        'sh',
    ];

    #[TestWith([true, '/var/lib/weir'])]
    #[TestWith([false, '/var/tmp'])]
    public function testAMonthsQuotaThatIsSpentStaysSpent(bool $isInstalled, string $folder): void
    {
        $machine = new Machine(isInstalled: $isInstalled);
        $spend = 'return admitted(new Weir\CalendarLimiter(new Weir\Store(clock: fn () => 1.8e9), 3, Weir\Period::Month));';
        self::assertSame(3, $machine->run($spend));
        $machine->reboot();
        $workers = array_map(static fn($user) => $machine->start($spend, $user), ['root', 'www-data', 'www-data']);
        self::assertSame([0, 0, 0], array_map(Machine::resultOf(...), $workers));
        self::assertSame(self::keptFile($folder), $machine->shell('find /var/lib /var/tmp -type f -perm 600'));
        self::assertSame('', $machine->log());
    }

    public function testTheCommandsKnowEachPrefixAfterARebootAndNoOther(): void
    {
        $machine = new Machine();
        $machine->run('foreach (["a:", "b:"] as $prefix) {
            (new Weir\SlidingWindowLimiter(new Weir\Store(prefix: $prefix), 1, 7200))->allow("key");
        }');
        $machine->reboot();

        self::assertStringContainsString('weir_admitted_total 0', $machine->weir('metrics', '--prefix=a:'));
        $machine->run('admitted(rate());');
        self::assertStringContainsString('Nobody is listed', $machine->weir('denied', '--prefix=b:'));
        self::assertStringNotContainsString('limited nothing', $machine->weir('status', '--prefix=b:'));
        self::assertStringContainsString('limited nothing', $machine->weir('status', '--prefix=c:'));
    }

    public function testAShortLimitTouchesNoDisk(): void
    {
        $machine = new Machine();
        $machine->run('admitted(new Weir\SlidingWindowLimiter(store(), 3, 3599, lockoutSeconds: 3599));');
        self::assertSame('', $machine->shell('find /var/lib /var/tmp -type f'));
    }

    public function testRemovingTheUsersFilesLosesNoQuotaUnderARunningWorker(): void
    {
        $machine = new Machine();
        $worker = $machine->start(<<<'PHP'
            admitted($quota = quota(9), 3);
            meet('logout');
            wait_for_the_next_second();
            return admitted($quota, 3);
            PHP);
        $meanwhile = self::whileAt($machine, 'logout', static function () use ($machine): int {
            $machine->shell('rm /dev/shm/*');

            return $machine->run('return admitted(quota(9), 4);');
        });
        self::assertSame([4, 2], [$meanwhile, Machine::resultOf($worker)]);
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota(9));'));
    }

    public function testAKeptFileThatIsRemovedIsWrittenAgainWhole(): void
    {
        $machine = new Machine();
        $machine->run('admitted(quota());');
        $machine->shell('rm /var/lib/weir/*');
        $machine->run('quota()->allow("another");');
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota());'));
    }

    public function testAProcessThatSeesAnotherFolderSaysSoAndLeavesItsChangesToTheOthers(): void
    {
        $machine = new Machine(isInstalled: false);
        $machine->run('admitted(quota(), 1);');
        self::assertSame(2, $machine->run('return admitted(quota());', within: self::PRIVATE_TMP));
        self::assertStringContainsString('PrivateTmp', $machine->log());
        self::assertStringContainsString('PrivateTmp', self::diagnosis($machine, within: self::PRIVATE_TMP));
        self::assertSame(self::keptFile('/var/tmp'), $machine->shell('find /var/lib /var/tmp -type f'));

        $machine->run('quota()->allow("another");');
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota());'));
    }

    public function testASecondContainerOnTheVolumeIsNamedAndTakesNoCountAway(): void
    {
        $machine = new Machine();
        $container = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', 'sh'];
        $machine->run('admitted(quota(), 2);');
        self::assertSame(2, $machine->run('return quota()->peek("key")->used();', within: $container));
        self::assertSame(1, $machine->run('return admitted(quota());'));
        self::assertStringContainsString('another container', $machine->log());
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota());'));
    }

    /** Kubernetes does this to a volume whenever it mounts it for a pod that has an fsGroup. */
    public function testAVolumeThatIsOpenedToItsGroupKeepsItsCounts(): void
    {
        $machine = new Machine();
        foreach ([2, 1, 0] as $left) {
            self::assertSame($left, $machine->run('return admitted(quota(), 2);'));
            $machine->shell('chgrp -R 2000 /var/lib/weir; chmod -R g+rw /var/lib/weir; chmod g+s /var/lib/weir');
            $machine->reboot();
        }
        self::assertSame('', $machine->log());
    }

    public function testADiskThatComesUpReadOnlyGivesItsCountsAndNoOlderOnesLater(): void
    {
        $machine = new Machine();
        $machine->run('admitted(quota(), 2); admitted(quota(), key: "forgiven");');
        $machine->reboot();
        $machine->shell('mount --bind -o ro /var/lib/weir /var/lib/weir');
        self::assertSame(1, $machine->run('quota()->reset("forgiven"); return admitted(quota());'));
        $machine->reboot();
        self::assertSame([0, 3], $machine->run('return [admitted(quota()), admitted(quota(), key: "forgiven")];'));
    }

    /** As under systemd's ProtectSystem=strict. */
    public function testAServiceThatCanOnlyReadTheFileMakesNoSecond(): void
    {
        $machine = new Machine();
        $strict = [
            'unshare',
            '--mount',
            'sh',
            '-c',
            'mount --bind -o ro /var/lib/weir /var/lib/weir && exec "$@"',
            'sh',
        ];
        $machine->run('admitted(quota(), 1);');
        self::assertSame(2, $machine->run('return admitted(quota());', within: $strict));
        self::assertStringContainsString('Read-only', $machine->log());
        self::assertStringContainsString('Read-only', self::diagnosis($machine, within: $strict));
        self::assertSame(self::keptFile(), $machine->shell('find /var/lib /var/tmp -type f'));
    }

    public function testCountsThatTheSegmentWasMadeWithoutAreNotReplacedInSilence(): void
    {
        [$machine, $web] = [new Machine(), ['weir.data_directory' => '/var/tmp']];
        $machine->run('admitted(quota());', settings: $web);
        $machine->reboot();
        $machine->run('admitted(rate());', settings: ['weir.data_directory' => '/var/lib/weir']);
        $machine->run('admitted(quota());', settings: $web);
        self::assertStringContainsString('one weir.data_directory', $machine->log());
    }

    public function testAServicesOwnFolderIsNamedAndTheAdviceMendsIt(): void
    {
        $machine = new Machine(isInstalled: false);
        $machine->run('admitted(quota());', within: self::PRIVATE_TMP);
        self::assertStringContainsString('Make /var/lib/weir', self::diagnosis($machine, within: self::PRIVATE_TMP));
        $machine->shell('mkdir -m 1733 /var/lib/weir; rm -r /var/lib/systemd-private-a');
        $machine->run('quota()->allow("another");', within: self::PRIVATE_TMP);
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota());'));
    }

    public function testAVolumeThatOnlyRootCanWriteIsNamedAndTheAdviceMendsIt(): void
    {
        $machine = new Machine();
        $machine->shell('chmod 755 /var/lib/weir; mount -t tmpfs tmpfs /var/tmp');
        $machine->run('admitted(quota(), 2);');
        $kept = self::keptFile('/var/tmp');
        self::assertStringContainsString(
            "cannot write in /var/lib/weir. Give that mode 1733, and move {$kept} there",
            self::diagnosis($machine),
        );
        $machine->shell("chmod 1733 /var/lib/weir; mv {$kept} /var/lib/weir");
        self::assertSame(['', 1], [self::diagnosis($machine), $machine->run('return admitted(quota());')]);
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota());'));
    }

    public function testCountsMoveToTheInstallersFolderOnceThatIsThere(): void
    {
        $machine = new Machine(isInstalled: false);
        $machine->run('admitted(quota());');
        $machine->shell('mkdir -m 1733 /var/lib/weir');
        $machine->reboot();
        self::assertSame(0, $machine->run('return admitted(quota());'));
        self::assertSame(self::keptFile(), $machine->shell('find /var/lib /var/tmp -type f'));
    }

    #[TestWith(['mount -t tmpfs -o mode=1733 tmpfs /var/lib/weir', 'is in memory'])]
    #[TestWith(['chmod 755 /var/lib/weir /var/tmp', 'no file can be made in /var/lib/weir or /var/tmp'])]
    public function testAFolderThatWillNotOutlastARebootIsNamed(string $change, string $finding): void
    {
        $machine = new Machine();
        $machine->shell($change);
        self::assertSame(3, $machine->run('return admitted(quota());'));
        self::assertStringContainsString($finding, self::diagnosis($machine));
    }

    public function testAFullDiskChangesNoDecisionAndLosesNothingOnceItHasRoom(): void
    {
        $machine = new Machine();
        $machine->shell('mount -t tmpfs -o size=1m,mode=1733 tmpfs /var/lib/weir');
        $machine->run('quota()->allow("key");');
        $machine->shell('cat /dev/zero >/var/lib/weir/other 2>/dev/null || true');
        self::assertSame([0, 2], $machine->run('return [scan(quota(), 2000), admitted(quota())];'));
        self::assertSame(1, substr_count($machine->log(), 'No space left'));

        $machine->shell('rm /var/lib/weir/other');
        self::assertFalse($machine->run('return quota()->allow("key");'), 'even a denial saves what is left');
        $machine->shell('rm /dev/shm/*');
        self::assertSame([0, 1], $machine->run('return [admitted(quota()), quota()->peek("scan 2000")->used()];'));
    }

    #[TestWith(['$limiter->reset("key");'])]
    #[TestWith(['usleep(1_100_000); store()->diagnose();'])]
    public function testALiftedLockOutStaysLiftedWhateverComesBeforeThatIsSaved(string $meanwhile): void
    {
        $machine = new Machine();
        $limiter = '$limiter = new Weir\SlidingWindowLimiter(store(), 1, 0.05);';
        $machine->run($limiter . '$limiter->block("key", 7200);');
        $machine->shell('chmod 400 /var/lib/weir/*');
        $machine->run($limiter . '$limiter->unblock("key");' . $meanwhile);
        $machine->shell('chmod 600 /var/lib/weir/*');
        $machine->run('admitted(quota());');
        $machine->reboot();
        self::assertTrue($machine->run($limiter . 'return $limiter->allow("key");'));
    }

    public function testWorkersThatRaceThroughRewritesLoseNothing(): void
    {
        $machine = new Machine();
        $limiters = '$all = [quota(10 ** 6), new Weir\SlidingWindowLimiter(store(), 10 ** 6, 7200)];';
        $work = $limiters . 'foreach (range(0, 17_999) as $i) foreach ($all as $one) $one->allow($i % 3000);';
        array_map(Machine::resultOf(...), array_map(static fn() => $machine->start($work), range(1, 4)));
        self::assertLessThan(9 << 20, (int) $machine->shell('cat /var/lib/weir/* | wc -c'), 'all changes take 12 MB');
        $machine->reboot();
        $look = 'return array_map(fn ($one) => array_count_values(array_map(fn ($key) => $one->peek($key)->used(), range(0, 2999))), $all);';
        self::assertSame([[24 => 3000], [24 => 3000]], $machine->run($limiters . $look));
    }
}
