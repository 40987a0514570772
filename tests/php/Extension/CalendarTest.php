<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use DateTime;
use DateTimeImmutable;
use DateTimeZone;
use Error;
use PHPUnit\Framework\Attributes\DataProvider;
use TypeError;
use ValueError;
use Weir\CalendarLimiter;
use Weir\Period;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

final class CalendarTest extends WeirTestCase
{
    private function moveTo(string $time): void
    {
        $this->now = strtotime($time) - self::EPOCH;
    }

    /** Each has the limiter's arguments, a moment, and the ends of the periods from then on. */
    private static function calendars(): iterable
    {
        $at = static fn(string $time) => new DateTimeImmutable($time);

        yield 'hours' => [[Period::Hour], '2027-01-15 08:59:59Z', ['2027-01-15 09:00Z', '2027-01-15 10:00Z']];
        yield 'days' => [[Period::Day], '2028-02-28 00:00Z', ['2028-02-29 00:00Z', '2028-03-01 00:00Z']];
        yield 'weeks from Monday' => [[Period::Week], '2026-12-27 23:00Z', ['2026-12-28 00:00Z', '2027-01-04 00:00Z']];
        yield 'months' => [
            [Period::Month],
            '2027-01-25 12:00Z',
            ['2027-02-01 00:00Z', '2027-03-01 00:00Z', '2027-04-01 00:00Z'],
        ];
        yield 'years' => [
            [Period::Year, 'Asia/Tokyo'],
            '2027-12-31 14:00Z',
            ['2027-12-31 15:00Z', '2028-12-31 15:00Z'],
        ];
        yield 'the start of time' => [[Period::Week, 'America/New_York'], '1970-01-01 00:00Z', ['1970-01-05 05:00Z']];
        yield 'long after the listed changes' => [
            [Period::Day, 'Europe/Berlin'],
            '2100-07-01 12:00Z',
            ['2100-07-01 22:00Z'],
        ];
        yield 'hours in a zone that is 45 minutes off' => [
            [Period::Hour, 'Asia/Kathmandu'],
            '2027-01-15 08:00Z',
            ['2027-01-15 08:15Z', '2027-01-15 09:15Z'],
        ];
        yield 'a day of 23 hours' => [
            [Period::Day, 'Europe/Berlin'],
            '2027-03-27 12:00Z',
            ['2027-03-27 23:00Z', '2027-03-28 22:00Z', '2027-03-29 22:00Z'],
        ];
        yield 'a day of 25 hours' => [
            [Period::Day, 'America/New_York'],
            '2026-10-31 12:00Z',
            ['2026-11-01 04:00Z', '2026-11-02 05:00Z'],
        ];
        yield 'an hour that is skipped' => [
            [Period::Hour, 'Europe/Berlin'],
            '2027-03-28 00:30Z',
            ['2027-03-28 01:00Z', '2027-03-28 02:00Z'],
        ];
        yield 'a midnight that is skipped' => [
            [Period::Day, 'America/Sao_Paulo'],
            '2017-10-14 12:00Z',
            ['2017-10-15 03:00Z', '2017-10-16 02:00Z'],
        ];
        yield 'a midnight that comes twice' => [
            [Period::Day, 'America/Havana'],
            '2023-11-04 12:00Z',
            ['2023-11-05 04:00Z', '2023-11-06 05:00Z'],
        ];
        yield 'a day that is skipped' => [
            [Period::Day, 'Pacific/Apia'],
            '2011-12-29 20:00Z',
            ['2011-12-30 10:00Z', '2011-12-31 10:00Z'],
        ];
        yield 'from the 31st' => [
            [Period::Month, 'UTC', $at('2027-01-31 09:30Z')],
            '2027-01-31 09:30Z',
            ['2027-02-28 09:30Z', '2027-03-31 09:30Z', '2027-04-30 09:30Z', '2027-05-31 09:30Z'],
        ];
        yield 'from 29 February' => [
            [Period::Year, 'UTC', $at('2024-02-29 00:00Z')],
            '2026-06-01 00:00Z',
            ['2027-02-28 00:00Z', '2028-02-29 00:00Z'],
        ];
        yield 'before the anchor' => [
            [Period::Month, 'UTC', $at('2031-08-30 00:00Z')],
            '2027-01-15 00:00Z',
            ['2027-01-30 00:00Z', '2027-02-28 00:00Z', '2027-03-30 00:00Z'],
        ];
        yield 'an anchor before 1970' => [
            [Period::Week, 'UTC', $at('1969-07-20 20:17Z')],
            '2027-01-15 00:00Z',
            ['2027-01-17 20:17Z'],
        ];
        yield 'hours from an anchor' => [
            [Period::Hour, 'UTC', $at('2020-05-05 05:20:07Z')],
            '2027-01-15 08:00Z',
            ['2027-01-15 08:20:07Z', '2027-01-15 09:20:07Z'],
        ];
        // In Berlin, this anchor is half past midnight on 1 February.
        yield "an anchor is read on the limiter's wall clock" => [
            [Period::Month, 'Europe/Berlin', $at('2027-01-31 18:30 America/New_York')],
            '2027-02-10 00:00Z',
            ['2027-02-28 23:30Z', '2027-03-31 22:30Z'],
        ];
        yield 'an anchor at a time that one day lacks' => [
            [Period::Day, 'Europe/Berlin', $at('2027-01-01 02:30+01:00')],
            '2027-03-28 02:00Z',
            ['2027-03-29 00:30Z', '2027-03-30 00:30Z'],
        ];
    }

