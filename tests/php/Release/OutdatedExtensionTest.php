<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Build;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;

/** This build's Laravel package on the last release's extension, as when workers have not been restarted. */
final class OutdatedExtensionTest extends TestCase
{
    public function testWhateverWeirLimitsFailsAndSaysWhatToUpgrade(): void
    {
        $app = new LaravelApp(Build::lastRelease()->environment() + ['WEIR_REPLACE_RATE_LIMITER' => 'true']);
        $app->boot('
            use Illuminate\Support\Facades\RateLimiter;
            RateLimiter::for("month", fn () => \Weir\Laravel\Limit::perMonth(5));
            Route::get("month", fn () => "ok")->middleware("weir:month");
            Route::get("hit", fn () => RateLimiter::hit("key"));
            Route::get("free", fn () => "ok");');
        $advice = 'needs version 0.4 or later of the weir PHP extension, and 0.3.0 is loaded';

        foreach (['month', 'hit'] as $path) {
            $app->write('storage/logs/app.log', '');
            self::assertSame(500, Http::send($app->url("/api/{$path}", 1))->status);
            self::assertStringContainsString($advice, file_get_contents("{$app->folder}/storage/logs/app.log"));
        }
        self::assertSame(200, Http::send($app->url('/api/free'))->status);
        [$status, $output] = $app->artisan('weir:status');
        self::assertSame([2, true], [$status, str_contains($output, $advice)], $output);
    }
}
