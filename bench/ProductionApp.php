<?php

declare(strict_types=1);

namespace Weir\Bench;

use RecursiveDirectoryIterator;
use RecursiveIteratorIterator;
use ReflectionFunction;
use RegexIterator;
use Weir\Tests\Support\LaravelApp;

/** Laravel as it is deployed: with cached config and routes, and a class map. Its action is `App\Hello`. */
final class ProductionApp
{
    /** The global middleware of a new Laravel application. */
    private const KERNEL = '<?php namespace App;
        use Illuminate\{Foundation\Http as Foundation, Http, Routing};
        class HttpKernel extends Foundation\Kernel {
            protected $middleware = [
                Http\Middleware\TrustProxies::class,
                Http\Middleware\HandleCors::class,
                Foundation\Middleware\PreventRequestsDuringMaintenance::class,
                Foundation\Middleware\ValidatePostSize::class,
                Foundation\Middleware\TrimStrings::class,
                Foundation\Middleware\ConvertEmptyStringsToNull::class,
            ];
            protected $middlewareGroups = ["api" => [Routing\Middleware\SubstituteBindings::class]];
            protected $middlewareAliases = ["throttle" => Routing\Middleware\ThrottleRequests::class];
        }';

    public const FRONT = '
        require __DIR__ . "/../vendor/autoload.php";
        $kernel = (require __DIR__ . "/../bootstrap/app.php")->make(Illuminate\Contracts\Http\Kernel::class);
        $request = Illuminate\Http\Request::capture();
        $kernel->terminate($request, $kernel->handle($request)->send());';

    private const HELLO = '<?php namespace App; class Hello { function __invoke() { return ["hello" => "world"]; } }';

    /**
     * @param array<string, string> $files What it has in place of the example's, by path.
     * @param array<string, string> $environment
     */
    public static function make(array $files, bool $hasPackage, array $environment = []): LaravelApp
    {
        $app = new LaravelApp($environment);
        $files += ['app/HttpKernel.php' => self::KERNEL, 'app/Hello.php' => self::HELLO];
        foreach ($files + ['public/index.php' => '<?php' . self::FRONT] as $path => $content) {
            $app->write($path, $content);
        }
        if (!$hasPackage) {
            $app->write('vendor/composer/installed.json', '[]');
            array_map(unlink(...), glob("{$app->folder}/bootstrap/cache/*.php"));
        }
        $app->mustRun('config:cache');
        $app->mustRun('route:cache');
        if (!is_dir(__DIR__ . '/../vendor')) {
            $app->write('vendor/autoload.php', self::classMap([
                get_include_path(),
                realpath(__DIR__ . '/../php/laravel/src'),
                "{$app->folder}/app",
            ]));
        }

        return $app;
    }

    /**
     * What `composer dump-autoload --optimize` makes. Debian's chain of autoloaders would slow every request.
     *
     * @param list<string> $folders
     */
    public static function classMap(array $folders): string
    {
        $classes = [];
        foreach ($folders as $folder) {
            $files = new RecursiveIteratorIterator(new RecursiveDirectoryIterator($folder));
            foreach (new RegexIterator($files, '/\/[A-Z]\w*\.php$/') as $file) {
                if (preg_match('/\bnamespace ([\w\\\\]+);/', file_get_contents("{$file}"), $namespace) === 1) {
                    $classes["{$namespace[1]}\\{$file->getBasename('.php')}"] = "{$file}";
                }
            }
        }
        $fileOf = static fn(string $function): string => (new ReflectionFunction($function))->getFileName();
        $helpers = array_unique(array_map($fileOf, get_defined_functions()['user']));

        return sprintf(
            '<?php spl_autoload_register(function ($class) { ($file = %s[$class] ?? null) && require $file; });
            foreach (%s as $file) require_once $file;',
            var_export($classes, return: true),
            var_export($helpers, return: true),
        );
    }
}
