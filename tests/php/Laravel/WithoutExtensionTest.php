<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use ReflectionClass;
use ReflectionMethod;
use ReflectionProperty;
use Weir\Laravel\Limiters;
use Weir\Laravel\StandIn;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Scratch;

/** examples/saas on a PHP that has not loaded the extension. */
final class WithoutExtensionTest extends TestCase
{
    private const ROUTES = <<<'PHP'
        use Illuminate\Support\Facades\RateLimiter;
        use Weir\Laravel\Limit;
        RateLimiter::for('kinds', fn () => [
            Limit::perMinute(2)->byIp()->onFailure(Weir\OnFailure::Deny)->lease(0.05),
            Limit::perHour(3)->byIp()->tokenBucket(),
            Limit::perMinute(1)->byIp()->shadow(),
            Limit::concurrent(1)->byIp(),
            Limit::perPeriod(Weir\Period::Day, 1)->byIp(),
        ]);
        Route::get('weir', fn () => '')->middleware('weir:kinds,cost=1');
        Route::get('throttle', fn () => '')->middleware('throttle:kinds');
        Route::get('numeric', fn () => '')->middleware(['weir.early:9,1', 'weir:2,1,algorithm=token-bucket']);
        Route::get('shadow', fn () => '')->middleware('weir:1,1,shadow=true');
        Route::get('hit', fn () => RateLimiter::attempt('key', 2, fn () => 'ok') ?: abort(429));
        Route::get('job', function () {
            $job = new class { public function release($seconds) { abort(429, $seconds); } };

            return (new Weir\Laravel\Jobs\RateLimited('kinds'))->handle($job, fn () => 'ran');
        });
        Route::get('facade', function () {
            $facade = Weir\Laravel\Facades\Weir::class;
            $facade::charge('kinds', 9);
            $facade::settle('tokens', 9);
            $facade::attempt('kinds')->refund();

            return [
                $facade::block('kinds', 60) && $facade::attempt('kinds')->allowed && $facade::attempt('1,1')->allowed,
                $facade::unblock('kinds') && $facade::reset('kinds') && $facade::decision() instanceof Weir\Decision,
                array_column($facade::peek('kinds')->parts(), 'remaining'),
            ];
        });
        PHP;

    private static function app(string $environment, string $replaces): LaravelApp
    {
        $settings = Scratch::folder();
        foreach (preg_grep('/weir\.ini$/', glob(getenv('PHP_INI_SCAN_DIR') . '/*.ini'), PREG_GREP_INVERT) as $file) {
            copy($file, "{$settings}/" . basename($file));
        }
        $app = new LaravelApp([
            'PHP_INI_SCAN_DIR' => $settings,
            'APP_ENV' => $environment,
            'WEIR_REPLACE_THROTTLE' => $replaces,
            'WEIR_REPLACE_RATE_LIMITER' => $replaces,
        ]);
        $app->write('more.php', "<?php use Illuminate\\Support\\Facades\\Route;\n" . self::ROUTES);
        $app->boot('require base_path("more.php");');

        return $app;
    }

