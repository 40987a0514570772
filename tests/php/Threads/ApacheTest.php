<?php

declare(strict_types=1);

namespace Weir\Tests\Threads;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** Requests that run at once on the threads of one process. */
final class ApacheTest extends WeirTestCase
{
    private const LIMITERS = [
        'sliding' => 'SlidingWindowLimiter($store, 5000, 1e8)',
        'counter' => 'SlidingWindowCounterLimiter($store, 5000, 315576000)',
        'fixed' => 'FixedWindowLimiter($store, 5000, 1e8, aligned: false)',
        'bucket' => 'TokenBucketLimiter($store, 5000, 1e-4)',
    ];
    private const ENDINGS = [
        'return' => '',
        'exit' => 'exit;',
        'exception' => 'throw new \Exception("expected");',
        'memory limit' => 'ini_set("memory_limit", "4M"); str_repeat("x", 1 << 30);',
        'time limit in a wait' => 'set_time_limit(1); $slots->wait("key", 20, cost: 3);',
    ];

    private static Apache $apache;

    public static function setUpBeforeClass(): void
    {
        self::$apache = new Apache();
    }

    protected function assertPostConditions(): void
    {
        self::assertDoesNotMatchRegularExpression('/exit signal|panicked/', self::$apache->log());
    }

    public static function sharedStores(): iterable
    {
        return self::product(['local', 'redis']);
    }

    public static function storesAndLimiters(): iterable
    {
        return self::product(['local', 'redis', 'no directory'], array_keys(self::LIMITERS));
    }

    public static function storesAndEndings(): iterable
    {
        return self::product(['local', 'redis'], array_keys(self::ENDINGS));
    }

    /** Code that makes `$store`. Without a directory, the threads still share their process's memory. */
    private static function opening(string $kind): string
    {
        $url = $kind === 'redis' ? Redis::shared()->url() : 'local://';
        $setting = $kind === 'no directory' ? 'ini_set("weir.local_directory", __DIR__ . "/missing");' : '';

        return "{$setting} \$store = new Store('{$url}', prefix: '" . Scratch::name() . "', timeoutSeconds: 10);";
    }

    private static function openingSlots(string $kind): string
    {
        return self::opening($kind) . '$slots = new ConcurrencyLimiter($store, 3, holdSeconds: 600);';
    }

    private static function race(string $code, int $requests): array
    {
        $responses = Http::inParallel(array_fill(0, $requests, [self::$apache->page($code)]), 16);
        self::assertSame([200 => $requests], Http::tally($responses), self::$apache->log());

        return array_map(static fn($response) => json_decode($response->body), $responses);
    }

    #[DataProvider('storesAndLimiters')]
    public function testARaceAdmitsExactlyTheLimit(string $kind, string $algorithm): void
    {
        $answers = self::race(
            self::opening($kind)
            . '$limiter = new '
            . self::LIMITERS[$algorithm]
            . ';
            for ($call = $admitted = 0; $call < 50; $call++) {
                $admitted += (int) $limiter->allow("key");
            }
            echo json_encode([$admitted, getmypid(), readlink("/proc/thread-self")]);',
            200,
        );

        self::assertSame(5000, array_sum(array_column($answers, 0)));
        self::assertCount(1, array_unique(array_column($answers, 1)));
        self::assertGreaterThan(3, count(array_unique(array_column($answers, 2))));
    }

    public function testEachThreadHasItsOwnSettings(): void
    {
        $answers = self::race(
            '$directory = __DIR__ . "/" . basename(readlink("/proc/thread-self"));
            ini_set("weir.local_directory", $directory);
            usleep(2000);
            echo json_encode(dirname((new Store("local://"))->describe()["segment"]) === $directory);',
            100,
        );

        self::assertSame(array_fill(0, 100, true), $answers);
    }

    #[DataProvider('sharedStores')]
    public function testNoMoreRequestsRunThanThereAreSlots(string $kind): void
    {
        $running = self::race(self::openingSlots($kind) . '$slots->wait("key", 20)->allowed or http_response_code(429);
            touch($mine = __FILE__ . "." . basename(readlink("/proc/thread-self")));
            usleep(20000);
            echo count(glob(__FILE__ . ".*", GLOB_NOSORT));
            unlink($mine);', 90);

        self::assertSame(3, max($running));
    }

    #[DataProvider('storesAndEndings')]
    public function testARequestsEndFreesItsSlotAndNoOtherThreads(string $kind, string $ending): void
    {
        $opening = self::openingSlots($kind);
        $count = self::$apache->page($opening . 'echo $slots->peek("key")->remaining;');
        $free = static fn(int $slots) => Scratch::waitUntil(
            "{$slots} free slots",
            static fn() => Http::send($count)->body === "{$slots}",
            10,
        );
        $signal = self::$apache->folder . '/' . Scratch::name();
        $client = new Process([
            'curl',
            '--noproxy',
            '*',
            self::$apache->page(
                $opening
                . "\$slots->attempt('key');
            for (\$turn = 0; \$turn < 3000 && !file_exists('{$signal}'); \$turn++) { usleep(10000); }",
            ),
        ]);
        $free(2);

        $page = self::$apache->page($opening . 'echo $slots->attempt("key")->remaining;' . self::ENDINGS[$ending]);
        self::assertSame('1', Http::send($page)->body);
        $free(2);

        touch($signal);
        self::assertSame(0, $client->wait());
        $free(3);
    }
}
