<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\TestCase;
use Weir\Internal;

final class SealTest extends TestCase
{
    public function testItIsAesKeyWrapUnderAKeyOfItsOwn(): void
    {
        $key = hash('sha256', "weir: sealed names\0secret", binary: true);
        $wrapped = openssl_encrypt(str_pad('ada', 48, "\0"), 'id-aes256-wrap', $key, iv: str_repeat("\xa6", 8));

        self::assertSame("{{$wrapped}}", Internal::seal('ada', 'secret'));
    }

    public function testOnlyTheSameSecretOpensIt(): void
    {
        $label = 'address 203.0.113.7 as ' . Internal::seal('hunter2', 'secret') . ' (shadow)';

        self::assertStringNotContainsString('hunter2', $label);
        self::assertSame('address 203.0.113.7 as hunter2 (shadow)', Internal::unseal($label, 'secret'));
        self::assertSame($label, Internal::unseal($label, 'another'));
    }

    public function testANameIsCutOnACharacterAndItsLengthIsHidden(): void
    {
        foreach ([
            '' => '',
            'a' . str_repeat('é', 5000) => 'a' . str_repeat('é', 23),
            "\xff{" => "\xff{",
        ] as $name => $kept) {
            self::assertSame(78, strlen($sealed = Internal::seal($name, 'secret')));
            self::assertSame($kept, Internal::unseal($sealed, 'secret'));
        }
    }

    public function testTextThatOnlyLooksSealedStaysAsItIs(): void
    {
        foreach (['A', '=', ' ', "\xff", '{'] as $filling) {
            $label = '{' . str_repeat($filling, 76) . '}';
            self::assertSame($label, Internal::unseal($label, 'secret'));
        }
    }
}
