<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** The release's example application twice: on its own package and extension, and on this build's. */
final class LaravelTest extends TestCase
{
    #[TestWith(['0.1', 'local'])]
    #[TestWith(['0.1', 'redis'])]
    #[TestWith(['0.1', 'the cache connection'])]
    #[TestWith(['0.2', 'local'])]
    #[TestWith(['0.2', 'redis'])]
    #[TestWith(['0.2', 'the cache connection'])]
    public function testOldAndNewWorkersShareEachCount(string $release, string $store): void
    {
        $deploy = new Deploy();
        $environment =
            [
                'APP_ENV' => 'production',
                'APP_KEY' => 'base64:' . base64_encode(random_bytes(32)),
                'WEIR_REPLACE_THROTTLE' => 'true',
                'WEIR_TIMEOUT_SECONDS' => '30',
                'WEIR_ON_FAILURE' => 'throw',
            ] + ($store === 'redis' ? ['WEIR_URL' => Redis::shared()->url()] : []);
        $routes = 'require ' . var_export(__DIR__ . '/routes.php', return: true) . ';';
        [$old, $new] = array_map(static fn($side) => Site::onBuiltInServers(
            self::application($side, $routes, $store === 'the cache connection') . '/public/index.php',
            $environment + $deploy->environment($side),
            2,
        ), [$release, 'new']);
        foreach ([$release => $old[0], 'new' => $new[0]] as $side => $site) {
            $about = json_decode($body = Http::send($site->url('/api/about'))->body);
            self::assertSame($side !== '0.1', $about->hasLocalDirectory ?? null, $body);
            self::assertStringStartsWith(Deploy::source($side) . '/php/', $about->package);
        }

        $counts = [];
        foreach ($about->paths as $path) {
            $requests = static fn(Site ...$sites) => array_map(static fn($site) => [$site->url(
                "/api/{$path}",
            )], $sites);
            $before = Http::inParallel($requests(...$old, ...$old, ...$old), 2);
            $first = Http::send($new[0]->url("/api/{$path}"));
            $race = Http::inParallel(
                array_merge(...array_fill(0, 6, $requests($old[0], $new[0], $old[1], $new[1]))),
                4,
            );
            $counts[$path] = [
                'left after 7' =>
                    (24 * (int) $first->headers['x-ratelimit-remaining']) / (int) $first->headers['x-ratelimit-limit'],
                'answers' => Http::tally([...$before, $first, ...$race]),
            ];
        }
        self::assertSame(array_fill_keys($about->paths, [
            'left after 7' => 17,
            'answers' => [200 => 24, 429 => 7],
        ]), $counts);
    }

    /** @param string $routes The code of its routes file. */
    public static function application(string $side, string $routes, bool $cachesInRedis = false): string
    {
        $folder = Scratch::folder();
        Process::run(['cp', '-R', Deploy::source('0.1') . '/examples/saas/.', $folder]);
        mkdir("{$folder}/vendor/composer", recursive: true);
        $package = file_get_contents(Deploy::source($side) . '/composer.json');
        $classes =
            Deploy::source($side)
            . '/'
            . json_decode($package, associative: true)['autoload']['psr-4']['Weir\\Laravel\\'];
        $php = static fn(mixed $value) => var_export($value, return: true);
        $redis = ['host' => '127.0.0.1', 'port' => Redis::shared()->port];

        $files = [
            '.env' => '',
            'routes/api.php' => "<?php {$routes}",
            'vendor/composer/installed.json' => "[{$package}]",
            'vendor/autoload.php' => "<?php
                spl_autoload_register(function (\$class) {
                    foreach ({$php([
                        'App\\' => "{$folder}/app",
                        'Weir\\Laravel\\' => $classes,
                    ])} as \$space => \$folder) {
                        \$file = \"{\$folder}/\" . strtr(substr(\$class, strlen(\$space)), '\\\\', '/') . '.php';
                        str_starts_with(\$class, \$space) && is_file(\$file) && require \$file;
                    }
                });
                require_once {$php(dirname(__DIR__, 2) . '/autoload.php')};",
        ];
        // As Laravel's own skeleton sets them, prefixes included.
        $files += !$cachesInRedis
            ? []
            : [
                'config/cache.php' => "<?php return {$php([
                    'default' => 'redis',
                    'prefix' => 'saas_cache_',
                    'stores' => ['redis' => ['driver' => 'redis', 'connection' => 'cache']],
                ])};",
                'config/database.php' => "<?php return {$php([
                    'redis' => [
                        'client' => 'phpredis',
                        'options' => ['cluster' => 'redis', 'prefix' => 'saas_database_'],
                        'default' => $redis + ['database' => '0'],
                        'cache' => $redis + ['database' => '1'],
                    ],
                ])};",
            ];
        foreach ($files as $path => $content) {
            file_put_contents("{$folder}/{$path}", $content);
        }

        return $folder;
    }
}