    #[DataProvider('stores')]
    public function testPeriodsFollowTheWallClock(string $kind): void
    {
        $store = $this->store($kind);
        foreach (self::calendars() as $case => [$arguments, $start, $ends]) {
            $limiter = new CalendarLimiter($store, 5, ...$arguments);
            $this->moveTo($start);
            foreach ($ends as $end) {
                $left = (float) (strtotime($end) - self::EPOCH - $this->now);
                $decision = $limiter->attempt($case, 5);
                self::assertSame([true, $left], [$decision->allowed, $decision->resetAfter], "{$case}, until {$end}");
                $this->now += $left - 0.5;
                self::assertSame(0.5, $limiter->attempt($case)->retryAfter, "{$case}, just before {$end}");
                $this->now += 0.5;
            }
        }
    }

    public function testPeriodsLeaveNoGapAndNeverOverlapWhenClocksChange(): void
    {
        $store = $this->store('memory');
        foreach ([
            ['Europe/Berlin',       '2027-10-30 20:00Z'],
            ['Europe/Berlin',       '2027-03-27 20:00Z'],
            ['Australia/Lord_Howe', '2024-04-06 10:00Z'],
            ['Australia/Lord_Howe', '2024-10-05 10:00Z'],
            ['America/St_Johns',    '2010-11-06 22:00Z'],
        ] as [$zone, $start]) {
            foreach (self::product(['hour', 'day'], ['', '2020-01-01 02:15', '2020-01-01 23:30']) as $case => [
                $period,
                $anchor,
            ]) {
                $anchor = $anchor === '' ? null : new DateTimeImmutable("{$anchor} {$zone}");
                $limiter = new CalendarLimiter($store, 1, Period::from($period), $zone, $anchor);
                $this->moveTo($start);
                // A key that is new at any moment must be told the end that an older key is waiting for.
                for ($step = 0, $end = null; $step < 48; $step++, $this->now += 900) {
                    $told = $this->now + $limiter->attempt("{$zone} {$start} {$case} {$step}")->resetAfter;
                    $end = $end === null || $this->now >= $end ? $told : $end;
                    self::assertSame($end, $told, "{$zone}, {$case}, {$step} quarters after {$start}");
                    self::assertBetween(1, $period === 'hour' ? 7200 : 90_000, $told - $this->now);
                }
            }
        }
    }

    public function testEveryZoneThatPhpAcceptsEndsItsDayWhenPhpDoes(): void
    {
        $store = $this->store('memory');
        $typed = [
            '+05:30',
            '-0800',
            '+2',
            '-00:30',
            'GMT+2',
            'Z',
            'utc',
            'europe/berlin',
            'ASIA/TOKYO',
            'Etc/GMT+5',
            ' Europe/Paris ',
        ];
        $checked = 0;
        foreach ([
            ...array_diff(DateTimeZone::listIdentifiers(DateTimeZone::ALL_WITH_BC), ['localtime']),
            ...array_keys(DateTimeZone::listAbbreviations()),
            ...$typed,
        ] as $name) {
            // A few name both an abbreviation and a zone. As a default time zone, PHP too takes them for the zone.
            $alias =
                [
                    'cet' => 'Europe/Paris',
                    'met' => 'Europe/Paris',
                    'eet' => 'Europe/Athens',
                    'wet' => 'Europe/Lisbon',
                ][strtolower($name)] ?? $name;
            // Debian lists a few files that are not zones.
            $zone = Scratch::quietly(static fn() => timezone_open(trim($alias)));
            foreach ($zone === false ? [] : ['2022-01-12 12:00Z', '2022-07-12 12:00Z'] as $time) {
                $this->moveTo($time);
                $midnight = (new DateTimeImmutable($time))
                    ->setTimezone($zone)
                    ->modify('tomorrow');
                self::assertSame(
                    (float) ($midnight->getTimestamp() - strtotime($time)),
                    (new CalendarLimiter($store, 1, Period::Day, $name))->attempt(++$checked)->resetAfter,
                    "{$name} at {$time}",
                );
            }
        }
        self::assertGreaterThan(1000, $checked);
        // Debian's link to the machine's own zone, on which two hosts need not agree.
        self::assertThrows(
            ValueError::class,
            '"localtime" given',
            static fn() => new CalendarLimiter($store, 1, Period::Day, 'localtime'),
        );
    }