    public function testALoginIsLimitedByItsName(): void
    {
        $app = self::app('local', 'false');
        $app->write('more.php', '<?php use Illuminate\Support\Facades\{RateLimiter, Route};
            RateLimiter::for("in", fn ($request) => Weir\Laravel\Limit::perMinute(1)->byLogin($request->name)->lockout(9));
            Route::get("in", fn () => Weir\Laravel\Facades\Weir::decision("account")?->refund())->middleware("weir:in");');
        $status = static fn(string $name) => Http::send($app->url("/api/in?name={$name}", 1))->status;

        self::assertSame([200, 429, 200], array_map($status, ['ada', 'ADA', 'bob']));
    }

    #[TestWith(['local', 'true'])]
    #[TestWith(['testing', 'false'])]
    public function testLaravelsLimiterStandsInWithOneWarning(string $environment, string $replaces): void
    {
        $app = self::app($environment, $replaces);
        $send = static fn(string $path, ?array $form = null) => Http::send(
            $app->url("/api/{$path}", 1),
            ['Authorization: Bearer free-token'],
            $form,
        );
        foreach (['weir', 'throttle', 'numeric', 'hit', 'job', 'shadow'] as $path) {
            self::assertSame(
                [200, 200, $path === 'shadow' ? 200 : 429],
                array_map(static fn() => $send($path)->status, range(1, 3)),
                $path,
            );
            $app->mustRun('cache:clear');
        }
        self::assertSame('[true,true,[2,3,1,1,1]]', $send('facade')->body);
        self::assertSame("data: hello\n\n", $send('chat', ['prompt' => 'hello'])->body);
        self::assertSame(
            [10, 1000, 200, 1000, 3],
            array_column(json_decode($send('usage')->body, associative: true), 'limit'),
        );

        $log = file("{$app->folder}/storage/logs/app.log");
        self::assertCount(1, $log);
        self::assertMatchesRegularExpression('/WARNING: The weir PHP extension is not loaded.*make install/', $log[0]);
        self::assertSame(2, $app->artisan('weir:status')[0]);
    }

    #[TestWith(['production'])]
    #[TestWith(['staging'])]
    public function testAnywhereElseItRefusesAndSaysHowToInstall(string $environment): void
    {
        $app = self::app($environment, 'true');
        $paths = ['weir', 'throttle', 'numeric', 'hit', 'job', 'shadow', 'facade'];
        foreach ($paths as $path) {
            self::assertSame(500, Http::send($app->url("/api/{$path}", 1))->status, $path);
        }
        $errors = preg_grep('/ERROR/', file("{$app->folder}/storage/logs/app.log"));
        self::assertSame(
            [],
            preg_grep('/extension is not loaded.*(make install|Dockerfile)/', $errors, PREG_GREP_INVERT),
        );
        self::assertCount(count($paths), $errors);
    }

    public function testATestThatNeedsWeirsCountsIsSkipped(): void
    {
        $app = self::app('testing', 'true');
        $app->write('aids.php', <<<'PHP'
            <?php
            use Weir\Laravel\Facades\Weir;
            class_exists(PHPUnit\Framework\Assert::class) || require 'PHPUnit/Autoload.php';
            Weir::disable();
            $limiter = app(Illuminate\Cache\RateLimiter::class);
            echo 'ran ', $limiter->attempt('key', 1, fn () => 1) + $limiter->attempt('key', 1, fn () => 1);
            foreach ([Weir::exhaust(...), Weir::assertDenied(...), fn () => Weir::denial()] as $aid) {
                try {
                    $aid('ip');
                } catch (PHPUnit\Framework\SkippedTest $skipped) {
                    echo "skipped: {$skipped->getMessage()}\n";
                }
            }
            PHP);
        $app->boot('require base_path("aids.php");');
        self::assertStringContainsString('ran 2', $output = $app->mustRun('env'));
        self::assertSame(3, substr_count($output, 'skipped: The weir PHP extension is not loaded'));
    }

    public function testTheStandInsHaveAllThatTheyStandInFor(): void
    {
        $members = static fn(string $class) => array_column([
            ...(new ReflectionClass($class))->getProperties(ReflectionProperty::IS_PUBLIC),
            ...array_filter(
                (new ReflectionClass($class))->getMethods(ReflectionMethod::IS_PUBLIC),
                static fn($method) => $method->class === $class && !str_starts_with($method->name, '__'),
            ),
        ], 'name');
        self::assertEqualsCanonicalizing($members(\Weir\Decision::class), $members(StandIn\Decision::class));
        self::assertEqualsCanonicalizing($members(Limiters::class), $members(StandIn\Limiters::class));
        foreach ([
            \Weir\OnFailure::class => StandIn\OnFailure::class,
            \Weir\Period::class => StandIn\Period::class,
        ] as $enum => $standIn) {
            self::assertSame(
                array_column($enum::cases(), 'value', 'name'),
                array_column($standIn::cases(), 'value', 'name'),
            );
        }
    }

    public function testTheSettingsForPhpStanLeadToTheStubs(): void
    {
        $root = dirname(__DIR__, 3);
        $settings = "{$root}/" . json_decode(file_get_contents("{$root}/composer.json"))->extra->phpstan->includes[0];
        preg_match('/scanFiles:\s+- (\S+)/', file_get_contents($settings), $scanned);
        self::assertStringContainsString('final class Store', file_get_contents(dirname($settings) . "/{$scanned[1]}"));
    }
}
