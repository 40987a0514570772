<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use DateTimeImmutable;
use DateTimeZone;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** The streamed endpoint of examples/saas, behind nginx and PHP-FPM. */
final class MeteredApiTest extends TestCase
{
    private LaravelApp $app;
    private Site $site;

    protected function tearDown(): void
    {
        unset($this->site);
    }

    private function serve(string $store, string $routes = ''): void
    {
        $this->app = new LaravelApp(['WEIR_URL' => $store === 'redis' ? Redis::shared()->url() : Scratch::segment()]);
        // Waiting for a slot asks for the usage often.
        $this->app->boot(
            "Route::get('seen', fn() => (new App\\Account(request()->user()))->usage())->middleware('auth');\n{$routes}",
        );
        $this->site = Site::onFpm("{$this->app->folder}/public/index.php", $this->app->environment, workers: 8);
    }

    private function chat(string $plan, int $words, int $longestAnswer): array
    {
        $form = ['prompt' => str_repeat('word ', $words), 'max_tokens' => $longestAnswer];

        return [$this->site->url('/api/chat'), ["Authorization: Bearer {$plan}-token"], $form];
    }

    private function usage(string $plan, string $path = '/api/seen'): array
    {
        $response = Http::send($this->site->url($path), ["Authorization: Bearer {$plan}-token"]);

        return json_decode($response->body, associative: true, flags: JSON_THROW_ON_ERROR);
    }

    private function waitForStreams(string $plan, int $count): void
    {
        Scratch::waitUntil("{$count} streams", fn() => $this->usage($plan)['streams']['used'] === $count, 10);
    }

    /** A connection whose answer has begun. */
    private function open(string $target): mixed
    {
        $client = stream_socket_client("tcp://127.0.0.1:{$this->site->port}");
        fwrite($client, "POST {$target} HTTP/1.0\r\nAuthorization: Bearer pro-token\r\nContent-Length: 0\r\n\r\n");
        self::assertStringContainsString(' 200 ', fgets($client));
        while (!str_starts_with($line = (string) fgets($client), 'data:')) {
            self::assertNotSame('', $line, 'the stream ended early');
        }

        return $client;
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testParallelClientsPayTheTrueCostAndKeepToThePlan(string $store): void
    {
        $this->serve($store);

        // Each is estimated at 110 of 200 a minute, and takes 20.
        $first = Http::send(...$this->chat('free', 10, 100));
        self::assertSame([200, str_repeat("data: word\n\n", 10)], [$first->status, $first->body]);
        $this->waitForStreams('free', 0);
        self::assertSame([20, 20], array_column(array_slice($this->usage('free'), 2, 2), 'used'));

        // Each takes all of its estimate of 70, so two more fit.
        $responses = Http::inParallel(array_fill(0, 8, $this->chat('free', 35, 35)), 8);
        self::assertSame([200 => 2, 429 => 6], Http::tally($responses));
        $this->waitForStreams('free', 0);

        $usage = $this->usage('free', '/api/usage');
        self::assertSame(['rate', 'rows', 'tokens', 'quota', 'streams'], array_keys($usage));
        self::assertSame([5, 1000, 200, 1000, 3], array_column($usage, 'limit'));
        self::assertSame([0, 0, 160, 160, 0], array_column($usage, 'used'));
        $nextMonth = new DateTimeImmutable('first day of next month midnight', new DateTimeZone('Europe/Berlin'));
        self::assertEquals($nextMonth, new DateTimeImmutable($usage['quota']['resetsAt']));
    }

    public function testASpentMonthDeniesUntilTheBillingDay(): void
    {
        $this->serve('redis', 'Route::get("earlier", fn () => Weir::charge("ai", 998))->middleware("auth");');
        self::assertSame(
            200,
            Http::send($this->site->url('/api/earlier'), ['Authorization: Bearer free-token'])->status,
        );

        $denied = Http::send(...$this->chat('free', 2, 2));
        $usage = $this->usage('free');
        self::assertSame([429, '1000'], [$denied->status, $denied->headers['x-ratelimit-limit']]);
        self::assertSame('quota', $denied->headers['x-ratelimit-resource']);
        self::assertSame([998, 0], [$usage['quota']['used'], $usage['streams']['used']]);
        self::assertEqualsWithDelta(
            strtotime($usage['quota']['resetsAt']) - time(),
            (int) $denied->headers['retry-after'],
            60,
        );
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testThreeStreamAtOnceAndOneWhoHangsUpPaysForWhatWasSent(string $store): void
    {
        $this->serve($store);
        $long = '/api/chat?max_tokens=1500&prompt=' . str_repeat('a+', 1500);
        $clients = array_map(fn() => $this->open($long), range(1, 3));

        $others = [...array_fill(0, 4, $this->chat('pro', 1, 1)), $this->chat('enterprise', 1, 1)];
        self::assertSame([200 => 1, 429 => 4], Http::tally(Http::inParallel($others, 5)));
        self::assertSame([9000, 9000, 3], array_column(array_slice($this->usage('pro'), 2), 'used'));

        array_map(fclose(...), $clients);
        $this->waitForStreams('pro', 0);
        $tokens = $this->usage('pro')['quota']['used'];
        self::assertTrue($tokens > 4500 && $tokens < 9000, "{$tokens} are the prompts and a part of the answers");
        self::assertSame(200, Http::send(...$this->chat('pro', 1, 1))->status);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testASlotIsHeldUntilTheStreamEndsHoweverItDoes(string $store): void
    {
        $this->serve($store, 'Route::post("ends/{how}", fn (string $how) => response()->stream(function () use ($how) {
            for ($left = 1500; $left > 0 && !is_file(storage_path($how)); $left--, usleep(20_000)) {
                echo "data: more\n\n";
                ob_get_level() > 0 && ob_flush();
                flush();
            }
            ini_set("memory_limit", "64M");
            match ($how) {
                "well" => print "data: done\n\n",
                "exception" => throw new RuntimeException("The model fell over."),
                "fatal" => str_repeat("x", 1 << 30),
                "exit" => exit(),
            };
        }, headers: ["X-Accel-Buffering" => "no"]))->middleware(["auth", "weir:ai"]);
        Route::post("early", fn () => throw new LogicException("No stream."))->middleware(["auth", "weir:ai"]);');

        foreach (['well', 'exception', 'fatal', 'exit', 'hang-up'] as $how) {
            $client = $this->open("/api/ends/{$how}");
            self::assertSame(1, $this->usage('pro')['streams']['used'], $how);
            $how === 'hang-up' ? fclose($client) : $this->app->write("storage/{$how}", '');
            $this->waitForStreams('pro', 0);
        }
        self::assertSame(
            500,
            Http::send($this->site->url('/api/early'), ['Authorization: Bearer pro-token'], [])->status,
        );
        $this->waitForStreams('pro', 0);
        self::assertMatchesRegularExpression(
            '/The model fell over.*Allowed memory size.*No stream/s',
            file_get_contents("{$this->app->folder}/storage/logs/app.log"),
        );
    }
}
