<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\CombinedLimit;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** The list of who is denied, on every store. */
final class DeniedTest extends WeirTestCase
{
    #[DataProvider('storesAndKinds')]
    public function testAnEntryFindsItsStateWithoutTheLimiter(string $kind, string $algorithm): void
    {
        $store = $this->store($kind);
        $limiter = self::limiter($algorithm, $store, 3, 3600, name: 'a {name} 100%');
        foreach (['secret', str_repeat('long secret', 50)] as $key) {
            ($held = $limiter->attempt($key, 2))->report('admitted');
            $this->now += 10;
            $limiter->attempt($key, 2)->report('ada');
            $this->now += 5;
            $entry = [
                'label' => 'ada',
                'name' => 'a {name} 100%',
                'deniedAt' => self::EPOCH + $this->now - 5,
                'lockedOut' => false,
                'retryAfter' => $limiter->peek($key, 2)->retryAfter,
            ];
            self::assertGreaterThan(0, $entry['retryAfter']);
            self::assertSame([$entry], $store->denied());

            $limiter->block($key, 86_400);
            self::assertSame([['lockedOut' => true, 'retryAfter' => 86_400.0]], self::waits($store));
            self::assertSame([1, 0], [$store->unblockLabel('ada'), $store->unblockLabel('ada')]);
            self::assertSame([[$entry], 2], [$store->denied(), self::used($limiter, $key)]);

            $name = $algorithm === 'calendar' ? $entry['name'] : null;
            self::assertSame([1, 0], [$store->resetLabel('ada', $name), $store->resetLabel('ada', $name)]);
            self::assertSame([], $store->top());
            self::assertSame([[], 0], [$store->denied(), self::used($limiter, $key)]);
            $held->refund();
        }
    }

    #[DataProvider('stores')]
    public function testItListsTheLatestFirstAndSearchesLabels(string $kind): void
    {
        $store = $this->store($kind);
        $closed = new FixedWindowLimiter($store, 0, 60);
        foreach (['user 4', 'user 42', "a\0b\xff\n", '', 'address 203.0.113.7'] as $label) {
            $this->now++;
            $closed->attempt($label)->report($label);
        }
        self::assertSame(['address 203.0.113.7', '', "a\0b\xff\n", 'user 42', 'user 4'], self::labels($store));
        self::assertSame(['user 42', 'user 4'], self::labels($store, 'r 4'));
        self::assertSame([['user 42'], []], [self::labels($store, 'user', 1), self::labels($store, count: 0)]);
        self::assertSame([null, null], [$store->denied()[0]['name'], $store->denied()[0]['retryAfter']]);
        self::assertSame([], $this->store($kind)->denied(), "another prefix's list is its own");
        self::assertThrows(ValueError::class, '$count', static fn() => $store->denied(count: -1));
    }

    #[DataProvider('stores')]
    public function testACustomerIsFoundByWhatTheyTellOfThemselves(string $kind): void
    {
        $store = $this->store($kind);
        $label = 'address 2001:db8:1:2::/64 as ada@example.com';
        (new FixedWindowLimiter($store, 0, 60))
            ->attempt('key')
            ->report($label);
        self::assertSame(
            [[$label], [$label], []],
            array_map(static fn($search) => self::labels(
                $store,
                $search,
            ), [
                'Ada@Example.com',
                '2001:db8:1:2::6',
                '2001:db8:1:3::6',
            ]),
        );
    }

    #[DataProvider('stores')]
    public function testALabelMustBeExactAndANamePicksOneLimit(string $kind): void
    {
        $store = $this->store($kind);
        [$login, $api] = [new FixedWindowLimiter($store, 1, 60, 'login'), new FixedWindowLimiter($store, 1, 60, 'api')];
        $long = str_repeat('é', 100);
        $clients = [
            [$login, 'a', 'user 4'],
            [$login, 'b', 'user 4'],
            [$api,   'a', 'user 4'],
            [$api,   'c', 'user 42'],
        ];
        foreach ([...$clients, [$api, 'd', $long]] as [$limiter, $key, $label]) {
            $limiter->block($key, 60);
            $limiter->peek($key)->report($label);
        }
        self::assertSame([0, 0], [$store->resetLabel('user'), $store->unblockLabel('user 4', 'log')]);
        self::assertSame(2, $store->unblockLabel('user 4', 'login'));
        self::assertSame(
            [true, true, false, false],
            array_map(static fn($client) => $client[0]->peek($client[1])->allowed, $clients),
        );
        self::assertSame([1, 2], [$store->resetLabel('user 4', 'api'), $store->resetLabel('user 4')]);
        self::assertSame([str_repeat('é', 64)], self::labels($store, $long));
        self::assertSame([1, ['user 42']], [$store->resetLabel($long), self::labels($store)]);
    }

