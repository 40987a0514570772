<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Build;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** A deploy is under way: a host of the last release and a host of this build share one Redis. */
final class RaceTest extends TestCase
{
    public function testTogetherTheyAdmitExactlyEachLimit(): void
    {
        [$redis, $gate] = [new Redis(), Scratch::folder()];
        [$old, $new] = [Build::lastRelease(), Build::current()];
        $hosts = [$old, $new, $old, $new];
        $command = [PHP_BINARY, __DIR__ . '/racer.php', $redis->url(), $gate, (string) count($hosts)];
        $racers = array_map(static fn(Build $host) => new Process($command, $host->environment()), $hosts);

        $reports = [];
        foreach ($racers as $number => $racer) {
            self::assertSame(0, $racer->wait(), $racer->output());
            $reports[] = json_decode($racer->output(), associative: true, flags: JSON_THROW_ON_ERROR);
            self::assertStringContainsString(realpath($hosts[$number]->library), $reports[$number]['mapped']);
        }
        self::assertCount(2, array_unique(array_column($reports, 'segment')));
        $admitted = array_column($reports, 'admitted');
        foreach (array_keys($admitted[0]) as $limit) {
            self::assertSame(400, array_sum(array_column($admitted, $limit)), $limit);
        }
    }
}
