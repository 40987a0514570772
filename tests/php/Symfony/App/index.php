<?php

declare(strict_types=1);

use Symfony\Component\HttpFoundation\Request;
use Weir\Tests\Symfony\App\Kernel;

require dirname(__DIR__, 3) . '/autoload.php';

(new Kernel(getenv('APP_FOLDER')))
    ->handle(Request::createFromGlobals())
    ->send();
