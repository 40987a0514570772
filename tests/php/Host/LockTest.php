<?php

declare(strict_types=1);

namespace Weir\Tests\Host;

use Random\Engine\Mt19937;
use Random\Randomizer;
use Weir\Tests\Support\Scratch;

/** The lock knows its holder in any pid namespace, and after a fork or a reboot. */
final class LockTest extends MachineTestCase
{
    private const CONTAINER = ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'];
    /** Nearly always has the table's lock. */
    private const BUSY = <<<'PHP'
        $busy = new Weir\CombinedLimit();
        foreach (range(1, 32) as $key) $busy->add(new Weir\FixedWindowLimiter(store(), 10 ** 12, 600), $key);
        file_put_contents('/var/tmp/busy', getmypid());
        for ($end = time() + 60; time() < $end;) $busy->attempt();
        PHP;

    public function testContainersWithEqualPidsStayExactWhileOneIsKilledAndRestarted(): void
    {
        [$machine, $random] = [new Machine(), new Randomizer(new Mt19937(1))];
        $work = static fn(string $key) => <<<PHP
            \$both = (new Weir\CombinedLimit())->add(quota(10 ** 9), '{$key}')->add(rate(10 ** 6), 'shared');
            touch('/var/tmp/{$key}');
            for (\$calls = \$degraded = 0; \$calls < 400_000 && !file_exists('/var/tmp/end'); \$calls++) {
                \$degraded += (int) \$both->attempt()->degraded;
            }
            return [getmypid(), \$calls, \$degraded];
            PHP;
        $steady = $machine->start($work('steady'), within: self::CONTAINER);
        foreach (range(1, 8) as $round) {
            $victim = $machine->start(
                $work("victim {$round}"),
                ($round % 2) === 0 ? 'root' : 'www-data',
                within: self::CONTAINER,
            );
            Scratch::waitUntil('a worker', static fn() => file_exists("{$machine->disk}/tmp/victim {$round}"));
            $worker = (int) file_get_contents("/proc/{$victim->id}/task/{$victim->id}/children");
            foreach ([SIGSTOP, SIGCONT, ($round % 2) === 0 ? SIGSTOP : 0, SIGKILL] as $signal) {
                usleep($random->getInt(0, 10_000));
                posix_kill($worker, $signal);
            }
            $victim->wait();
        }
        touch("{$machine->disk}/tmp/end");
        [$id, $calls, $degraded] = Machine::resultOf($steady);
        $look = <<<'PHP'
            $keys = ['steady', ...array_map(fn ($round) => "victim $round", range(1, 8))];
            quota(10 ** 9)->allow('last');
            return [rate(10 ** 6)->peek('shared')->used(), array_map(fn ($key) => quota(10 ** 9)->peek($key)->used(), $keys)];
            PHP;
        [$shared, $each] = $machine->run($look);
        self::assertSame([1, 0, $calls, $shared], [$id, $degraded, $each[0], array_sum($each)]);
        $machine->reboot();
        self::assertSame($each, $machine->run($look)[1]);
    }

    public function testASegmentOnADiskThatWasLockedWhenThePowerWentWorks(): void
    {
        [$machine, $onDisk] = [new Machine(), ['weir.local_directory' => '/var/tmp']];
        $worker = $machine->start('admitted(quota(), 2);' . self::BUSY, settings: $onDisk);
        self::stopInsideTheLock($machine, $file = '/var/tmp/' . basename(self::segment()));
        $worker->stop(SIGKILL);
        $look = 'return [quota()->peek("key")->used(), quota()->peek("key")->degraded];';
        $locked = $machine->read($file);
        self::assertSame([2, false], $machine->run($look, settings: $onDisk));

        // Its last pages had not been written.
        $machine->write($file, substr_replace($locked, str_repeat("\0", 65_536), -65_536));
        $machine->reboot();
        self::assertSame([2, false], $machine->run($look, settings: $onDisk));
    }

    public function testAChildThatLivesOnKeepsNoLockOfItsDeadParents(): void
    {
        $machine = new Machine();
        $parent = $machine->start('admitted(rate(), 2); if (pcntl_fork() === 0) { meet("child"); exit; }' . self::BUSY);
        $after = self::whileAt($machine, 'child', static function () use ($machine, $parent): array {
            self::stopInsideTheLock($machine, self::segment());
            $parent->stop(SIGKILL);

            return $machine->run('return [rate()->peek("key")->degraded, admitted(rate())];');
        });
        self::assertSame([false, 3], $after);
    }

    private static function stopInsideTheLock(Machine $machine, string $segment): void
    {
        $note = "{$machine->disk}/tmp/busy";
        Scratch::waitUntil('a busy worker', static fn() => is_file($note) && file_get_contents($note) !== '');
        $worker = (int) file_get_contents($note);
        Scratch::waitUntil('a stop under the lock', static function () use ($machine, $worker, $segment): bool {
            posix_kill($worker, SIGSTOP);
            Scratch::waitUntil('a stop', static fn() => str_contains(file_get_contents("/proc/{$worker}/stat"), ') T'));

            return $machine->shell("od -An -tu8 -j 256 -N 8 {$segment}") !== '0' || !posix_kill($worker, SIGCONT);
        });
    }
}
