<?php

// `make bench`. ARGS may name sections, such as ARGS='LocalCalls RedisLoad'. With --publish, the figures replace
// the manual's for this version of PHP.

declare(strict_types=1);

namespace Weir\Bench;

use Illuminate\Foundation\Application;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;

require __DIR__ . '/../tests/autoload.php';

$sections = ['RedisCalls', 'LocalCalls', 'Middleware', 'RedisLoad', 'Requests'];
$arguments = array_diff(array_slice($argv, 1), ['--publish']);
if (array_diff($arguments, $sections) !== []) {
    fwrite(STDERR, 'The sections are: ' . implode(' ', $sections) . "\n");
    exit(2);
}

$report = new Report();
foreach ($arguments === [] ? $sections : $arguments as $section) {
    [__NAMESPACE__ . "\\{$section}", 'run']($report);
}

preg_match_all('/^model name\s*: (.*)$/m', file_get_contents('/proc/cpuinfo'), $processors);
preg_match('/v=(\S+)/', Process::run([Redis::program(), '--version']), $redis);
$report->finish(
    vsprintf('Measured on %d cores of %s, with PHP %s, phpredis %s, Laravel %s and Redis %s.', [
        count($processors[1]),
        $processors[1][0] ?? php_uname('m'),
        PHP_VERSION,
        phpversion('redis'),
        Application::VERSION,
        $redis[1],
    ]),
    in_array('--publish', $argv, strict: true) ? __DIR__ . '/../docs' : null,
    drawsChart: $arguments === [],
);
