<?php

declare(strict_types=1);

use Illuminate\Contracts;
use Illuminate\Foundation;

// The long form, which Laravel 10 to 13 all understand.
$app = new Foundation\Application(dirname(__DIR__));
$app->singleton(Contracts\Http\Kernel::class, App\HttpKernel::class);
$app->singleton(Contracts\Console\Kernel::class, Foundation\Console\Kernel::class);
$app->singleton(Contracts\Debug\ExceptionHandler::class, App\JsonExceptionHandler::class);

return $app;
