<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\Group;
use PHPUnit\Framework\TestCase;
use Symfony\Component\HttpKernel\Kernel;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/** Each package is packed as `make dist` does, and installed outside the checkout by the commands of its page. */
#[Group('system-php')]
final class PackagesTest extends TestCase
{
    public function testTheBundle(): void
    {
        $yaml =
            'framework: {rate_limiter: {api: {policy: fixed_window, limit: 1, interval: 1 hour}}}'
            . "\nweir: {url: 'memory://', prefix: 'shop:'}";
        $provided = [
            'symfony/framework-bundle' => Kernel::VERSION,
            'symfony/rate-limiter' => Kernel::VERSION,
            'symfony/deprecation-contracts' => '3.6',
        ];
        self::assertInstalled(
            'symfony',
            $provided,
            'Weir\Symfony\Limiter',
            '
            $limiter = Weir\Tests\Symfony\App\Kernel::booted('
            . var_export($yaml, true)
            . ')
                ->service(Weir\Tests\Symfony\App\Limiters::class)->create("api", "key");
            $passes = fn () => $limiter->consume()->isAccepted();',
        );
    }

    public function testTheMiddleware(): void
    {
        $provided = ['psr/http-factory' => '1.1', 'psr/http-message' => '1.1', 'psr/http-server-middleware' => '1.0'];
        self::assertInstalled(
            'psr15',
            $provided,
            'Weir\Psr15\RateLimitMiddleware',
            '
            $factory = new Nyholm\Psr7\Factory\Psr17Factory();
            $limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 1, 3600);
            $stack = new Weir\Tests\Psr15\Pipeline([new Weir\Psr15\RateLimitMiddleware($limiter, $factory)], fn () => $factory->createResponse());
            $passes = fn () => $stack->handle($factory->createServerRequest("GET", "/"))->getStatusCode() === 200;',
        );
    }

    /** The application provides the package's dependencies, from wherever these tests have them. */
    private static function assertInstalled(string $name, array $provided, string $class, string $code): void
    {
        [$root, $app] = [dirname(__DIR__, 3), Scratch::folder()];
        Process::run(["{$root}/packaging/dist-composer"]);
        $package = "weir-{$name}-" . phpversion('weir');
        copy("{$root}/dist/{$package}.tar.gz", "{$app}/{$package}.tar.gz");
        file_put_contents("{$app}/composer.json", json_encode([
            'repositories' => ['packagist.org' => false],
            'provide' => $provided,
        ]));
        $guide = Manual::blocks('docs/guide/symfony-and-psr15.md', 'sh');
        $commands = current(preg_grep("~require weir/{$name}~", $guide));
        self::assertContains($commands, Manual::blocks("docs/reference/{$name}.md", 'sh'));
        Process::run(
            ['sh', '-ec', $commands],
            [
                'COMPOSER_HOME' => Scratch::folder(),
                'COMPOSER_ALLOW_SUPERUSER' => '1',
                'COMPOSER_NO_INTERACTION' => '1',
                'COMPOSER_NO_AUDIT' => '1',
            ],
            $app,
        );

        $output = Process::run([
            PHP_BINARY,
            '-r',
            "
            require '{$root}/tests/autoload.php';
            require 'vendor/autoload.php';
            {$code}
            echo json_encode([\$passes(), \$passes(), (new ReflectionClass({$class}::class))->getFileName()]);
        ",
        ], folder: $app);
        $file = "{$app}/packages/{$package}/src/" . substr(strrchr($class, '\\'), 1) . '.php';
        self::assertSame([true, false, $file], json_decode($output), $output);
        self::assertSame(['.', '..', 'LICENSE', 'composer.json', 'src'], scandir("{$app}/vendor/weir/{$name}"));
    }
}