    #[DataProvider('stores')]
    public function testEachPartThatDeniedIsOneEntryWithAllItsStates(string $kind): void
    {
        $store = $this->store($kind);
        $limiters = [];
        foreach (['roomy' => 9, 'first' => 9, 'joined' => 1, 'spent' => 1] as $name => $limit) {
            $limiters[$name] = new SlidingWindowLimiter($store, $limit, 60, $name);
        }
        $all = (new CombinedLimit())
            ->add($limiters['roomy'], 'key')
            ->add($limiters['first'], 'key')
            ->also($limiters['joined'], 'other key')
            ->add($limiters['spent'], 'key')
            ->add(new SlidingWindowLimiter($store, 0, 60, 'trial', shadow: true), 'key');
        $all->attempt()->report('ada');
        self::assertSame([], $store->denied(), 'a shadow denies nobody');
        $all->attempt()->report('ada');
        self::assertSame(['first' => 60.0, 'spent' => 60.0], array_column($store->denied(), 'retryAfter', 'name'));

        self::assertSame(2, $store->resetLabel('ada'));
        self::assertSame([1, 0], [self::used($limiters['roomy']), self::used($limiters['first'])]);
        self::assertTrue($all->attempt()->allowed);
    }

    #[DataProvider('stores')]
    public function testTheLargestEntryKeepsTheStatesThatDenied(string $kind): void
    {
        $store = $this->store($kind);
        $all = new CombinedLimit();
        foreach (range(10, 40) as $number) {
            $limiter = new FixedWindowLimiter($store, $number === 40 ? 1 : 9, 60, str_repeat('%', 126) . $number);
            $number === 10 ? $all->add($limiter, str_repeat('k', 128)) : $all->also($limiter, str_repeat('k', 128));
        }
        $all->attempt();
        $all->attempt()->report($label = str_repeat('l', 128));
        self::assertSame([['lockedOut' => false, 'retryAfter' => 60.0]], self::waits($store));
        self::assertSame([1, true], [$store->resetLabel($label), $all->attempt()->allowed]);
    }

    #[DataProvider('stores')]
    public function testAnEntryLastsUntilItsDenialEndsAndAtLeastTenMinutes(string $kind): void
    {
        $store = $this->store($kind);
        $limiter = new SlidingWindowLimiter($store, 1, 60);
        $limiter->block('banned', 86_400);
        foreach (['banned', 'busy', 'busy'] as $key) {
            $limiter->attempt($key)->report($key);
        }
        $this->now = 599;
        self::assertSame(
            [['lockedOut' => true, 'retryAfter' => 85_801.0], ['lockedOut' => false, 'retryAfter' => 0.0]],
            self::waits($store),
        );
        $this->now = 86_399;
        self::assertSame(['banned'], self::labels($store));
        $this->now = 86_400;
        self::assertSame([], $store->denied());
    }

    #[DataProvider('stores')]
    public function testAnEntryIsWrittenOnceInTenSecondsUnlessALockoutBegins(string $kind): void
    {
        $store = $this->store($kind);
        $limiter = new FixedWindowLimiter($store, 0, 60);
        $writtenAfterDenialAt = function (float $now) use ($store, $limiter): float {
            $this->now = $now;
            $limiter->attempt('key')->report('ada');

            return $store->denied()[0]['deniedAt'] - self::EPOCH;
        };
        self::assertSame([0.0, 0.0, 10.0, 10.0], array_map($writtenAfterDenialAt, [0, 9.5, 10, 11]));
        $limiter->block('key', 3600);
        self::assertSame(12.0, $writtenAfterDenialAt(12));
        $limiter->block('key', 3600);
        self::assertSame(12.0, $writtenAfterDenialAt(13), 'a block that is only renewed begins nothing');
        $store->resetLabel('ada');
        self::assertSame(14.0, $writtenAfterDenialAt(14));
    }

