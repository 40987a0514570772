<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

use PHPUnit\Framework\Attributes\DataProvider;

/** What each release's extension stored, in Redis and in a segment. */
final class ExtensionTest extends FixtureTestCase
{
    public static function fixtures(): iterable
    {
        foreach (['limits-*', 'overflow', 'reports', 'outage', 'debts*', 'leases'] as $scenes) {
            yield from Fixture::matching($scenes);
        }
    }

    #[DataProvider('fixtures')]
    public function testItOpensWhole(Fixture $fixture): void
    {
        self::assertAnswersAsItsReleaseDid($fixture);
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
