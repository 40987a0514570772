<?php

declare(strict_types=1);

namespace App;

use Illuminate\Foundation\Exceptions\Handler;
use Throwable;

final class JsonExceptionHandler extends Handler
{
    protected function shouldReturnJson(mixed $request, Throwable $e): bool
    {
        return true;
    }
}
