<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Support\Build;

/** What each release's extension stored, in Redis and in a segment. */
final class ExtensionTest extends FixtureTestCase
{
    public static function fixtures(): iterable
    {
        foreach (['limits-*', 'overflow', 'reports', 'outage', 'debts*', 'leases'] as $scenes) {
            yield from array_diff_key([...Fixture::matching($scenes)], ['0.2 debts-in-doubt' => true]);
        }
    }

    #[DataProvider('fixtures')]
    public function testItOpensWhole(Fixture $fixture): void
    {
        self::assertAnswersAsItsReleaseDid($fixture);
    }

    /** Like any call that timed out, the one payment of 30 whose reply 0.2 never got counts twice. */
    public function testAPaymentThatWasInDoubtIsMadeAgain(): void
    {
        $fixture = new Fixture('0.2', 'debts-in-doubt');
        $twice = ['on the host: fixed, known' => [120, false], 'on another host: fixed, known' => [120, false]];

        self::assertSame(
            array_replace($fixture->answers(), $twice),
            Scene::all()[$fixture->scene]->ask(Build::current(), $fixture),
        );
    }

    public function testEachReleaseHasAllOfItsScenes(): void
    {
        $missing = [];
        foreach (Fixture::matching('limits-local') as [$first]) {
            foreach (Scene::all() as $name => $scene) {
                $isDue = version_compare($first->release, $scene->since, '>=');
                $missing[] = $isDue && !(new Fixture($first->release, $name))->exists()
                    ? "{$first->release} {$name}"
                    : '';
            }
        }
        self::assertSame([''], array_unique($missing));
    }
}
