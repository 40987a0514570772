<?php

// Loads the tests' helpers and the package and, where scripts/get-laravel has run, Laravel and PHPUnit.

declare(strict_types=1);

(static function (): void {
    $root = dirname(__DIR__);
    $folders = [
        'Weir\\Laravel\\' => 'php/laravel/src',
        'Weir\\Symfony\\' => 'php/symfony/src',
        'Weir\\Psr15\\' => 'php/psr15/src',
        'Weir\\Tests\\Support\\' => 'tests/support',
        'Weir\\Tests\\Chaos\\' => 'tests/chaos',
        'Weir\\Tests\\' => 'tests/php',
        'Weir\\Bench\\' => 'bench',
    ];
    spl_autoload_register(static function (string $class) use ($root, $folders): void {
        foreach ($folders as $namespace => $folder) {
            $file = "{$root}/{$folder}/" . strtr(substr($class, strlen($namespace)), '\\', '/') . '.php';
            if (str_starts_with($class, $namespace) && is_file($file)) {
                require $file;

                return;
            }
        }
    });

    $unpacked = "{$root}/build/" . (PHP_VERSION_ID < 80_400 ? 'trixie' : 'forky') . '/usr/share/php';
    if (is_file("{$root}/vendor/autoload.php")) {
        require_once "{$root}/vendor/autoload.php";
    } elseif (is_dir($unpacked)) {
        set_include_path($unpacked);
        // Laravel 10 brings an older Symfony, so one process cannot have both.
        require_once getenv('WEIR_FRAMEWORK') === 'symfony' ? __DIR__ . '/symfony.php' : 'Illuminate/autoload.php';
    }
    if (PHP_VERSION_ID >= 80_600) {
        // PHP warns that Laravel 13.31's session handlers lack two methods, and a booted Laravel would throw for that.
        Weir\Tests\Support\Scratch::quietly(static fn() => class_exists(Illuminate\Session\ArraySessionHandler::class));
    }
})();
