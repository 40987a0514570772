<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Illuminate\Contracts\Console\Kernel;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Bootstrap\LoadConfiguration;
use Illuminate\Foundation\Testing\TestCase;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\Facades\Route;
use Illuminate\Testing\TestResponse;

/** Runs the example application inside the test's own process, as an application's own tests do. */
abstract class LaravelTestCase extends TestCase
{
    /** @var array<string, mixed> */
    private array $settings = [];

    public function createApplication(): Application
    {
        static $skeleton = null;
        $skeleton ??= new LaravelApp();
        require_once "{$skeleton->folder}/vendor/autoload.php";

        $app = require "{$skeleton->folder}/bootstrap/app.php";
        $app->afterBootstrapping(LoadConfiguration::class, function (Application $app) use ($skeleton): void {
            $app['config']->set(
                $this->settings
                + [
                    'app.env' => 'testing',
                    'app.key' => $skeleton->environment['APP_KEY'],
                    'cache.default' => 'array',
                    'cache.stores.array' => ['driver' => 'array'],
                ],
            );
            $app['env'] = $app['config']['app.env'];
        });
        $app->make(Kernel::class)->bootstrap();

        return $app;
    }

    protected function setUp(): void
    {
        parent::setUp();
        $this->travelTo(now()->setTimestamp(1_800_000_000)->startOfSecond());
    }

    protected function tearDown(): void
    {
        parent::tearDown();
        $this->dropLaravelsHandlers();
    }

    /** Starts the application again with these config values. */
    protected function reboot(array $settings): void
    {
        $this->settings = $settings;
        $this->dropLaravelsHandlers();
        Facade::clearResolvedInstances();
        $this->refreshApplication();
    }

    /** As `reboot`, but outside of the testing environment, so that the configured store applies. */
    protected function deploy(array $settings): void
    {
        $this->reboot($settings + ['app.env' => 'production']);
    }

    protected function route(string|array $middleware, ?callable $action = null): string
    {
        $path = '/' . Scratch::name();
        Route::any($path, $action ?? static fn() => 'ok')->middleware($middleware);

        return $path;
    }

    protected function getFrom(string $address, string $path): TestResponse
    {
        return $this->call('GET', $path, server: ['REMOTE_ADDR' => $address]);
    }

    /** @return list<int> */
    protected function statuses(string $path, int $times): array
    {
        return array_map(fn() => $this->get($path)->getStatusCode(), range(1, $times));
    }

    /** Laravel 10 leaves them installed, which PHPUnit reports. */
    private function dropLaravelsHandlers(): void
    {
        $handler = set_exception_handler(null);
        restore_exception_handler();
        if ($handler !== null) {
            restore_exception_handler();
            restore_error_handler();
        }
    }
}
