<?php

// A Laravel application in the working directory, with a route for each way in which the package names a count.

declare(strict_types=1);

use Illuminate\Auth\GenericUser;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use Weir\Laravel\Limit;

require __DIR__ . '/common.php';
$kernel = require __DIR__ . '/laravel-app.php';

// Each admits five requests in an hour or more.
$limits = [
    'one' => static fn() => LaravelLimit::perHour(5)->by('ada'),
    'no-key' => static fn() => LaravelLimit::perHour(5),
    'address' => static fn(Request $request) => LaravelLimit::perHour(5)->by($request->ip()),
    'address-in-key' => static fn(Request $request) => LaravelLimit::perHour(5)->by("login:{$request->ip()}"),
    'two-windows' => static fn() => [LaravelLimit::perHour(90)->by('hour:7'), LaravelLimit::perDay(5)->by('day:7')],
    'equal-windows' => static fn() => [LaravelLimit::perHour(90)->by('team'), LaravelLimit::perHour(5)->by('ada')],
    'weirs-own' => static fn() => Limit::perHour(5)->byIp(),
    'computed' => static fn() => Limit::perHour(5, 2)->by(7),
];
// Laravel's own middleware would count these in ways that differ between its versions, or drop their options.
$onlyOnWeir = [
    'equal-keys' => static fn() => [Limit::perHour(90)->by(7), LaravelLimit::perDay(5)->by(7)],
    'equal-keys-and-windows' => static fn() => [Limit::perHour(90)->by(7), Limit::perHour(5)->by(7)],
    'named' => static fn() => [
        Limit::perHour(90)->by(7)->named('rate'),
        Limit::perDay(10)->by(7)->named('rows é')->cost(2),
    ],
    'after-none' => static fn() => [Limit::none(), Limit::perHour(90)->by(1)->named('n'), Limit::perHour(5)->by([2])],
    'counter' => static fn() => Limit::perDay(5)->by('ada')->slidingWindowCounter(),
    'fixed' => static fn() => Limit::perDay(5)->by('ada')->fixedWindow(),
    'unaligned' => static fn() => Limit::perHour(5)->by('ada')->fixedWindow(aligned: false),
    'bucket' => static fn() => Limit::perDay(1)->by('ada')->tokenBucket(burst: 5),
    'named-bucket' => static fn() => Limit::perDay(5)->by('ada')->tokenBucket()->named('rate'),
    'large' => static fn() => Limit::perDay(2_000_000)->by('ada')->cost(400_000),
    'locked-out' => static fn() => [Limit::perMinute(90)->by('team'), Limit::perMinute(2)->by('ada')->lockout(7200)],
];
if (since('0.2')) {
    $onlyOnWeir += [
        'month' => static fn() => Limit::perMonth(5)->by(1),
        'leased' => static fn() => Limit::perHour(5)->by(1)->lease(0.05),
        // It is enforced once it has been tried out.
        'shadow' => static fn() => Limit::perHour(5)->by(1)->shadow($_SERVER['argv'][1] === 'write'),
    ];
}

$replacesThrottle = (bool) getenv('WEIR_REPLACE_THROTTLE');
$replacesRateLimiter = (bool) getenv('WEIR_REPLACE_RATE_LIMITER');
$routes = [];
foreach ($replacesThrottle || $replacesRateLimiter ? ['weir', 'throttle'] : ['weir'] as $alias) {
    foreach ($limits + ($alias === 'weir' || $replacesThrottle ? $onlyOnWeir : []) as $name => $callback) {
        RateLimiter::for("{$alias}-{$name}", $callback);
        $routes[] = "{$alias}:{$alias}-{$name}";
    }
    array_push(
        $routes,
        "{$alias}:5,60,{$alias} load",
        "{$alias}:5|500,120,{$alias}-guests",
        "{$alias}:500|5,60,{$alias}-user",
    );
}
if ($replacesThrottle || $replacesRateLimiter) {
    $routes[] = 'throttle:5,60';
}

$calls = [];
foreach ($routes as $number => $middleware) {
    Route::get("/route{$number}", static fn() => 'served')->middleware($middleware);
    $calls[$middleware] = static function () use ($kernel, $number, $middleware): bool {
        $server = ['REMOTE_ADDR' => '2001:db8::1', 'HTTP_ACCEPT' => 'application/json'];
        auth()->forgetGuards();
        str_ends_with($middleware, '-user') && auth()->setUser(new GenericUser(['id' => 7]));
        $response = $kernel->handle($request = Request::create("/route{$number}", server: $server));
        $kernel->terminate($request, $response);

        return match ($response->getStatusCode()) {
            200 => true,
            429 => false,
            default => throw new RuntimeException("{$middleware}: {$response->getContent()}"),
        };
    };
}

RateLimiter::for('jobs', static fn() => [Limit::perHour(90)->by('team'), Limit::perHour(5)->by('vendor')]);
$job = new class {
    public function release(): bool
    {
        return false;
    }
};
$calls['a job'] = static fn() => (new Weir\Laravel\Jobs\RateLimited('jobs', 0))->handle($job, static fn() => true);
if ($replacesRateLimiter) {
    $calls['RateLimiter::attempt'] = static fn() => RateLimiter::attempt('ada|::1', 5, static fn() => true, 3600);
}

play([
    'write' => static function () use ($calls): void {
        array_walk($calls, static fn(Closure $call) => admitted($call, 3));
    },
    // What is left of each limit, and whether it admits again an hour after the release counted.
    'ask' => static function () use ($calls): array {
        $answers = array_map(static fn(Closure $call) => [admitted($call, 6)], $calls);
        set_clock(3601);
        foreach ($calls as $title => $call) {
            $answers[$title][] = $call();
        }

        return $answers;
    },
]);
