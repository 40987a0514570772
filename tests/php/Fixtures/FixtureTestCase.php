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
        $expected = static::expected($fixture);
        $answers = Scene::all()[$fixture->scene]->ask(Build::current(), $fixture, $changes);

        self::assertNotEmpty($expected);
        self::assertSame(self::lines($expected), self::lines(array_intersect_key($answers, $expected)));
    }

    protected static function expected(Fixture $fixture): array
    {
        return $fixture->answers();
    }

    private static function lines(array $answers): array
    {
        return array_map(json_encode(...), $answers);
    }
}
