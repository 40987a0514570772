<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** examples/saas, over HTTP, with parallel clients and several workers. */
final class DeployedTest extends TestCase
{
    private static function app(string $store, array $environment = []): LaravelApp
    {
        return new LaravelApp(
            $environment + ['WEIR_URL' => $store === 'redis' ? Redis::shared()->url() : Scratch::segment()],
        );
    }

    private static function burst(LaravelApp $app, int $times, string $path, string $token, ?array $form = null): array
    {
        $requests = array_map(
            static fn() => [$app->url($path, 16), ["Authorization: Bearer {$token}"], $form],
            range(1, $times),
        );

        return Http::tally(Http::inParallel($requests, 16));
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testPlansCostsAndTheLoginHoldUnderParallelClients(string $store): void
    {
        $app = self::app($store);
        self::assertSame([200 => 5, 429 => 3], self::burst($app, 8, '/api/reports', 'free-token'));
        self::assertSame([200 => 2, 429 => 6], self::burst($app, 8, '/api/export?rows=4000', 'pro-token'));
        self::assertSame([200 => 1], self::burst($app, 1, '/api/export?rows=2000', 'pro-token'));
        self::assertSame([200 => 16], self::burst($app, 16, '/api/export?rows=999999', 'enterprise-token'));

        $login = static fn(int $times, string $user, string $password) => self::burst($app, $times, '/api/login', '', [
            'email' => "{$user}@example.com",
            'password' => $password,
        ]);
        self::assertSame(
            [401 => 5, 429 => 11],
            $login(16, 'free', 'guess'),
            'only five guesses reach the slow password check',
        );
        self::assertSame([429 => 1], $login(1, 'FREE', 'correct-horse'));
        self::assertSame([[401 => 4], [200 => 1], [401 => 1, 429 => 4]], [
            $login(4, 'pro', 'guess'),
            $login(1, 'pro', 'correct-horse'),
            $login(5, 'pro', 'guess'),
        ]);
        self::assertSame([401 => 40, 429 => 10], self::burst($app, 50, '/api/reports', 'wrong'));
    }

    public function testCachedRoutesAndConfigWork(): void
    {
        $app = self::app('local', ['WEIR_REPLACE_THROTTLE' => 'true']);
        $app->boot("Route::get('old', fn () => 'ok')->middleware('throttle:login');");
        $app->mustRun('config:cache');
        $app->mustRun('route:cache');
        $app->environment = [];

        self::assertSame([200 => 5, 429 => 1], self::burst($app, 6, '/api/reports', 'free-token'));
        self::assertArrayHasKey('x-ratelimit-reset', Http::send($app->url('/api/old'))->headers);
        self::assertMatchesRegularExpression(
            '~Store[ .]+local://weir-test-\w+ \(this host only\)~',
            $app->mustRun('about'),
        );
    }

    public function testTheTestingEnvironmentStillLimitsBehindAWebServer(): void
    {
        self::assertSame(
            [200 => 5, 429 => 1],
            self::burst(self::app('local', ['APP_ENV' => 'testing']), 6, '/api/reports', 'free-token'),
        );
    }

    public function testAMissingExtensionGivesTheInstallCommand(): void
    {
        $settings = Scratch::folder();
        foreach (preg_grep('/weir\.ini$/', glob(getenv('PHP_INI_SCAN_DIR') . '/*.ini'), PREG_GREP_INVERT) as $file) {
            copy($file, "{$settings}/" . basename($file));
        }
        $app = self::app('local', ['PHP_INI_SCAN_DIR' => $settings]);
        self::assertStringContainsString('not loaded', $app->mustRun('about'));
        self::assertSame(500, Http::send($app->url('/api/reports', 1))->status);
        self::assertStringContainsString('sudo make install', file_get_contents("{$app->folder}/storage/logs/app.log"));
    }
}
