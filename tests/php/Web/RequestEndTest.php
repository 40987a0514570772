<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\ConcurrencyLimiter;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\WeirTestCase;

/** A slot lasts no longer than its request, in a worker that goes on to serve others. */
final class RequestEndTest extends WeirTestCase
{
    private const SCRIPT = <<<'PHP'
        <?php
        $limiter = new Weir\ConcurrencyLimiter(new Weir\Store(getenv('URL'), getenv('PREFIX'), timeoutSeconds: 10), 1, 300);
        $decision = $limiter->attempt('key');
        header('X-Worker: ' . getmypid());
        $decision->send();
        $waitFor = function ($file) {
            while (!is_file(getenv('FOLDER') . "/{$file}")) {
                usleep(2000);
            }
        };
        switch ($decision->allowed ? $_GET['end'] ?? '' : '') {
            case 'exit':
                exit;
            case 'exception':
                throw new Exception();
            case 'memory':
                str_repeat('x', 1 << 30);
            case 'time':
                for (set_time_limit(1); ;);
            case 'hang-up':
                for (; ; usleep(2000)) {
                    echo str_repeat('x', 8192);
                    flush();
                }
            case 'after-the-response':
                fastcgi_finish_request();
                $waitFor('go-on');
        }
        PHP;

    #[TestWith(['local', ['', 'exit', 'exception', 'memory', 'time']])]
    #[TestWith(['redis', ['', 'exit', 'exception', 'memory']])]
    public function testItsSlotIsFreedHoweverARequestEnds(string $kind, array $endings): void
    {
        ['url' => $url, 'prefix' => $prefix] = ($store = self::liveStore($kind))->describe();
        $limiter = new ConcurrencyLimiter($store, 1, 300);
        $folder = Scratch::folder();
        file_put_contents("{$folder}/index.php", self::SCRIPT);
        $site = Site::onFpm("{$folder}/index.php", ['URL' => $url, 'PREFIX' => $prefix, 'FOLDER' => $folder], 1, [
            'memory_limit' => '32M',
        ]);
        $isFree = static fn() => self::used($limiter) === 0;

        $workers = [];
        foreach ([...$endings, ''] as $ending) {
            $response = Http::send($site->url("/?end={$ending}"));
            self::assertSame(in_array($ending, ['', 'exit'], strict: true) ? 200 : 500, $response->status, $ending);
            self::assertSame('0', $response->headers['x-ratelimit-remaining']);
            $workers[] = $response->headers['x-worker'];
        }

        $client = stream_socket_client("tcp://127.0.0.1:{$site->port}");
        fwrite($client, "GET /?end=hang-up HTTP/1.0\r\n\r\n");
        self::assertSame(["HTTP/1.1 200 OK\r\n", false], [fgets($client), $isFree()]);
        fclose($client);
        Scratch::waitUntil('the slot of a client that hung up', $isFree);

        $response = Http::send($site->url('/?end=after-the-response'));
        self::assertSame([200, false], [$response->status, $isFree()]);
        touch("{$folder}/go-on");
        Scratch::waitUntil('the slot of work that outlasted its response', $isFree);
        self::assertCount(1, array_unique([...$workers, $response->headers['x-worker']]));
    }
}
