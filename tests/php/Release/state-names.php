<?php

// What must not move: the states that one request leaves in Redis. Each is its name, the text whose digest is its key,
// and the sides that store it. "fresh" is this build with the settings of `weir:install --fresh`.

declare(strict_types=1);

use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Weir\Laravel\Limit;

$always = ['0.1', '0.2', 'new', 'fresh'];
$sinceSecond = ['0.2', 'new', 'fresh'];
$legacy = ['0.1', '0.2', 'new'];
$onlySecond = ['0.2'];

return [
    'numbers' => [
        'middleware' => 'throttle:10|60,2,up load',
        'states' => [['1s:120@10%257C60,#1', 'key:up%20load|guest||2001:db8::/64', $always]],
    ],
    "Weir's constant window" => [
        'limits' => static fn() => Limit::perMinute(9)->byIp(),
        'states' => [
            ['1s:60@api#1', 'address:2001:db8::/64', $always],
            ['1t@api#1',    'address:2001:db8::/64', $onlySecond],
        ],
    ],
    "Weir's computed window" => [
        'limits' => static fn() => Limit::perHour(9, 2)->by(7),
        'states' => [
            ['1s:7200@api#1', 'key:7', $always],
            ['1t@api#1',      'key:7', $sinceSecond],
        ],
    ],
    "Laravel's Limit" => [
        'middleware' => 'throttle:api',
        'limits' => static fn($request) => LaravelLimit::perMinute(9)->by($request->ip()),
        'states' => [
            ['1s:60@api#1', 'address:2001:db8::/64', $always],
            ['1t@api#1',    'address:2001:db8::/64', $sinceSecond],
        ],
    ],
    'a large limit' => [
        'limits' => static fn() => Limit::perDay(2_000_000)->named('rows é'),
        'states' => [
            ['1c:86400@api/rows%2520%25C3%25A9', 'key:', $always],
            ['1t@api/rows%2520%25C3%25A9',       'key:', $sinceSecond],
        ],
    ],
    'chosen algorithms' => [
        'limits' => static fn() => [
            Limit::perMinutes(2, 9)->by(1)->tokenBucket(),
            Limit::perHour(9)->by(1)->fixedWindow(aligned: false),
            Limit::perDay(9)->by(1)->slidingWindowCounter()->named('daily'),
        ],
        'states' => [
            ['1b@api#1~120000',    'key:1', $always],
            ['1u:3600@api#1',      'key:1', $always],
            ['1c:86400@api/daily', 'key:1', $always],
        ],
    ],
    'equal windows' => [
        'limits' => static fn() => [Limit::perMinute(9)->by('a'), Limit::perMinute(90)->by('b')],
        'states' => [
            ['1s:60@api#1', 'key:a', $always],
            ['1s:60@api#1', 'key:b', $sinceSecond],
            ['1s:60@api#2', 'key:b', $legacy],
            ['1t@api#1',    'key:a', $onlySecond],
            ['1t@api#1',    'key:b', $onlySecond],
        ],
    ],
    'an address inside a key' => [
        'limits' => static fn($request) => Limit::perMinute(9)->by("login:{$request->ip()}"),
        'states' => [
            ['1s:60@api#1', 'key:login:2001:db8::/64', $sinceSecond],
            ['1s:60@api#1', 'key:login:2001:db8::1',   $legacy],
            ['1t@api#1',    'key:login:2001:db8::/64', $onlySecond],
        ],
    ],
    'equal keys' => [
        'limits' => static fn() => [Limit::perMinute(9)->by(7), LaravelLimit::perDay(90)->by(7)],
        'states' => [
            ['1s:60@api#1',       'key:7', $always],
            ['1s:86400@api#1',    'key:7', $always],
            ['1t@api#1of2:9',     'key:7', $onlySecond],
            ['1t@api#2of2:90',    'key:7', $sinceSecond],
            ['1t@api#90per86400', 'key:7', $sinceSecond],
        ],
    ],
    'equal keys and windows' => [
        'limits' => static fn() => [LaravelLimit::perMinute(9)->by(7), LaravelLimit::perMinute(90)->by(7)],
        'states' => [
            ['1s:60@api#1',    'key:7', $always],
            ['1s:60@api#1.2',  'key:7', $sinceSecond],
            ['1s:60@api#2',    'key:7', $legacy],
            ['1t@api#1of2:9',  'key:7', $sinceSecond],
            ['1t@api#9per60',  'key:7', $sinceSecond],
            ['1t@api#2of2:90', 'key:7', $sinceSecond],
            ['1t@api#90per60', 'key:7', $sinceSecond],
        ],
    ],
    'a place after a named and an absent limit' => [
        'limits' => static fn() => [Limit::none(), Limit::perHour(9)->by(1)->named('n'), Limit::perHour(9)->by([2])],
        'states' => [
            ['1s:3600@api/n', 'key:1', $always],
            ['1s:3600@api#1', 'other', $sinceSecond],
            ['1s:3600@api#2', 'other', $legacy],
            ['1t@api/n',      'key:1', $onlySecond],
            ['1t@api#1',      'other', $onlySecond],
        ],
    ],
    'calendar, shadow and leased limits' => [
        'since' => '0.2',
        'limits' => static fn() => [
            Limit::perMonth(9)->by(1),
            Limit::perMinutes(2, 9)->by(1)->shadow(),
            Limit::perMinutes(3, 9)->by(1)->lease(0.05),
        ],
        'states' => [
            ['1pm@api#1',    'key:1', $sinceSecond],
            ['1s:120@api#1', 'key:1', $sinceSecond],
            ['1s:180@api#1', 'key:1', $sinceSecond],
        ],
    ],
    'slots' => [
        'since' => '0.2',
        'limits' => static fn() => Limit::concurrent(2)->by(1)->named('streams'),
        'states' => [['1n@api/streams', 'key:1', $sinceSecond]],
    ],
    "the RateLimiter's counts" => [
        'since' => '0.2',
        'replacesRateLimiter' => true,
        'middleware' => ['throttle:api', 'throttle:5,1,x'],
        'limits' => static fn() => LaravelLimit::perMinute(9)->by('ada'),
        'states' => [
            ['1t@RateLimiter', md5('apiada'), ['0.2', 'new']],
            ['1t@RateLimiter', 'x' . sha1('|2001:db8::1'), ['0.2', 'new']],
            ['1s:60@api#1', 'key:ada', ['fresh']],
            ['1t@api#1', 'key:ada', ['fresh']],
            ['1s:60@5,#1', 'key:x|guest||2001:db8::/64', ['fresh']],
        ],
    ],
];
