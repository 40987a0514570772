<?php

declare(strict_types=1);

namespace Weir\Bench;

use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** Laravel as in production, with one route behind each defence. Each allows an address 60 requests in 10 minutes. */
final class FloodSite
{
    private const ROUTES = '<?php use Illuminate\Support\Facades\Route;
        Route::get("throttle", App\Hello::class)->middleware("throttle:60,10");
        Route::get("weir", App\Hello::class)->middleware("weir:60,10");
        foreach (["open", "guard", "guard-redis", "nginx"] as $path) Route::get($path, App\Hello::class);';

    public readonly Site $site;
    private readonly Redis $redis;

    public function __construct()
    {
        $this->redis = new Redis();
        $segment = Scratch::segment();
        [$plain, $withPackage] = [self::app($segment, hasPackage: false), self::app($segment, hasPackage: true)];
        $plain->write('public/empty.php', '<?php');
        $plain->write('public/guard.php', self::guard($segment) . ProductionApp::FRONT);
        $plain->write('public/guard-redis.php', self::guard($this->redis->url()) . ProductionApp::FRONT);

        $location = static fn(
            string $path,
            LaravelApp $app,
            string $script,
            string $more = '',
        ): string => "location = /api/{$path} { root {$app->folder}/public; {$more} rewrite ^ /{$script}.php break; fastcgi_pass fpm; }";
        $server = implode("\n", [
            $location('open', $plain, 'index'),
            $location('empty', $plain, 'empty'),
            $location('throttle', $plain, 'index'),
            $location('weir', $withPackage, 'index'),
            $location('guard', $plain, 'guard'),
            $location('guard-redis', $plain, 'guard-redis'),
            $location('nginx', $plain, 'index', 'limit_req zone=flood burst=60 nodelay; limit_req_status 429;'),
        ]);
        $this->site = Site::onNginx(
            $server,
            [],
            settings: ['opcache.file_update_protection' => '0', 'opcache.validate_timestamps' => '0'],
            // nginx would log each denial, which no other defence does.
            http: 'limit_req_zone $binary_remote_addr zone=flood:10m rate=6r/m; limit_req_log_level info;',
        );
    }

    private static function guard(string $url): string
    {
        return "<?php
            (new Weir\\Guard(trustedProxies: ['127.0.0.0/8'], exempt: ['192.0.2.0/24']))
                ->limit(new Weir\\SlidingWindowLimiter(new Weir\\Store('{$url}'), 60, 600, name: 'address'));";
    }

    private static function app(string $segment, bool $hasPackage): LaravelApp
    {
        $files = [
            'routes/api.php' => self::ROUTES,
            // APCu is the fastest store that Laravel's limiter has.
            'config/cache.php' => '<?php return ["default" => "apc", "stores" => ["apc" => ["driver" => "apc"]]];',
        ];

        return ProductionApp::make($files, $hasPackage, ['WEIR_URL' => $segment]);
    }
}
