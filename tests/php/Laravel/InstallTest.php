<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** `weir:install` in an application whose cache is the database, as a new one's is. */
final class InstallTest extends TestCase
{
    private static function app(string $env = ''): LaravelApp
    {
        $app = new LaravelApp();
        $app->write('.env', $env);
        $app->write('config/cache.php', '<?php return ["default" => "database", "stores" => [
            "database" => ["driver" => "database", "table" => "cache"],
        ]];');

        return $app;
    }

    private static function env(LaravelApp $app): string
    {
        return file_get_contents("{$app->folder}/.env");
    }

    public function testAFreshApplicationWorksWithFewKeysAndFewFiles(): void
    {
        $redis = new Redis(password: 'p${X}1');
        $app = self::app($before = "# ours\nWEIR_TIMEOUT_SECONDS=10");
        $url = 'redis://:p${X}1@127.0.0.1:' . $redis->port;
        $output = $app->mustRun('weir:install', "--url={$url}", '--fresh');
        self::assertStringNotContainsString('{X}', $output);
        self::assertStringContainsString("WEIR_SHARE_COUNTS=false\nWEIR_LEGACY_COUNTS=false", $output);
        self::assertStringStartsWith("{$before}\nWEIR_URL=", $installed = self::env($app));
        $app->mustRun('weir:install', '--fresh', "--url={$url}");
        self::assertSame(2, $app->artisan('weir:install', '--fresh', '--url=local://')[0]);
        self::assertSame($installed, self::env($app));

        $app->boot('Illuminate\Support\Facades\RateLimiter::for("two", fn () => [
                \Weir\Laravel\Limit::perMinute(9)->byIp(),
                \Weir\Laravel\Limit::perMinute(90)->by("team"),
            ]);
            Route::get("old", fn () => "")->middleware("throttle:1,1");
            Route::get("two", fn () => array_values(preg_grep("~php/laravel/src/~", get_included_files())))
                ->middleware("weir:two");');
        $files = json_decode(Http::send($app->url('/api/two', 1))->body);
        self::assertCount(2, $redis->call('KEYS', '*'));
        self::assertSame([], preg_grep('~/Compat/~', $files));
        self::assertLessThanOrEqual(15, count($files), implode("\n", $files));
        self::assertSame([200, 429], [
            Http::send($app->url('/api/old'))->status,
            Http::send($app->url('/api/old'))->status,
        ]);
    }

    public function testAnApplicationThatHasWeirKeepsItsCountsAndItsLines(): void
    {
        $app = self::app('WEIR_URL=' . Scratch::segment() . "\nWEIR_REPLACE_THROTTLE=true\n");
        $export = static fn() => Http::send($app->url('/api/export?rows=600', 1), ['Authorization: Bearer free-token']);
        self::assertSame(200, $export()->status);
        $before = self::env($app);
        $app->mustRun('weir:install', '--no-interaction');
        self::assertMatchesRegularExpression('/^\nWEIR_PREFIX=weir:\w{10}:\n$/D', substr(
            self::env($app),
            strlen($before),
        ));
        self::assertSame(429, $export()->status);
    }

    public function testItAsksAndWritesNothingUnlessTheStoreWorks(): void
    {
        $app = self::app();
        [$status, $output] = $app->artisan('weir:install', '--fresh');
        self::assertSame([2, true], [$status, str_contains($output, '--url')], $output);
        [$status, $output] = $app->artisan('weir:install', '--url=redis://127.0.0.1:' . Scratch::port());
        self::assertSame([1, false], [$status, str_contains($output, 'Admitted:')], $output);
        [$status, $output] = $app->artisan('weir:install', '--url=redsi://');
        self::assertSame([2, true], [$status, str_contains($output, 'WEIR_URL must start with')], $output);
        self::assertSame('', self::env($app));

        $answers = "yes\n" . ($url = Scratch::segment()) . "\n";
        $command = 'printf %s "$0" | "$1" artisan weir:install';
        Process::run(['sh', '-c', $command, $answers, PHP_BINARY], $app->environment, $app->folder);
        self::assertMatchesRegularExpression("~WEIR_URL={$url}\n.*WEIR_REPLACE_THROTTLE=true~s", self::env($app));
    }

    #[TestWith(["WEIR_URL=null\nWEIR_PREFIX=(null)\n"])]
    #[TestWith(["WEIR_URL=\r\nexport WEIR_PREFIX=\"\"\r\nWEIR_REPLACE_THROTTLE=empty"])]
    public function testAVariableThatLaravelReadsAsEmptyIsSet(string $env): void
    {
        $app = self::app($env);
        $app->mustRun('weir:install', '--fresh', '--url=' . ($url = Scratch::segment()));
        $about = json_decode($app->mustRun('about', '--only=weir', '--json'))->weir;
        self::assertSame(["{$url} (this host only)", 'yes'], [$about->store, $about->replaces_throttle]);
        self::assertStringContainsString('as configured', $about->prefix);
    }

    public function testItAddsNothingThatWouldNotLimit(): void
    {
        $app = self::app();
        $install = static fn(string $url = 'local://') => $app->artisan('weir:install', '--fresh', "--url={$url}")[1];
        self::assertStringContainsString('limits nothing', $install('memory://'));
        $app->environment['WEIR_URL'] = 'null';
        self::assertStringContainsString('empty WEIR_URL', $install());
        unset($app->environment['WEIR_URL']);
        $app->mustRun('config:cache');
        self::assertStringContainsString('config:clear', $install());
        self::assertSame('', self::env($app));
    }

    public function testItAddsNothingThatAPublishedConfigWouldIgnore(): void
    {
        $app = self::app();
        $app->mustRun('vendor:publish', '--provider=Weir\Laravel\WeirServiceProvider');
        $published = file_get_contents($file = "{$app->folder}/config/weir.php");
        foreach (['WEIR_URL', 'WEIR_REPLACE_THROTTLE'] as $name) {
            file_put_contents($file, str_replace("'{$name}'", "'OUR_OWN'", $published));
            [$status, $output] = $app->artisan('weir:install', '--fresh', '--url=local://');
            self::assertSame([1, true], [$status, str_contains($output, "would ignore {$name}")], $output);
            self::assertSame('', self::env($app));
        }
        file_put_contents($file, $published);
        $app->mustRun('weir:install', '--fresh', '--url=local://');
        self::assertStringContainsString('WEIR_REPLACE_THROTTLE=true', self::env($app));
    }

    public function testAnApplicationOnRedisIsNotAsked(): void
    {
        $app = self::app();
        $port = Redis::shared()->port;
        $app->boot("config([
            'session.driver' => 'redis',
            'database.redis' => ['default' => ['host' => '127.0.0.1', 'port' => {$port}]],
        ]);");
        self::assertStringContainsString(":{$port}", $app->mustRun('weir:install', '--fresh', '--no-interaction'));
        self::assertStringContainsString("WEIR_CONNECTION=default\n", self::env($app));
    }
}
