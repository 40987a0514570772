<?php

declare(strict_types=1);

// The defaults, which an application's own config/weir.php overrides. docs/reference/laravel.md describes each setting.
return [
    // Runs every `throttle` route on Weir.
    'replace_throttle' => env('WEIR_REPLACE_THROTTLE', false),

    // Runs Laravel's own RateLimiter on Weir: logins, RateLimiter::attempt() and Laravel's job middleware.
    'replace_rate_limiter' => env('WEIR_REPLACE_RATE_LIMITER', false),

    // Counts apart for each tenant, which Weir tells by a cache prefix or connection that was changed at run time.
    'tenants' => env('WEIR_TENANTS', true),

    // Where counts are kept. The first of these that is set applies:
    //   1. url: local://, redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://
    //   2. connection: the name of a Redis connection or cluster in config/database.php
    //   3. the Redis behind the limiter cache (cache.limiter, else cache.default), by the connection `default` if that
    //      is the same server
    //   4. local://, this host's shared memory
    'url' => env('WEIR_URL'),
    'connection' => env('WEIR_CONNECTION'),

    // These go with `url`. A connection brings its own.
    'username' => env('WEIR_USERNAME'),
    'password' => env('WEIR_PASSWORD'),
    'sentinel_username' => env('WEIR_SENTINEL_USERNAME'),
    'sentinel_password' => env('WEIR_SENTINEL_PASSWORD'),
    'tls' => [], // PHP's SSL context options, such as cafile, local_cert and local_pk

    // Weir finds out by itself whether the server is a proxy that shards, such as twemproxy. This saves the check.
    'proxy' => env('WEIR_PROXY', false),

    // Keeps applications apart. By default it comes from APP_NAME and APP_KEY, and the counts of
    // APP_PREVIOUS_KEYS carry over.
    'prefix' => env('WEIR_PREFIX'),

    // The longest wait for Redis's reply, and for a connection.
    'timeout_seconds' => env('WEIR_TIMEOUT_SECONDS', 0.25),
    'connect_timeout_seconds' => env('WEIR_CONNECT_TIMEOUT_SECONDS', 1.0),

    // How long this host may repeat a denial without asking Redis. 0 always asks.
    'denial_cache_seconds' => env('WEIR_DENIAL_CACHE_SECONDS', 1.0),

    // For limits that name none: sliding-window, sliding-window-counter, fixed-window or token-bucket.
    'algorithm' => env('WEIR_ALGORITHM', 'sliding-window'),

    // When the store cannot answer: local (count on this host), allow, deny (503) or throw.
    'on_failure' => env('WEIR_ON_FAILURE', 'local'),

    // Answers a denial with an RFC 9457 body, instead of throwing ThrottleRequestsException.
    'problem_json' => env('WEIR_PROBLEM_JSON', false),

    // Sends the X-RateLimit headers.
    'headers' => env('WEIR_HEADERS', true),

    // Notes denied clients' labels, such as "user 42", in the store, for `php artisan weir:denied`.
    'list_denials' => env('WEIR_LIST_DENIALS', true),

    // The log channel for denials, if any, and the most lines that each host writes to it in a minute.
    'log_channel' => env('WEIR_LOG_CHANNEL'),
    'log_lines_per_minute' => env('WEIR_LOG_LINES_PER_MINUTE', 120),
];
