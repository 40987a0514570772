<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\WeirTestCase;

/** examples/plain behind nginx and PHP-FPM. */
final class PlainSiteTest extends WeirTestCase
{
    private const EXAMPLE = __DIR__ . '/../../../examples/plain';
    private const FREE = ['X-Api-Key: free-key'];

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testItLimitsAcrossWorkersAndRetryAfterIsTrue(string $store): void
    {
        $redis = new Redis();
        $site = Site::onFpm(self::EXAMPLE . '/index.php', [
            'WEIR_URL' => $store === 'redis' ? $redis->url() : Scratch::segment(),
        ]);
        $responses = Http::inParallel(array_fill(0, 30, [$site->url(), self::FREE]), 8);
        self::assertSame([200 => 10, 429 => 20], Http::tally($responses));
        $admitted = array_column(
            array_filter($responses, static fn(Http $response) => $response->status === 200),
            'headers',
        );
        self::assertEqualsCanonicalizing(range(0, 9), array_column($admitted, 'x-ratelimit-remaining'));
        self::assertSame(['10'], array_unique(array_column($admitted, 'x-ratelimit-limit')));

        $denied = Http::send($site->url(), self::FREE);
        self::assertSame('application/problem+json', $denied->headers['content-type']);
        self::assertSame((int) $denied->headers['retry-after'], json_decode($denied->body)->retry_after);
        self::assertContains($denied->headers['retry-after'], ['1', '2']);
        self::assertSame(200, Http::send($site->url(), ['X-Api-Key: pro-key'])->status);
        sleep((int) $denied->headers['retry-after']);
        self::assertSame(200, Http::send($site->url(), self::FREE)->status);

        self::assertSame([401 => 267, 429 => 33], Http::tally(Http::inParallel(array_fill(0, 300, [$site->url()]), 8)));
        self::assertLessThanOrEqual(
            5,
            (int) $redis->info('connected_clients'),
            'one for each worker, and the one that asks',
        );
    }

    public function testAPoolsOwnSizeAppliesAndTheCountersAreServed(): void
    {
        $environment = ['WEIR_URL' => Scratch::segment(), 'MONITORING_TOKEN' => 'watch'];
        $site = Site::onFpm(self::EXAMPLE . '/index.php', $environment, settings: ['weir.local_size' => '2M']);
        Http::inParallel(array_fill(0, 12, [$site->url(), self::FREE]), 4);

        $body = Http::send($site->url('/metrics'), ['Authorization: Bearer watch'])->body;
        self::assertStringContainsString("# TYPE weir_admitted_total counter\nweir_admitted_total 22\n", $body);
        self::assertStringContainsString("\nweir_denied_total 2\n", $body);
        self::assertBetween(
            1.5 * (2 ** 20),
            2 << 20,
            (int) strstr(strstr($body, "\nweir_shared_memory_size_bytes "), ' '),
        );
        self::assertSame(401, Http::send($site->url('/metrics'))->status);
    }

    public function testItLoadsBesideOpcacheWithPreloadingPhpredisAndApcu(): void
    {
        $folder = Scratch::folder();
        file_put_contents("{$folder}/preload.php", '<?php
            class Guard {
                const POLICY = Weir\OnFailure::Throw;
                static function attempt(): Weir\Decision {
                    return (new Weir\SlidingWindowLimiter(new Weir\Store(getenv("WEIR_URL")), 4, 60, onFailure: self::POLICY))->attempt("key");
                }
            }
            Guard::attempt();');
        file_put_contents(
            "{$folder}/index.php",
            '<?php
            $redis = new Redis();
            $redis->pconnect("127.0.0.1", parse_url(getenv("WEIR_URL"), PHP_URL_PORT));
            echo json_encode([Guard::attempt()->remaining, apcu_inc("n"), $redis->dbSize(), opcache_get_status()["preload_statistics"]["classes"]]);',
        );
        mkdir("{$folder}/ini");
        $user = posix_getpwuid(posix_geteuid())['name'];
        file_put_contents(
            "{$folder}/ini/preload.ini",
            "opcache.preload={$folder}/preload.php\nopcache.preload_user={$user}",
        );

        $redis = new Redis();
        $environment = [
            'WEIR_URL' => $redis->url(),
            'PHP_INI_SCAN_DIR' => getenv('PHP_INI_SCAN_DIR') . ":{$folder}/ini",
        ];
        $site = Site::onFpm("{$folder}/index.php", $environment);
        self::assertSame('[2,1,1,["Guard"]]', Http::send($site->url())->body);
        self::assertSame('[1,2,1,["Guard"]]', Http::send($site->url())->body);
    }
}
