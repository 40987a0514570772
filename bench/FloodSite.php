<?php

declare(strict_types=1);

namespace Weir\Bench;

use RecursiveDirectoryIterator;
use RecursiveIteratorIterator;
use ReflectionFunction;
use RegexIterator;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** Laravel as in production, with one route behind each defence. Each allows an address 60 requests in 10 minutes. */
final class FloodSite
{
    private const ROUTES = '<?php use Illuminate\Support\Facades\Route;
        Route::get("throttle", App\Hello::class)->middleware("throttle:60,10");
        Route::get("weir", App\Hello::class)->middleware("weir:60,10");
        foreach (["open", "guard", "guard-redis", "nginx"] as $path) Route::get($path, App\Hello::class);';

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

    private const FRONT = '
        require __DIR__ . "/../vendor/autoload.php";
        $kernel = (require __DIR__ . "/../bootstrap/app.php")->make(Illuminate\Contracts\Http\Kernel::class);
        $request = Illuminate\Http\Request::capture();
        $kernel->terminate($request, $kernel->handle($request)->send());';

    public readonly Site $site;
    private readonly Redis $redis;

    public function __construct()
    {
        $this->redis = new Redis();
        $segment = Scratch::segment();
        [$plain, $withPackage] = [self::app($segment, hasPackage: false), self::app($segment, hasPackage: true)];
        $plain->write('public/empty.php', '<?php');
        $plain->write('public/guard.php', self::guard($segment) . self::FRONT);
        $plain->write('public/guard-redis.php', self::guard($this->redis->url()) . self::FRONT);

        $location = static fn(
            string $path,
            LaravelApp $app,
            string $script,
            string $more = '',
        ): string => "location = /api/{$path} { root {$app->folder}/public; {$more} rewrite ^ /{$script}.php break; fastcgi_pass fpm; }";
        $server = implode("\n", [
            $location('open', $plain, 'index'),
            $location('empty', $plain, 'empty'),
            $location('throttle', $plain, 'index'),
            $location('weir', $withPackage, 'index'),
            $location('guard', $plain, 'guard'),
            $location('guard-redis', $plain, 'guard-redis'),
            $location('nginx', $plain, 'index', 'limit_req zone=flood burst=60 nodelay; limit_req_status 429;'),
        ]);
        $this->site = Site::onNginx(
            $server,
            [],
            settings: ['opcache.file_update_protection' => '0', 'opcache.validate_timestamps' => '0'],
            // nginx would log each denial, which no other defence does.
            http: 'limit_req_zone $binary_remote_addr zone=flood:10m rate=6r/m; limit_req_log_level info;',
        );
    }

    private static function guard(string $url): string
    {
        return "<?php
            (new Weir\\Guard(trustedProxies: ['127.0.0.0/8'], exempt: ['192.0.2.0/24']))
                ->limit(new Weir\\SlidingWindowLimiter(new Weir\\Store('{$url}'), 60, 600, name: 'address'));";
    }

    private static function app(string $segment, bool $hasPackage): LaravelApp
    {
        $app = new LaravelApp(['WEIR_URL' => $segment]);
        $app->write('routes/api.php', self::ROUTES);
        $app->write('app/HttpKernel.php', self::KERNEL);
        $app->write(
            'app/Hello.php',
            '<?php namespace App; class Hello { function __invoke() { return ["hello" => "world"]; } }',
        );
        $app->write('public/index.php', '<?php' . self::FRONT);
        // APCu is the fastest store that Laravel's limiter has.
        $app->write(
            'config/cache.php',
            '<?php return ["default" => "apc", "stores" => ["apc" => ["driver" => "apc"]]];',
        );
        if (!$hasPackage) {
            $app->write('vendor/composer/installed.json', '[]');
            array_map(unlink(...), glob("{$app->folder}/bootstrap/cache/*.php"));
        }
        $app->mustRun('config:cache');
        $app->mustRun('route:cache');
        if (!is_dir(__DIR__ . '/../vendor')) {
            $app->write('vendor/autoload.php', self::classMap("{$app->folder}/app"));
        }

        return $app;
    }

    /** What `composer dump-autoload --optimize` makes. Debian's chain of autoloaders would flatter the guard. */
    private static function classMap(string $own): string
    {
        $classes = [];
        foreach ([get_include_path(), realpath(__DIR__ . '/../php/laravel/src'), $own] as $folder) {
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
