<?php

declare(strict_types=1);

namespace App;

use Illuminate\Auth\Middleware\Authenticate;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Routing\Middleware\SubstituteBindings;
use Illuminate\Routing\Middleware\ThrottleRequests;

final class HttpKernel extends Kernel
{
    protected $middlewareGroups = ['api' => [SubstituteBindings::class]];

    protected $middlewareAliases = ['auth' => Authenticate::class, 'throttle' => ThrottleRequests::class];
}
