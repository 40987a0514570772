<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Site;

/** Holds each release's Laravel package, and this one, to the table in state-names.php. */
final class StateNamesTest extends TestCase
{
    #[TestWith(['0.1'])]
    #[TestWith(['0.2'])]
    #[TestWith(['new'])]
    #[TestWith(['fresh'])]
    public function testEachLimitIsStoredUnderItsFrozenNames(string $side): void
    {
        [$redis, $build] = [new Redis(), $side === 'fresh' ? 'new' : $side];
        $table = var_export(__DIR__ . '/state-names.php', return: true);
        // Slots last only while the route runs, so it is the route that reads the keys.
        $routes = "\$row = (require {$table})[\$_GET['row']];
            isset(\$row['limits']) && Illuminate\\Support\\Facades\\RateLimiter::for('api', \$row['limits']);
            Illuminate\\Support\\Facades\\Route::get('keys', function () {
                fwrite(\$redis = stream_socket_client('127.0.0.1:{$redis->port}'), \"KEYS *\\r\\nFLUSHALL\\r\\nQUIT\\r\\n\");
                return stream_get_contents(\$redis);
            })->middleware(\$row['middleware'] ?? 'weir:api');
            request()->server->set('REMOTE_ADDR', '2001:db8::1');";
        $script = LaravelTest::application($build, $routes) . '/public/index.php';
        $environment =
            (new Deploy())->environment($build)
            + [
                'APP_ENV' => 'production',
                'APP_KEY' => 'key',
                'WEIR_URL' => $redis->url(),
                'WEIR_REPLACE_THROTTLE' => 'true',
                'WEIR_TIMEOUT_SECONDS' => '30',
            ]
            + ($side === 'fresh' ? ['WEIR_SHARE_COUNTS' => 'false', 'WEIR_LEGACY_COUNTS' => 'false'] : []);
        $prefix = 'weir:' . substr(hash('sha256', "SaaS example\0key"), 0, 10) . ':';

        [$sites, $expected, $stored] = [[], [], []];
        foreach (require __DIR__ . '/state-names.php' as $title => $row) {
            if ($side === '0.1' && isset($row['since'])) {
                continue;
            }
            $replaces = ['WEIR_REPLACE_RATE_LIMITER' => isset($row['replacesRateLimiter']) ? 'true' : 'false'];
            $site = $sites[implode('', $replaces)] ??= Site::onBuiltInServers($script, $replaces + $environment, 1)[0];
            $response = Http::send($site->url('/api/keys?row=' . urlencode($title)));
            self::assertSame(200, $response->status, "{$title}: {$response->body}");
            $stored[$title] = preg_grep('/^weir:/', explode("\r\n", $response->body));
            foreach ($row['states'] as [$name, $key, $sides]) {
                if (in_array($side, $sides, strict: true)) {
                    $expected[$title][] = "{$prefix}{:" . substr(hash('sha256', $key), 0, 32) . "}{$name}";
                }
            }
            sort($stored[$title]);
            sort($expected[$title]);
        }
        self::assertSame($expected, $stored);
    }
}
