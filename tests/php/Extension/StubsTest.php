<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Process;

final class StubsTest extends TestCase
{
    private const DESCRIBE = <<<'PHP'
        $function = fn ($f) => [
            $f->name, $f instanceof ReflectionMethod ? $f->getModifiers() : 0, (string) $f->getReturnType(),
            array_map(fn ($p) => [
                $p->name, (string) $p->getType(), count($p->getAttributes(SensitiveParameter::class)),
                $p->isOptional() ? var_export($p->getDefaultValue() === 0 ? 0.0 : $p->getDefaultValue(), true) : 'required',
            ], $f->getParameters()),
        ];
        $ours = fn ($names) => preg_grep('/^Weir\\\\/i', $names);
        $found = array_map(fn ($name) => $function(new ReflectionFunction($name)), $ours(array_merge(...array_values(get_defined_functions()))));
        $found = array_column($found, null, 0);
        foreach ($ours([...get_declared_classes(), ...get_declared_interfaces()]) as $name) {
            $class = new ReflectionClass($name);
            $own = fn ($members) => array_values(array_filter($members, fn ($member) => $member->class === $name));
            $found[$name] = [
                $class->isFinal() || $class->isEnum(), $class->isInterface(), get_parent_class($name), $class->implementsInterface('Weir\Limiter'),
                array_map($function, $own($class->getMethods())),
                array_map(fn ($p) => [$p->name, (string) $p->getType(), $p->isReadOnly(), $p->isPublic()], $own($class->getProperties())),
                $class->isEnum() ? array_column($name::cases(), 'value', 'name') : [],
            ];
        }
        ksort($found);
        print_r($found);
        PHP;

    public function testTheStubsSayWhatReflectionSays(): void
    {
        $stubs = var_export(__DIR__ . '/../../../stubs/weir.stub.php', return: true);
        $extension = Process::run([PHP_BINARY, '-r', self::DESCRIBE]);
        self::assertStringContainsString('refillRatePerSecond', $extension);
        self::assertSame(Process::run([PHP_BINARY, '-n', '-r', "require {$stubs};" . self::DESCRIBE]), $extension);
    }

    public function testPhpinfoShowsTheVersionAndSettings(): void
    {
        preg_match('/^version = "(.*)"/m', file_get_contents(__DIR__ . '/../../../Cargo.toml'), $version);
        $info = Process::run([PHP_BINARY, '-dweir.local_size=8M', '--ri', 'weir']);
        self::assertStringContainsString("Version => {$version[1]}", $info);
        self::assertMatchesRegularExpression('/^Built-in time zones => 20\d\d[a-z]$/m', $info);
        self::assertMatchesRegularExpression('/^TLS => OpenSSL \d/m', $info);
        self::assertStringContainsString('weir.local_size => 8M', $info);
    }
}
