<?php

declare(strict_types=1);

use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Route;
use Symfony\Component\HttpFoundation\Response;
use Weir\Store;

// The counters are this host's, so have Prometheus ask each host.
Route::get('metrics', static fn(Store $store): Response => response($store->metrics(), headers: [
    'Content-Type' => 'text/plain; version=0.0.4',
]));

Route::get('health', static function (): Response {
    $isWell = Artisan::call('weir:status', ['--json' => true]) === 0;

    return response(Artisan::output(), $isWell ? 200 : 503, ['Content-Type' => 'application/json']);
});
