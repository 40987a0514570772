<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Build;

abstract class FixtureTestCase extends TestCase
{
    /** @param array<string, string> $changes Settings that have changed since the fixture was stored. */
    protected static function assertAnswersAsItsReleaseDid(Fixture $fixture, array $changes = []): void
    {
        $expected = $fixture->answers();
        $answers = Scene::all()[$fixture->scene]->ask(Build::current(), $fixture, $changes);

        self::assertNotEmpty($expected);
        self::assertSame(self::lines($expected), self::lines($answers));
    }

    private static function lines(array $answers): array
    {
        return array_map(json_encode(...), $answers);
    }
}
