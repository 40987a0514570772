<?php

// `make bench`. ARGS may name sections, such as ARGS='Leases Requests'. Their tables replace those of the manual's
// page, and the page and its chart are written to build/, or with --publish to docs/internals/. --quick only checks
// the answers.

declare(strict_types=1);

namespace Weir\Bench;

use Illuminate\Foundation\Application;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;

require __DIR__ . '/../tests/autoload.php';

$page = new Page(file_get_contents(__DIR__ . '/../docs/internals/performance.md'));
$sections = $page->sections();
$isGiven = static fn(string $option): bool => in_array($option, $argv, strict: true);
$chosen = array_diff(array_slice($argv, 1), [$isGiven('--quick') ? '--quick' : '--publish']);
if (array_filter($chosen, static fn(string $name): bool => !method_exists(__NAMESPACE__ . "\\{$name}", 'run')) !== []) {
    fwrite(STDERR, 'Give --publish or --quick, and any of these sections: ' . implode(' ', $sections) . "\n");
    exit(2);
}
Sample::$isQuick = $isGiven('--quick');

preg_match_all('/^model name\s*: (.*)$/m', file_get_contents('/proc/cpuinfo'), $processors);
preg_match('/v=(\S+)/', Process::run([Redis::program(), '--version']), $redis);
$machine = new Report();
$machine->note(vsprintf('Measured on %d cores of %s, with PHP %s, phpredis %s, Laravel %s and Redis %s.', [
    count($processors[1]),
    $processors[1][0] ?? php_uname('m'),
    PHP_VERSION,
    phpversion('redis'),
    Application::VERSION,
    $redis[1],
]));

$folder = $isGiven('--publish') ? 'docs/internals' : 'build';
is_dir(__DIR__ . "/../{$folder}") || mkdir(__DIR__ . "/../{$folder}");
$page->replace('Machine', $machine->text);
foreach ($chosen === [] ? $sections : $chosen as $section) {
    $start = time();
    [__NAMESPACE__ . "\\{$section}", 'run']($report = new Report());
    $page->replace($section, $report->text);
    // After each section, so that one that fails costs only itself.
    file_put_contents(__DIR__ . "/../{$folder}/performance.md", $page->text);
    file_put_contents(__DIR__ . "/../{$folder}/performance.svg", Chart::draw($page->tables()));
    fprintf(STDERR, "%s took %d s.\n\n", $section, time() - $start);
}
echo "Wrote {$folder}/performance.md and {$folder}/performance.svg\n";
