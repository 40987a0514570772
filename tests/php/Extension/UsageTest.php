<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use DateTimeImmutable;
use PHPUnit\Framework\Attributes\DataProvider;
use Weir\CalendarLimiter;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\Period;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;

/** What a customer is told of a plan. */
final class UsageTest extends WeirTestCase
{
    #[DataProvider('stores')]
    public function testAQuotaResetsAtItsPeriodsEndHoweverItStands(string $kind): void
    {
        $end = (int) self::EPOCH + 1000;
        $quota = new CalendarLimiter($this->store($kind), 3, Period::Day, anchor: new DateTimeImmutable("@{$end}"));
        $resetsAt = static fn() => $quota->peek('ada')->resetsAt();

        self::assertSame($end, $resetsAt(), 'unused');
        $quota->allow('ada');
        self::assertSame($end, $resetsAt(), 'used');
        $quota->block('ada', 900_000);
        self::assertSame($end, $resetsAt(), 'locked out');
        $this->now += 1000;
        self::assertSame($end + 86_400, $resetsAt());
    }

    public function testAnyOtherLimitResetsWhenItsUseHasEnded(): void
    {
        $rate = new SlidingWindowLimiter($this->store('memory'), 3, 60);
        $now = (int) self::EPOCH;
        self::assertSame([$now, $now + 60], [$rate->peek('ada')->resetsAt(), $rate->attempt('ada')->resetsAt()]);
    }

    public function testAnAdmittedClientHearsOfSlotsOnlyIfItHasNoOtherLimit(): void
    {
        $slots = new ConcurrencyLimiter($store = $this->store('memory'), 1, 300);
        $beside = static fn(string $key, bool $shadow) => (new CombinedLimit())
            ->add($slots, $key)
            ->add(new SlidingWindowLimiter($store, 10, 60, shadow: $shadow), $key)
            ->attempt();
        $told = static fn($decision) => array_slice(array_values($decision->headers()), 0, 2);

        self::assertSame(['10', '9'], $told($held = $beside('ada', shadow: false)));
        self::assertSame(['1', '0'], $told($beside('ada', shadow: false)), 'the slot denies');
        self::assertSame(['1', '0'], $told($beside('bob', shadow: true)));
        $held->release();
    }
}
