<?php

// The routes of an application written against the first release. Each admits 24 requests of one client.

declare(strict_types=1);

use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use Weir\Laravel\Limit;

$numeric = [
    'numbers' => 'throttle:24,60',
    'numbers-and-prefix' => 'throttle:24,60,uploads',
    'guests-and-users' => 'throttle:24|500,120,guests',
    'weir-numbers' => 'weir:24,60,own',
];
$named = [
    'one' => static fn() => LaravelLimit::perHour(24)->by('ada'),
    'no-key' => static fn() => LaravelLimit::perHour(24),
    'address' => static fn(Request $request) => LaravelLimit::perHour(24)->by($request->ip()),
    'two-windows' => static fn() => [LaravelLimit::perHour(90)->by('ada'), LaravelLimit::perDay(24)->by('ada')],
    'equal-windows-first' => static fn() => [
        LaravelLimit::perHour(24)->by('ada'),
        LaravelLimit::perHour(90)->by('team'),
    ],
    'equal-windows-second' => static fn() => [
        LaravelLimit::perHour(90)->by('team'),
        LaravelLimit::perHour(24)->by('ada'),
    ],
    'equal-windows-and-keys' => static fn() => [
        LaravelLimit::perHour(90)->by('ada'),
        LaravelLimit::perHour(24)->by('ada'),
    ],
    'named' => static fn() => [
        Limit::perHour(90)->by(7)->named('rate'),
        Limit::perHour(48)->by(7)->named('rows')->cost(2),
    ],
    'by-ip' => static fn() => Limit::perHour(24)->byIp(),
    'counter' => static fn() => Limit::perDay(24)->by('ada')->slidingWindowCounter(),
    'fixed' => static fn() => Limit::perDay(24)->by('ada')->fixedWindow(aligned: false),
    'bucket' => static fn() => Limit::perDay(1)->by('ada')->tokenBucket(burst: 24),
    'named-bucket' => static fn() => Limit::perDay(24)->by('ada')->tokenBucket()->named('rate'),
    'two-million' => static fn() => Limit::perDay(2_400_000)->by('ada')->cost(100_000),
];

$routes = $numeric;
foreach ($named as $name => $limits) {
    foreach (['throttle', 'weir'] as $middleware) {
        RateLimiter::for("{$middleware}-{$name}", $limits);
        $routes["{$middleware}-{$name}"] = "{$middleware}:{$middleware}-{$name}";
    }
}
foreach ($routes as $path => $middleware) {
    Route::get($path, static fn() => 'served')->middleware($middleware);
}
Route::get('about', static fn() => [
    'paths' => array_keys($routes),
    'package' => (new ReflectionClass(Limit::class))->getFileName(),
    'hasLocalDirectory' => ini_get('weir.local_directory') !== false,
]);
