<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use Weir\Tests\Support\Http;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\Twemproxy;
use Weir\Tests\Support\WeirTestCase;

/** Which of a pool's connections outlast their request. */
final class SmallPlanTest extends WeirTestCase
{
    private const WORKERS = 24;

    /** Each page asks Weir, and then the application's own cache on a connection that ends with the request. */
    private static function site(string $url, Redis $cache, int $workers = self::WORKERS): Site
    {
        file_put_contents($script = Scratch::folder() . '/index.php', <<<'PHP'
            <?php
            $store = new Weir\Store(getenv('URL'), getenv('PREFIX'), timeoutSeconds: 10, connectTimeoutSeconds: 10);
            (new Weir\SlidingWindowLimiter($store, 1000, 3600, onFailure: Weir\OnFailure::Throw))->allow('key');
            $cache = stream_socket_client('unix://' . getenv('CACHE'));
            fwrite($cache, "PING\r\n");
            echo trim(fgets($cache)), ' ', getmypid();
            PHP);

        return Site::onFpm($script, ['URL' => $url, 'PREFIX' => Scratch::name(), 'CACHE' => $cache->socket], $workers);
    }

    /** Serves one request at a time, until every worker has had two. */
    private static function visitEveryWorker(Site $site, int $workers = self::WORKERS): void
    {
        for ($visits = []; count($visits) < $workers || min($visits) < 2;) {
            [$reply, $worker] = explode(' ', Http::send($site->url())->body, 2) + [1 => $site->log()];
            self::assertSame('+PONG', $reply, $worker);
            $visits[$worker] = ($visits[$worker] ?? 0) + 1;
            self::assertLessThan(900, array_sum($visits), 'PHP-FPM takes its workers in turn');
        }
    }

    private static function keptBy(Redis $redis): int
    {
        return substr_count($redis->call('CLIENT', 'LIST', 'TYPE', 'normal'), 'laddr=127.0.0.1') - 1;
    }

    public function testIdleWorkersLeaveHalfOfASmallPlanToTheApplication(): void
    {
        $redis = new Redis(['maxclients 20']);
        self::visitEveryWorker($site = self::site($redis->url(), $redis));
        self::assertBetween(5, 11, self::keptBy($redis), $site->log());
    }

    public function testAConnectionStaysOnALargeServerAndOnOneThatDoesNotTell(): void
    {
        [$large, $silent] = [new Redis(['maxclients 1000']), new Redis(['maxclients 8', 'rename-command INFO ""'])];
        $others = array_map(static fn() => stream_socket_client("unix://{$large->socket}"), range(1, 510));
        foreach ([$large, $silent] as $redis) {
            self::visitEveryWorker($site = self::site($redis->url(), $redis, workers: 5), workers: 5);
            self::assertSame(5, self::keptBy($redis), $site->log());
        }
        self::assertStringStartsWith('calls=5,', $large->info('cmdstat_info', 'commandstats'), 'once for each worker');
        array_map(fclose(...), $others);
    }

    public function testAProxyThatHangsUpOnTheQuestionIsAskedOnce(): void
    {
        $proxy = new Twemproxy();
        $site = self::site($proxy->url, $proxy->shards[0], workers: 1);
        foreach (range(1, 3) as $_) {
            self::visitEveryWorker($site, workers: 1);
        }
        self::assertSame(1, substr_count($proxy->log(), 'parsed unsupported command'));
    }
}
