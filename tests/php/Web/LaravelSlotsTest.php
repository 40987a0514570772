<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** A route's slot behind nginx and FPM. Its hold is far longer than the test, so only a release frees it. */
final class LaravelSlotsTest extends TestCase
{
    public function testASlotLastsAsLongAsItsRequestHoweverThatEnds(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Redis::shared()->url(), 'WEIR_TIMEOUT_SECONDS' => '5']);
        $app->boot('
            Illuminate\Support\Facades\RateLimiter::for("one", fn () => \Weir\Laravel\Limit::concurrent(1, holdSeconds: 3600));
            Route::get("used", fn () => [\Weir\Laravel\Facades\Weir::peek("one")->used(), is_file(base_path("began"))]);
            Route::get("work/{end}", fn (string $end) => response()->stream(function () use ($end) {
                touch(base_path("began"));
                for ($ticks = 0; $ticks < 6000 && !is_file(base_path("finish")); $ticks++) {
                    echo str_repeat(" ", 8192);
                    flush();
                    usleep(10_000);
                }
                match ($end) {
                    "exception" => throw new RuntimeException(),
                    "fatal" => str_repeat("x", 1 << 30),
                    "exit" => exit(),
                    default => null,
                };
            }, headers: ["X-Accel-Buffering" => "no"]))->middleware("weir:one");');
        $site = Site::onFpm("{$app->folder}/public/index.php", $app->environment, 3, ['memory_limit' => '128M']);
        $state = static fn() => json_decode(Http::send($site->url('/api/used'))->body);

        foreach (['well', 'exception', 'fatal', 'exit', 'hang-up'] as $end) {
            array_map(unlink(...), glob("{$app->folder}/{began,finish}", GLOB_BRACE));
            $client = stream_socket_client("tcp://127.0.0.1:{$site->port}");
            fwrite($client, "GET /api/work/{$end} HTTP/1.0\r\n\r\n");
            Scratch::waitUntil("the stream for {$end}", static fn() => $state() === [1, true], 20);
            self::assertSame(429, Http::send($site->url('/api/work/well'))->status, $end);
            if ($end !== 'hang-up') {
                touch("{$app->folder}/finish");
                stream_get_contents($client);
            }
            fclose($client);
            Scratch::waitUntil("a free slot after {$end}", static fn() => $state() === [0, true], 20);
        }
    }
}
