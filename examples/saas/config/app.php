<?php

declare(strict_types=1);

use Illuminate\Support\ServiceProvider;

return [
    'name' => 'SaaS example',
    'env' => env('APP_ENV', 'local'),
    'key' => env('APP_KEY'),
    'monitoring_token' => env('MONITORING_TOKEN'),
    'url' => 'http://localhost',
    'timezone' => 'UTC',
    'locale' => 'en',
    'fallback_locale' => 'en',
    'cipher' => 'AES-256-CBC',
    'providers' => ServiceProvider::defaultProviders()
        ->merge([App\AppServiceProvider::class])
        ->toArray(),
];
