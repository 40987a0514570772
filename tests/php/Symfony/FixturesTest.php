<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Fixtures\Fixture;
use Weir\Tests\Fixtures\FixtureTestCase;

/** What each release's bundle stored. */
final class FixturesTest extends FixtureTestCase
{
    public static function fixtures(): iterable
    {
        return Fixture::matching('symfony-*');
    }

    #[DataProvider('fixtures')]
    public function testItOpensWhole(Fixture $fixture): void
    {
        // The changelog's step for an application that had no prefix.
        $changes = $fixture->scene === 'symfony-no-prefix' ? ['PREFIX' => 'weir:%kernel.environment%:'] : [];

        self::assertAnswersAsItsReleaseDid($fixture, $changes);
    }
}
