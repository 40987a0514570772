<?php

// The functions that a Machine's programs have.

declare(strict_types=1);

const TEN_YEARS = 315_576_000;

function become(string $name): void
{
    $user = posix_getpwnam($name);
    posix_setgid($user['gid']) && posix_setuid($user['uid']) || throw new RuntimeException("Cannot become {$name}.");
}

function store(string $url = 'local://'): Weir\Store
{
    static $stores = [];

    return $stores[$url] ??= new Weir\Store($url, timeoutSeconds: 20);
}

/** A limit that is not kept. */
function rate(int $limit = 5, string $url = 'local://'): Weir\Limiter
{
    return new Weir\SlidingWindowLimiter(store($url), $limit, 600);
}

function quota(int $limit = 3): Weir\Limiter
{
    return new Weir\FixedWindowLimiter(store(), $limit, TEN_YEARS, aligned: false);
}

function admitted(Weir\Limiter $limiter, int $calls = 10, string $key = 'key'): int
{
    return count(array_filter(range(1, $calls), static fn() => $limiter->allow($key)));
}

/** Calls each of so many keys once, and returns how many of the calls were degraded. */
function scan(Weir\Limiter $limiter, int $keys): int
{
    for ($degraded = 0; $keys > 0; $keys--) {
        $degraded += (int) $limiter->attempt("scan {$keys}")->degraded;
    }

    return $degraded;
}

/** Tells the test that this process has come so far, and waits for it to say `go`. */
function meet(string $name): void
{
    touch("/var/tmp/{$name}");
    while (!file_exists("/var/tmp/{$name}.go")) {
        usleep(5000);
    }
}

function wait_for_the_next_second(): void
{
    usleep(1_020_000 - (int) (fmod(microtime(true), 1) * 1e6));
}
