<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

use PHPUnit\Framework\Attributes\DataProvider;

/** What each release's Laravel package stored, under each of its settings. The application keeps its .env. */
final class LaravelTest extends FixtureTestCase
{
    public static function fixtures(): iterable
    {
        return Fixture::matching('laravel-*');
    }

    public static function fixturesUnderTheKeysPrefix(): iterable
    {
        yield from Fixture::matching('laravel-throttle');
        yield from Fixture::matching('laravel-shared-cache');
    }

    #[DataProvider('fixtures')]
    public function testItOpensWhole(Fixture $fixture): void
    {
        self::assertAnswersAsItsReleaseDid($fixture);
    }

    #[DataProvider('fixturesUnderTheKeysPrefix')]
    public function testItOpensAfterTheKeyIsRotated(Fixture $fixture): void
    {
        self::assertAnswersAsItsReleaseDid($fixture, [
            'APP_KEY' => 'base64:' . base64_encode(str_repeat('n', 32)),
            'APP_PREVIOUS_KEYS' => Scene::LARAVEL_KEY,
        ]);
    }

    /** Shared counts had Laravel's own keys. Laravel 10 and 13 make those in different ways for limits with equal keys. */
    protected static function expected(Fixture $fixture): array
    {
        $answers = $fixture->answers();
        if (str_starts_with($fixture->scene, 'laravel-shared') && !Scene::all()[$fixture->scene]->hasItsLaravel()) {
            unset($answers['throttle:throttle-equal-keys'], $answers['throttle:throttle-equal-keys-and-windows']);
        }

        return $answers;
    }
}