    #[DataProvider('stores')]
    public function testAHostWritesAHundredEntriesASecondAndKeepsSomeForLockouts(string $kind): void
    {
        $store = $this->store($kind);
        $limiter = new FixedWindowLimiter($store, 0, 60);
        $deny = static fn($label) => $limiter->attempt($label)->report($label);
        foreach (range(1, 300) as $number) {
            $deny("plain {$number}");
        }
        foreach (range(1, 300) as $number) {
            $limiter->block("locked {$number}", 60);
            $deny("locked {$number}");
        }
        $login = new FixedWindowLimiter($store, 1, 60, lockoutSeconds: 900);
        foreach (range(1, 30) as $number) {
            $login->allow($number);
            $login->attempt($number)->report("begun {$number}");
        }
        self::assertSame(
            [80, 10, 10],
            array_map(static fn($kind) => count($store->denied($kind, 999)), ['plain', 'locked', 'begun']),
        );
        $this->now = 1;
        $deny('locked 300');
        self::assertSame(['locked 300'], self::labels($store, count: 1));
    }

    #[DataProvider('stores')]
    public function testLockedOutClientsWhoKeepCallingLeaveRoomForANewBan(string $kind): void
    {
        $store = $this->store($kind);
        $limiter = new FixedWindowLimiter($store, 1, 60);
        $deny = static fn($label) => $limiter->attempt($label)->report($label);
        $bots = array_map(static fn($number) => "bot {$number}", range(1, 110));
        array_map(static fn($label) => $limiter->block($label, 900), [...$bots, 'ada']);
        foreach ([0, 1, 20] as $this->now) {
            array_map($deny, $bots);
        }
        $deny('ada');
        self::assertSame(['ada'], self::labels($store, 'ada'));
    }

    public function testRacingWorkersKeepToTheBudgetAndListWholeEntries(): void
    {
        $store = $this->store('local');
        $limiter = new FixedWindowLimiter($store, 0, 60);
        $limiter->attempt('maps the segment');
        Fork::race(4, static fn() => array_map(static fn($n) => $limiter->attempt($n)->report("{$n}"), range(1, 500)));
        self::assertEqualsCanonicalizing(array_map(strval(...), range(1, 80)), self::labels($store, count: 999));
    }

    #[DataProvider('stores')]
    public function testWithListsDenialsOffOnlyTopCounts(string $kind): void
    {
        $store = $this->store($kind, listsDenials: false);
        (new FixedWindowLimiter($store, 0, 60))
            ->attempt('key')
            ->report('ada');
        self::assertSame([[], ['ada']], [$store->denied(), array_column($store->top(), 'label')]);
    }

    public function testALookCreatesNoSegmentAndOneThatCannotBeUsedIsAnError(): void
    {
        $host = new Host('2M');
        $store = $host->store();
        self::assertSame([[], 0, 0], [$store->denied(), $store->unblockLabel('ada'), $store->resetLabel('ada')]);
        self::assertSame([], $store->diagnose());
        self::assertSame([], glob("{$host->directory}/*"));

        file_put_contents($store->describe()['segment'], 'no segment');
        self::assertThrows(StoreException::class, 'cannot use the shared memory', $store->denied(...));
        self::assertStringContainsString('each process counts by itself', $store->diagnose()[0]);
    }

    public function testDiagnoseWarnsOfAFullSegment(): void
    {
        $this->captureLog();
        $host = new Host('64K');
        $store = $host->store('local://' . Scratch::name());
        $limiter = new FixedWindowLimiter($store, 1, self::TEN_YEARS);
        $limiter->allow('key');
        self::assertSame([], $store->diagnose());
        array_map($limiter->allow(...), range(1, 1000));
        self::assertStringContainsString('nearly full', $store->diagnose()[0]);
    }

    private static function labels(Store $store, mixed ...$arguments): array
    {
        return array_column($store->denied(...$arguments), 'label');
    }

    private static function waits(Store $store): array
    {
        return array_map(static fn($entry) => array_slice($entry, 3), $store->denied());
    }
}
