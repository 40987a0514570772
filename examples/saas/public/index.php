<?php

declare(strict_types=1);

use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Request;

// A flood is turned away here, before Laravel starts. Behind a load balancer, name it in `trustedProxies`.
if (class_exists(Weir\Guard::class)) {
    $flood = new Weir\SlidingWindowLimiter(
        new Weir\Store(prefix: 'saas:'),
        limit: 600,
        windowSeconds: 60,
        name: 'flood',
    );
    (new Weir\Guard(trustedProxies: []))->limit($flood);
}

require __DIR__ . '/../vendor/autoload.php';

$kernel = (require __DIR__ . '/../bootstrap/app.php')->make(Kernel::class);
$request = Request::capture();
$kernel->terminate($request, $kernel->handle($request)->send());
