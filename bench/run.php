<?php

// `make bench`. ARGS may name sections, such as ARGS='LocalCalls RedisLoad', or be --publish to rewrite the manual's figures.

declare(strict_types=1);

namespace Weir\Bench;

use Illuminate\Foundation\Application;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;

require __DIR__ . '/../tests/autoload.php';

$sections = ['RedisCalls', 'LocalCalls', 'Middleware', 'RedisLoad', 'Requests'];
$arguments = array_slice($argv, 1);
$publishes = $arguments === ['--publish'];
if (!$publishes && array_diff($arguments, $sections) !== []) {
    fwrite(STDERR, 'Give --publish, or any of: ' . implode(' ', $sections) . "\n");
    exit(2);
}

$report = new Report();
foreach ($publishes || $arguments === [] ? $sections : $arguments as $section) {
    [__NAMESPACE__ . "\\{$section}", 'run']($report);
}

preg_match_all('/^model name\s*: (.*)$/m', file_get_contents('/proc/cpuinfo'), $processors);
preg_match('/v=(\S+)/', Process::run([Redis::program(), '--version']), $redis);
$report->finish(
    vsprintf('Measured on %d cores of %s, with PHP %s, phpredis %s, APCu %s, Laravel %s and Redis %s.', [
        count($processors[1]),
        $processors[1][0] ?? php_uname('m'),
        PHP_VERSION,
        phpversion('redis'),
        phpversion('apcu'),
        Application::VERSION,
        $redis[1],
    ]),
    $publishes ? __DIR__ . '/../docs' : null,
);
