<?php

declare(strict_types=1);

require __DIR__ . '/autoload.php';

if (!class_exists(PHPUnit\TextUI\Application::class)) {
    require 'PHPUnit/Autoload.php';
    require 'Mockery/autoload.php';
}

$redis = strtok((string) shell_exec(escapeshellarg(Weir\Tests\Support\Redis::program()) . ' --version'), "\n");
$framework = getenv('WEIR_FRAMEWORK') === 'symfony'
    ? 'Symfony ' . Symfony\Component\HttpKernel\Kernel::VERSION
    : 'Laravel ' . Illuminate\Foundation\Application::VERSION;
printf("Weir %s, %s, %s\n", phpversion('weir'), $framework, $redis);

exit((new PHPUnit\TextUI\Application())->run([...$_SERVER['argv'], '--configuration', __DIR__ . '/phpunit.xml']));
