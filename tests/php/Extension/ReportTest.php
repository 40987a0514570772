<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\FixedWindowLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

final class ReportTest extends WeirTestCase
{
    #[DataProvider('stores')]
    public function testTopListsWhatWasReportedAndNothingElse(string $kind): void
    {
        $store = $this->store($kind);
        [$api, $unnamed] = [new FixedWindowLimiter($store, 1, 60, 'api'), new FixedWindowLimiter($store, 0, 60)];
        $trial = new FixedWindowLimiter($store, 0, 60, 'trial', shadow: true);
        $api->attempt('secret')->report('admitted');
        self::assertSame([0, []], [self::admitted($api, 5, 'secret'), $store->top()]);

        foreach ([[$api, 'bob', 2], [$api, 'ada', 4], [$unnamed, 'ada', 1], [$trial, 'ada', 3]] as [
            $limiter,
            $label,
            $times,
        ]) {
            array_map(static fn() => $limiter->attempt('secret')->report($label), range(1, $times));
        }
        $top = [
            ['name' => 'api', 'label' => 'ada', 'denied' => 4],
            ['name' => 'trial', 'label' => 'ada', 'denied' => 3],
            ['name' => 'api', 'label' => 'bob', 'denied' => 2],
            ['name' => null, 'label' => 'ada', 'denied' => 1],
        ];
        self::assertSame([$top, array_slice($top, 0, 2), $top], [
            $store->top(),
            $store->top(2),
            $store->top(PHP_INT_MAX),
        ]);
        self::assertSame([], $this->store($kind)->top(), "another prefix's reports are its own");
        self::assertThrows(ValueError::class, '$count', static fn() => $store->top(-1));
    }

    #[DataProvider('stores')]
    public function testACombinedDecisionIsReportedUnderThePartThatDenied(string $kind): void
    {
        $store = $this->store($kind);
        $roomy = new FixedWindowLimiter($store, 9, 60, 'roomy');
        $outranked = new FixedWindowLimiter($store, 0, 60, 'outranked', shadow: true);
        self::combine($roomy, $outranked, new FixedWindowLimiter($store, 0, 60, 'spent'))
            ->attempt()
            ->report('ada');
        self::combine($roomy, new FixedWindowLimiter($store, 0, 60, 'trial', shadow: true))
            ->attempt()
            ->report('ada');
        self::assertEqualsCanonicalizing(['spent', 'trial'], array_column($store->top(), 'name'));
    }

    public function testLabelsAreAnyBytesCutAt128(): void
    {
        $store = $this->store('memory');
        $limiter = new FixedWindowLimiter($store, 0, 60, str_repeat('n', 128));
        $long = str_repeat('x', 128);
        foreach (['', '42', "a\0b\xff\n", $long, "{$long}y", str_repeat('x', 1 << 20)] as $label) {
            $limiter->attempt('key')->report($label);
        }
        $top = $store->top();
        self::assertSame(['name' => str_repeat('n', 128), 'label' => $long, 'denied' => 3], array_shift($top));
        self::assertEqualsCanonicalizing(['', '42', "a\0b\xff\n"], array_column($top, 'label'));
    }

    #[DataProvider('stores')]
    public function testReportsAreForgottenAfterAFewMinutes(string $kind): void
    {
        $store = $this->store($kind);
        (new FixedWindowLimiter($store, 0, 60))
            ->attempt('key')
            ->report('ada');
        $this->now = 60;
        self::assertCount(1, $store->top());
        $this->now = 1200;
        self::assertSame([], $store->top());
    }

    public function testAllWorkersOfAHostReportTogetherAndOtherHostsApart(): void
    {
        $hosts = Host::several(2);
        [$here, $there] = array_map(static fn(Host $host) => $host->store(
            Redis::shared()->url(),
            timeoutSeconds: 10,
        ), $hosts);
        $limiter = new FixedWindowLimiter($here, 0, 60, 'api');
        Fork::race(4, static fn() => array_map(static fn() => $limiter->attempt('key')->report('ada'), range(1, 500)));
        self::assertSame([[['name' => 'api', 'label' => 'ada', 'denied' => 2000]], []], [$here->top(), $there->top()]);
        self::assertSame(['api' => ['admitted' => 0, 'denied' => 2000, 'wouldDeny' => 0]], $here->stats()['limits']);
    }

    #[DataProvider('stores')]
    public function testStatsCountEachNamedLimit(string $kind): void
    {
        $store = $this->store($kind);
        self::assertSame([], $store->stats()['limits']);
        $all = self::combine(
            new SlidingWindowLimiter($store, 3, 60, 'api'),
            new SlidingWindowLimiter($store, 1, 60, 'trial', shadow: true),
            new SlidingWindowLimiter($store, 9, 60, '404'),
            new SlidingWindowLimiter($store, 9, 60),
        );
        array_map(static fn() => $all->attempt(), range(1, 5));
        $all->peek();
        (new TokenBucketLimiter($store, 1, 1, 'api'))->allow('key');

        $limits = $store->stats()['limits'];
        self::assertEqualsCanonicalizing(['api', 'trial', 404], array_keys($limits));
        self::assertSame(['admitted' => 4, 'denied' => 2, 'wouldDeny' => 0], $limits['api']);
        self::assertSame(
            ['admitted' => 3, 'denied' => 0, 'wouldDeny' => 0],
            $limits['404'],
            'it had room, so it denied nobody',
        );
        self::assertSame([0, 4], [$limits['trial']['denied'], $limits['trial']['wouldDeny']]);
    }

    public function testEndlessNamesTakeFixedMemoryAndLimitAllTheSame(): void
    {
        $store = $this->store('memory');
        $admitted = array_map(
            static fn($name) => self::admitted(new FixedWindowLimiter($store, 1, 60, "tenant {$name}"), 2),
            range(1, 20_000),
        );
        self::assertSame([20_000, 20_000], [array_sum($admitted), $store->stats()['denied']]);
        self::assertBetween(100, 19_999, count($store->stats()['limits']));
    }
}
