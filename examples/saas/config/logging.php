<?php

declare(strict_types=1);

return [
    'default' => 'app',
    'channels' => [
        'app' => ['driver' => 'single', 'path' => storage_path('logs/app.log')],
        // Used with WEIR_LOG_CHANNEL=denials.
        'denials' => ['driver' => 'single', 'path' => storage_path('logs/denials.log')],
    ],
];
