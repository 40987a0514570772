<?php

// What the programs share. Each runs on every release's build as well as on this one, so it uses only the manual's names.

declare(strict_types=1);

use Weir\Tests\Fixtures\Stage;

require dirname(__DIR__, 3) . '/autoload.php';

spl_autoload_register(static function (string $class): void {
    $source = getenv('SOURCE');
    $package = json_decode(file_get_contents("{$source}/composer.json"), associative: true);
    foreach ($package['autoload']['psr-4'] + ['Weir\\Symfony\\' => 'php/symfony/src/'] as $namespace => $folder) {
        $file = "{$source}/{$folder}" . strtr(substr($class, strlen($namespace)), '\\', '/') . '.php';
        str_starts_with($class, $namespace) && is_file($file) && (require $file);
    }
}, prepend: true);

/** Whether the release that stores the fixture has what came with this one. */
function since(string $release): bool
{
    return version_compare(getenv('RELEASE'), $release, '>=');
}

function set_clock(int $secondsSinceStart): void
{
    touch(getenv('WEIR_TEST_CLOCK'), Stage::START + $secondsSinceStart);
    // Valkey reads the time of day once a millisecond, and counts on from there by itself.
    usleep(2000);
}

function store(mixed ...$arguments): Weir\Store
{
    return new Weir\Store(getenv('STORE'), ...$arguments + ['timeoutSeconds' => 30]);
}

/** @return array<string, Weir\Limiter> One of each algorithm that counts in a window of an hour. */
function hourly_limiters(Weir\Store $store, int $limit, mixed ...$more): array
{
    return [
        'sliding' => new Weir\SlidingWindowLimiter($store, $limit, 3600, ...$more),
        'counter' => new Weir\SlidingWindowCounterLimiter($store, $limit, 3600, ...$more),
        'fixed' => new Weir\FixedWindowLimiter($store, $limit, 3600, ...$more),
        'unaligned' => new Weir\FixedWindowLimiter($store, $limit, 3600, ...$more, aligned: false),
        'bucket' => new Weir\TokenBucketLimiter($store, $limit, $limit / 3600, ...$more),
    ];
}

/** Times are rounded to a tenth of a second, which leaves room for a server that mixes in its monotonic clock. */
function facts(Weir\Decision $decision): string
{
    $wait = $decision->allowed ? 'admitted' : sprintf('retry in %.1f s', $decision->retryAfter);

    return sprintf('%d used, %s, reset in %.1f s', $decision->used(), $wait, $decision->resetAfter);
}

/** How many times in a row the call says yes. */
function admitted(Closure $call, int $most = 20): int
{
    $count = 0;
    while ($count < $most && $call()) {
        $count++;
    }

    return $count;
}

/** Runs the step that the command line names. It then ends as a killed worker does, which gives nothing back. */
function play(array $steps): never
{
    $answers = $steps[$_SERVER['argv'][1]]() ?? [];
    echo json_encode(is_array($answers) ? $answers : iterator_to_array($answers), JSON_THROW_ON_ERROR);
    posix_kill(getmypid(), SIGKILL);
}
