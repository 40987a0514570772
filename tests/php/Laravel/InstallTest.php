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

    private static function about(LaravelApp $app): object
    {
        return json_decode($app->mustRun('about', '--only=weir', '--json'))->weir;
    }

    private static function limited(LaravelApp $app, int $times): array
    {
        return array_map(static fn() => Http::send($app->url('/api/old', 1))->status, range(1, $times));
    }

    public function testAFreshApplicationWorksWithFewKeysAndNoMigration(): void
    {
        $redis = new Redis(password: 'p${X}1');
        $app = self::app($before = "# ours\nWEIR_TIMEOUT_SECONDS=10");
        $url = 'redis://:p${X}1@127.0.0.1:' . $redis->port;
        self::assertStringNotContainsString('{X}', $app->mustRun('weir:install', "--url={$url}", '--fresh'));
        self::assertStringStartsWith("{$before}\nWEIR_URL=", self::env($app));
        self::assertSame("\nWEIR_URL=\n", file_get_contents("{$app->folder}/.env.example"));
        $written = static fn() => [self::env($app), file_get_contents("{$app->folder}/config/weir.php")];
        $installed = $written();
        $app->mustRun('weir:install', '--fresh', '--force', "--url={$url}");
        self::assertSame(2, $app->artisan('weir:install', '--fresh', '--url=local://')[0]);
        self::assertSame($installed, $written());

        $app->boot('Illuminate\Support\Facades\RateLimiter::for("two", fn () => [
                \Weir\Laravel\Limit::perMinute(9)->byIp(),
                \Weir\Laravel\Limit::perMinute(90)->by("team"),
            ]);
            Route::get("old", fn () => "")->middleware("throttle:1,1");
            Route::get("two", fn () => array_values(preg_grep("~php/laravel/src/~", get_included_files())))
                ->middleware("weir:two");');
        $files = json_decode(Http::send($app->url('/api/two', 1))->body);
        self::assertCount(2, $redis->call('KEYS', '*'));
        self::assertSame([], preg_grep('~/Migrate/~', $files));
        self::assertSame([200, 429], self::limited($app, 2));
    }

    public function testACloneBehavesAsItsAuthorsCopyAndEachEnvironmentCountsApart(): void
    {
        $author = self::app();
        $author->write('.env.example', "APP_NAME=Shop\n");
        $author->mustRun('weir:install', '--no-interaction', '--url=' . ($url = Scratch::segment()));
        $copy = static function (array $environment) use ($author): LaravelApp {
            $app = clone $author;
            $app->environment = $environment + ['APP_KEY' => 'base64:' . base64_encode(random_bytes(32))];

            return $app;
        };
        $author->boot('Illuminate\Support\Facades\RateLimiter::for("rows", fn () => \Weir\Laravel\Limit::perDay(10)->cost(6));
            Route::get("old", fn () => "")->middleware("throttle:rows");');
        copy("{$author->folder}/.env.example", "{$author->folder}/.env");

        self::assertSame([200, 429], self::limited($copy(['APP_ENV' => 'local']), 2), 'a teammate');
        self::assertSame([500], self::limited($copy(['APP_ENV' => 'production']), 1), 'production names no store');
        $deployed = static fn(array $environment) => self::limited($copy($environment + ['WEIR_URL' => $url]), 1);
        self::assertSame([200], $deployed(['APP_ENV' => 'staging']));
        self::assertSame([200], $deployed(['APP_ENV' => 'production']));
        self::assertSame([200], $deployed(['APP_ENV' => 'production', 'REDIS_PREFIX' => '{second}']));
        self::assertSame([429], $deployed(['APP_ENV' => 'production', 'APP_NAME' => 'Renamed']));
    }

    public function testAnApplicationsTestRaisesALoginsCountThroughTheRateLimiter(): void
    {
        $app = new LaravelApp(['APP_ENV' => 'testing']);
        $app->mustRun('weir:install', '--fresh');
        $app->boot('use Illuminate\Support\Facades\{Artisan, RateLimiter};
            RateLimiter::for("sign-in", fn ($request) => Illuminate\Cache\RateLimiting\Limit::perMinute(5)
                ->by("{$request->email}|{$request->ip()}"));
            Route::post("sign-in", fn () => "")->middleware("throttle:sign-in");
            Artisan::command("try", function () {
                $post = fn ($email) => app()->handle(Illuminate\Http\Request::create("/api/sign-in", "POST", ["email" => $email]));
                RateLimiter::increment($key = md5("sign-inada|127.0.0.1"), amount: 5);
                echo $post("ada")->getStatusCode(), " ", $post("bob")->getStatusCode(), " ";
                RateLimiter::clear($key);
                echo $post("ada")->getStatusCode();
            });');
        self::assertSame('429 200 200', $app->mustRun('try'));
    }

    #[TestWith(['echo no | "$0" artisan weir:install'])]
    #[TestWith(['"$0" artisan weir:install --no-interaction'])]
    public function testAnApplicationThatHasWeirKeepsItsCountsAndItsLines(string $command): void
    {
        $app = self::app('WEIR_URL=' . Scratch::segment() . "\nWEIR_REPLACE_THROTTLE=true\n");
        $export = static fn() => Http::send($app->url('/api/export?rows=600', 1), ['Authorization: Bearer free-token']);
        self::assertSame(200, $export()->status);
        $before = [self::env($app), self::about($app)];
        Process::run(['sh', '-c', $command, PHP_BINARY], $app->environment, $app->folder);
        self::assertFileExists("{$app->folder}/config/weir.php");
        self::assertEquals($before, [self::env($app), self::about($app)]);
        self::assertSame(429, $export()->status);
    }

    public function testAChosenPrefixMakesTheDefaultAnswerNo(): void
    {
        $app = self::app("WEIR_PREFIX=ours:\n");
        $app->mustRun('weir:install', '--no-interaction');
        $about = self::about($app);
        self::assertSame(['no', '"ours:" (as configured)'], [$about->replaces_throttle, $about->prefix]);
    }

    public function testItAsksAndWritesNothingUnlessTheStoreWorks(): void
    {
        $app = self::app();
        [$status, $output] = $app->artisan('weir:install', '--fresh');
        self::assertSame([2, true], [$status, str_contains($output, '--url')], $output);
        [$status, $output] = $app->artisan('weir:install', '--json', '--url=redis://127.0.0.1:' . Scratch::port());
        self::assertSame([1, true], [$status, str_contains($output, '"error": ')], $output);
        [$status, $output] = $app->artisan('weir:install', '--url=redsi://');
        self::assertSame([2, true], [$status, str_contains($output, 'WEIR_URL must start with')], $output);
        self::assertSame(['', false], [self::env($app), is_file("{$app->folder}/config/weir.php")]);

        $answers = "\n" . ($url = Scratch::segment()) . "\n";
        $command = 'printf %s "$0" | "$1" artisan weir:install';
        Process::run(['sh', '-c', $command, $answers, PHP_BINARY], $app->environment, $app->folder);
        self::assertSame("\nWEIR_URL={$url}\n", self::env($app));
        self::assertSame(['yes', 'yes'], [
            ($about = self::about($app))->replaces_throttle,
            $about->replaces_ratelimiter,
        ]);
    }

    #[TestWith(["WEIR_URL=null\nWEIR_PREFIX=(null)\n"])]
    #[TestWith(["WEIR_URL=\r\nexport WEIR_PREFIX=\"\"\r\nWEIR_REPLACE_THROTTLE=empty"])]
    public function testAVariableThatLaravelReadsAsEmptyIsSet(string $env): void
    {
        $app = self::app($env);
        $app->mustRun('weir:install', '--fresh', '--url=' . ($url = Scratch::segment()));
        self::assertSame(1, substr_count(self::env($app), 'WEIR_URL'));
        $about = self::about($app);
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

    public function testAPublishedConfigStaysUnlessItIsForced(): void
    {
        $app = self::app();
        $app->write('config/weir.php', $ours = '<?php return ["url" => env("OUR_OWN")];');
        [$status, $output] = $app->artisan('weir:install', '--fresh', '--url=local://');
        self::assertSame([1, true], [$status, str_contains($output, 'would ignore WEIR_URL')], $output);
        self::assertStringContainsString('--force', $app->mustRun('weir:install', '--fresh'));
        self::assertSame(['', $ours], [self::env($app), file_get_contents("{$app->folder}/config/weir.php")]);
        $app->mustRun('weir:install', '--fresh', '--force', '--url=local://');
        self::assertSame('yes', self::about($app)->replaces_throttle);
    }

    public function testAnApplicationWhoseCacheIsOnOneHostIsNotAsked(): void
    {
        $app = new LaravelApp();
        $app->mustRun('weir:install', '--fresh');
        self::assertSame(['', false], [self::env($app), is_file("{$app->folder}/.env.example")]);
    }

    #[TestWith(['', false])]
    #[TestWith(['/0', true])]
    public function testOneRedisUrlServesBothConnections(string $database, bool $warns): void
    {
        $redis = new Redis();
        $app = new LaravelApp(['REDIS_URL' => "redis://127.0.0.1:{$redis->port}{$database}"]);
        $app->write('config/cache.php', '<?php return ["default" => "redis", "stores" => [
            "redis" => ["driver" => "redis", "connection" => "cache"],
        ]];');
        $app->write('config/database.php', '<?php return ["redis" => [
            "default" => ["url" => env("REDIS_URL"), "database" => "0"],
            "cache" => ["url" => env("REDIS_URL"), "database" => "1"],
        ]];');
        $output = $app->mustRun('weir:install', '--fresh');
        self::assertStringContainsString(":{$redis->port}/0 works", $output);
        self::assertSame([$warns, ''], [str_contains($output, 'cache:clear'), self::env($app)]);
        self::assertStringNotContainsString('WEIR_CONNECTION', $output);
        $advised = $app->mustRun('weir:install', "--url=redis://127.0.0.1:{$redis->port}/2");
        self::assertStringNotContainsString('cache:clear', $advised);
    }
}
