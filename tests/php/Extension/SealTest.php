<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\TestCase;
use Weir\Internal;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

final class SealTest extends TestCase
{
    public function testItIsAesKeyWrapUnderAKeyOfItsOwn(): void
    {
        $key = hash('sha256', "weir: sealed names\0secret");
        file_put_contents($name = Scratch::folder() . '/name', str_pad('ada', 48, "\0"));
        $cipher = ['openssl', 'enc', '-id-aes256-wrap', '-K', $key, '-iv', str_repeat('a6', 8)];
        $wrapped = base64_encode(Process::run([...$cipher, '-in', $name]));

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