    public function testItNeedsNeitherTheSystemsZonesNorPhpsDefault(): void
    {
        $code = <<<'PHP'
            $store = new Weir\Store('memory://', clock: fn () => 1_800_000_000);
            foreach ([[], ['Asia/Tokyo']] as $key => $zone) {
                echo (new Weir\CalendarLimiter($store, 1, Weir\Period::Day, ...$zone))->attempt($key)->resetAfter / 3600, ' ';
            }
            PHP;
        $environment = ['TZDIR' => Scratch::folder(), 'TZ' => 'America/Lima'];
        self::assertSame('16 7 ', Process::run([PHP_BINARY, '-ddate.timezone=Asia/Dubai', '-r', $code], $environment));
    }

    #[DataProvider('stores')]
    public function testAChangedZoneAnchorOrPlanKeepsTheUseUntilThePeriodEnds(string $kind): void
    {
        $store = $this->store($kind);
        $plan = static fn(int $limit, mixed ...$more) => new CalendarLimiter(
            $store,
            $limit,
            Period::Month,
            ...$more,
            name: 'plan',
        );
        $plan(10)->allow('key', 8);
        $moved = $plan(20, 'Asia/Tokyo', new DateTimeImmutable('2027-01-20 00:00Z'));

        $this->moveTo('2027-01-31 23:00Z');
        $decision = $moved->attempt('key');
        self::assertSame([9, 3600.0], [$decision->used(), $decision->resetAfter]);
        $this->moveTo('2027-02-01 00:00Z');
        $decision = $moved->attempt('key');
        self::assertSame([1, 19 * 86_400.0], [$decision->used(), $decision->resetAfter]);
        self::assertSame(0, self::used(new CalendarLimiter($store, 20, Period::Year, name: 'plan')));
    }

    #[DataProvider('stores')]
    public function testAClockThatStepsBackOverAnEdgeCreatesNoQuota(string $kind): void
    {
        $limiter = new CalendarLimiter($this->store($kind), 3, Period::Hour);
        $admitted = [];
        foreach ([1, -1, 1] as $this->now) {
            $admitted[] = self::admitted($limiter, 5);
        }
        self::assertSame([3, 0, 0], $admitted);
    }

    #[DataProvider('stores')]
    public function testItRunsOnTheRealClockWithTheAnchorAsItWasGiven(string $kind): void
    {
        $anchor = new DateTime('-100 days');
        $end = (clone $anchor)->modify('+1 year')->getTimestamp();
        $limiter = new CalendarLimiter(self::liveStore($kind), 1, Period::Year, anchor: $anchor);
        $anchor->modify('+50 days');
        // From 29 February, PHP's year ends a day later than a calendar's.
        self::assertEqualsWithDelta($end - time(), $limiter->attempt('key')->resetAfter, 86_460);
        self::assertFalse($limiter->allow('key'));
    }

    public function testRedisKeepsTheStateUntilThePeriodEnds(): void
    {
        $store = self::liveStore('redis');
        $decision = (new CalendarLimiter($store, 5, Period::Month, anchor: new DateTime('-1 day')))->attempt('key');
        [$key] = Redis::shared()->call('KEYS', $store->describe()['prefix'] . '*');
        self::assertBetween($decision->resetAfter - 30, $decision->resetAfter + 60, Redis::shared()->call('TTL', $key));
    }

    public function testBadInputIsNamed(): void
    {
        $store = $this->store('memory');
        foreach (['Mars/Olympus', '', "UTC\0", '../../etc/passwd', '+99:99:99:99', str_repeat('x', 1 << 20)] as $zone) {
            $error = self::assertThrows(
                ValueError::class,
                '$timezone',
                static fn() => new CalendarLimiter($store, 1, Period::Day, $zone),
            );
            self::assertLessThan(400, strlen($error->getMessage()));
        }
        self::assertThrows(ValueError::class, '$limit', static fn() => new CalendarLimiter($store, -1, Period::Day));
        self::assertThrows(TypeError::class, 'Weir\Period', static fn() => new CalendarLimiter($store, 1, 'day'));
        self::assertThrows(
            TypeError::class,
            'DateTimeInterface',
            static fn() => new CalendarLimiter($store, 1, Period::Day, anchor: '2027-01-01'),
        );
        $hollow = new class extends DateTimeImmutable {
            public function __construct() {}
        };
        $this->expectException(Error::class);
        new CalendarLimiter($store, 1, Period::Day, anchor: $hollow);
    }
}
