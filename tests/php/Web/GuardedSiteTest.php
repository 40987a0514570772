<?php

declare(strict_types=1);

namespace Weir\Tests\Web;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Store;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\WeirTestCase;

/** A guard in `auto_prepend_file`, behind nginx and PHP-FPM. The test is the balancer, at 127.0.0.1. */
final class GuardedSiteTest extends WeirTestCase
{
    private const BROWSER = 'Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8';

    private Site $site;
    private Store $store;
    private string $errorLog;

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testAFloodIsStoppedAndOthersAreServed(string $store): void
    {
        $redis = $store === 'redis' ? new Redis() : null;
        $this->serve('$guard->limit(new SlidingWindowLimiter($store, 10, 600, name: "address"));', $redis?->url());
        $flood = array_map(
            fn($n) => [$this->site->url(), ["X-Forwarded-For: 192.0.2.{$n}, 2001:db8::{$n}"]],
            range(1, 60),
        );
        self::assertSame([200 => 10, 429 => 50], Http::tally(Http::inParallel($flood, 8)));
        self::assertSame(
            [['name' => 'address', 'label' => 'address 2001:db8::/64', 'denied' => 50]],
            $this->store->top(),
        );

        $admitted = $this->get('203.0.113.7');
        self::assertSame([200, 'application'], [$admitted->status, $admitted->body]);
        self::assertSame([], preg_grep('/ratelimit|cache|retry/', array_keys($admitted->headers)));

        $denied = $this->get('2001:db8::1');
        self::assertSame(
            ['application/problem+json', 'no-store', '10', '0'],
            array_map(static fn($name) => $denied->headers[$name], [
                'content-type',
                'cache-control',
                'x-ratelimit-limit',
                'x-ratelimit-remaining',
            ]),
        );
        self::assertSame((int) $denied->headers['retry-after'], json_decode($denied->body)->retry_after);
        self::assertStringNotContainsString('Weir:', file_get_contents($this->errorLog));
    }

    public function testItReadsTheSameBeforeAndAfterTheScriptUsesServerVariables(): void
    {
        $folder = Scratch::folder();
        file_put_contents(
            "{$folder}/later.php",
            '<?php $read(); $_SERVER["HTTP_X_FORWARDED_FOR"] = "192.0.2.7"; $read();',
        );
        file_put_contents("{$folder}/index.php", '<?php
            $guard = new Weir\Guard(["127.0.0.1"]);
            $read = fn () => print $guard->address() . ($guard->matches("/a/b", "GET") ? " yes," : " no,");
            $read();
            require "later.php";');
        foreach ([Site::inFolder($folder, [], 1), ...Site::onBuiltInServers("{$folder}/index.php", [], 1)] as $site) {
            $response = Http::send($site->url('/a//b?c'), ['X-Forwarded-For: 198.51.100.1, 203.0.113.7']);
            self::assertSame('203.0.113.7 yes,203.0.113.7 yes,192.0.2.7 yes,', $response->body);
        }
    }

    public function testOnlyAClientThatPrefersHtmlGetsAPage(): void
    {
        $this->serve(
            'header("Cache-Control: public"); $guard->limit(new SlidingWindowLimiter($store, 1, 600), cost: 2);',
        );
        $page = $this->get('203.0.113.7', headers: [self::BROWSER]);
        self::assertSame([429, 'no-store'], [$page->status, $page->headers['cache-control']]);
        self::assertStringContainsString('<h1>Too Many Requests</h1>', $page->body);

        $html = ['TEXT/HTML', 'text/html, */*', 'application/json;q=0.5, text/html; level=1; q=0.6'];
        $json = [
            '*/*',
            'text/html;q=0',
            'application/json, text/html',
            'text/html;q=0.9, application/problem+json',
            "\xff;q=",
        ];
        foreach (['text/html; charset=utf-8' => $html, 'application/problem+json' => $json] as $type => $accepts) {
            foreach ($accepts as $accept) {
                self::assertSame(
                    $type,
                    $this->get('203.0.113.7', headers: ["Accept: {$accept}"])->headers['content-type'],
                    $accept,
                );
            }
        }
    }

    public function testADenialEndsTheRequestAsExitDoes(): void
    {
        $this->serve('
            register_shutdown_function(fn () => print " shutdown");
            $kept = new class { function __destruct() { echo " destructor"; } };
            $limit = fn () => $guard->limit(new SlidingWindowLimiter($store, 1, 600), cost: 2);
            try {
                match ($_GET["in"]) {
                    "script" => $limit(),
                    "callback" => array_map($guard->limit(...), [new SlidingWindowLimiter($store, 1, 600)], [null], [2]),
                    "fiber" => (new Fiber($limit))->start(),
                    "output" => [ob_get_level() && ob_end_flush(), print "begun ", $limit()],
                };
            } catch (Throwable) {
                echo " caught";
            } finally {
                echo " finally";
            }');
        foreach (['script' => 429, 'callback' => 429, 'fiber' => 429, 'output' => 200] as $place => $status) {
            $response = $this->get('203.0.113.7', "/?in={$place}");
            self::assertSame($status, $response->status, $place);
            self::assertStringEndsWith('"retry_after":null} shutdown destructor', $response->body, $place);
        }
        self::assertSame(1, substr_count(file_get_contents($this->errorLog), 'Cannot modify header information'));
    }

    #[TestWith(['set_error_handler(fn ($level, $text) => throw new ErrorException($text)); echo "begun"; flush();'])]
    #[TestWith(['ob_start(fn () => throw new RuntimeException(), chunk_size: 1);'])]
    public function testADenialEndsTheRequestThoughAHandlerThrows(string $handler): void
    {
        $this->serve('while (ob_get_level()) { ob_end_flush(); }' . $handler . '
            try {
                $guard->limit(new SlidingWindowLimiter($store, 1, 600), cost: 2);
            } catch (Throwable) {
            }');
        self::assertStringEndsWith('"retry_after":null}', $this->get('203.0.113.7')->body);
    }

    public function testAWorkersStartIsNoRequestButTheRequestsThatItServesAre(): void
    {
        $this->serve('
            $_SERVER["FRANKENPHP_WORKER"] = "1";
            $_SERVER["REMOTE_ADDR"] = $_GET["peer"];
            $guard->limit(new SlidingWindowLimiter($store, 1, 600), "everybody");');
        $peers = ['', '', '', '203.0.113.7', '203.0.113.7', '@', ''];
        $statuses = array_map(fn($peer) => $this->get('', "/?peer={$peer}")->status, $peers);

        self::assertSame([200, 200, 200, 200, 429, 429, 200], $statuses);
        self::assertSame(1, substr_count(file_get_contents($this->errorLog), 'FrankenPHP started a worker'));
    }

    public function testOnlyTheMainScriptsSecondRunIsFree(): void
    {
        $folder = Scratch::folder();
        $limit = '$used[] = (new Weir\Guard())->limit($limiter)->used();';
        file_put_contents("{$folder}/part.php", "<?php {$limit} if (count(\$used) === 1) { require __FILE__; }");
        file_put_contents("{$folder}/index.php", '<?php
            $limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 100, 600, name: uniqid());
            require "part.php";
            require "part.php";
            foreach ([1, 2] as $turn) { '
        . $limit
        . ' }
            echo implode(" ", $used);');
        $site = Site::inFolder($folder, [], 1);

        self::assertSame('1 2 3 4 5', Http::send($site->url())->body);
    }

    public function testExemptClientsAreNotChargedAndBannedOnesAreForbidden(): void
    {
        $this->serve('$guard->limit(new SlidingWindowLimiter($store, 1, 600), "everybody");');
        self::assertSame(
            [200, 200, 403, 403],
            $this->statuses('192.0.2.7', '192.0.2.7', '198.51.100.1', '64:ff9b::198.51.100.1'),
        );
        self::assertSame([200, 429, 200], $this->statuses('203.0.113.7', '203.0.113.8', '192.0.2.7'));
        self::assertSame(['address 203.0.113.8'], array_column($this->store->top(), 'label'));

        $banned = $this->get('198.51.100.1');
        self::assertSame([403, 'no-store'], [json_decode($banned->body)->status, $banned->headers['cache-control']]);
        self::assertStringContainsString(
            '<h1>Forbidden</h1>',
            $this->get('198.51.100.1', headers: [self::BROWSER])->body,
        );
    }

    public function testMalformedHeadersShareTheProxysLimit(): void
    {
        $this->serve('$guard->limit(new SlidingWindowLimiter($store, 1, 600));');
        $headers = ['unknown', '192.0.2.7, x', '192.0.2.7,', "\xff", str_repeat('127.0.0.1,', 700), ''];
        self::assertSame([200, 429, 429, 429, 429, 429, 200], $this->statuses(...$headers, ...['203.0.113.7']));
    }

    public function testRefundsLockOutsShadowsAndSlotsWorkAsWithoutIt(): void
    {
        $this->serve('
            $guard->limit(new Weir\ConcurrencyLimiter($store, 1, 600, name: "slots"));
            $guard->limit(new SlidingWindowLimiter($store, 1, 600, name: "trial", shadow: true));
            $attempt = $guard->limit(new SlidingWindowLimiter($store, 2, 60, name: "login", lockoutSeconds: 900));
            isset($_GET["right"]) && $attempt->refund();', workers: 1);
        $paths = ['/?right', '/?right', '/?right', '/', '/', '/', '/?right'];
        $responses = array_map(fn($path) => $this->get('203.0.113.7', $path), $paths);
        self::assertSame([200, 200, 200, 200, 200, 429, 429], array_column($responses, 'status'));
        self::assertGreaterThan(800, $responses[6]->headers['retry-after']);
        self::assertSame(
            ['address 203.0.113.7 (shadow)' => 6, 'address 203.0.113.7' => 2],
            array_column($this->store->top(), 'denied', 'label'),
        );

        self::assertSame(['login' => true], array_column($this->store->denied(), 'lockedOut', 'name'));
        self::assertSame(1, $this->store->resetLabel('address 203.0.113.7'));
        self::assertSame([200], $this->statuses('203.0.113.7'));
    }

    public function testAnOutageIsAnsweredByTheLimitersPolicy(): void
    {
        $redis = new Redis();
        $this->serve(
            '$guard->limit(new SlidingWindowLimiter($store, 1, 600, onFailure: Weir\OnFailure::from($_GET["policy"])));',
            $redis->url(),
        );
        $redis->kill();
        $policies = ['local', 'local', 'allow', 'deny', 'throw'];
        $statuses = array_map(fn($policy) => $this->get('203.0.113.7', "/?policy={$policy}")->status, $policies);
        self::assertSame([200, 429, 200, 503, 500], $statuses);
    }

    public function testItTakesAnApplicationsOwnLimiter(): void
    {
        $this->serve('
            $guard->limit(new class (new SlidingWindowLimiter($store, 3, 600)) implements Weir\Limiter {
                function __construct(private Weir\Limiter $inner) {}
                function attempt(string|int $key, int $cost = 1): Weir\Decision {
                    $_SERVER = [];
                    header("X-Asked: {$key} {$cost}");
                    return $this->inner->attempt($key, $cost);
                }
                function allow(string|int $key, int $cost = 1): bool {}
                function peek(string|int $key, int $cost = 1): Weir\Decision {}
                function wait(string|int $key, float $timeoutSeconds, int $cost = 1): Weir\Decision {}
                function reset(string|int $key): void {}
                function block(string|int $key, float $seconds): void {}
            }, cost: 2);');
        self::assertSame('203.0.113.7 2', $this->get('203.0.113.7')->headers['x-asked']);
        $denied = $this->get('203.0.113.7', headers: [self::BROWSER]);
        self::assertSame([429, '<!DOCTYPE'], [$denied->status, strtok($denied->body, ' ')]);
        self::assertSame(['address 203.0.113.7'], array_column($this->store->top(), 'label'));
    }

    #[TestWith(['$guard = new Guard();', 429, 'forwarded by 127.0.0.1, which is not trusted'])]
    #[TestWith(['$guard = new Guard(["10.0.0.0/8"]);', 429, 'forwarded by 127.0.0.1'])]
    #[TestWith(['$guard = new Guard(exempt: ["127.0.0.0/8"]);', 200, 'forwarded by 127.0.0.1'])]
    #[TestWith(['$_SERVER["REMOTE_ADDR"] = "unix:";', 429, 'REMOTE_ADDR is not an IP address'])]
    public function testItSaysOnceThatAllClientsAreTakenForOne(string $mistake, int $later, string $warning): void
    {
        $this->serve($mistake . '$guard->limit(new SlidingWindowLimiter($store, 1, 600));');
        self::assertSame([200, $later, $later], $this->statuses('203.0.113.1', '203.0.113.2', '203.0.113.3'));
        self::assertSame(1, substr_count(file_get_contents($this->errorLog), $warning));
    }

    public function testTheSaasExampleStopsAFloodAndEverySpellingOfALaravelRouteMatches(): void
    {
        $app = new LaravelApp(['WEIR_URL' => Scratch::segment()]);
        $app->boot('Route::delete("note", fn () => "deleted");');
        $app->write(
            'matches.php',
            '<?php header("X-Matches: " . (int) (new Weir\Guard())->matches("/api/note", "DELETE"));',
        );
        $app->write(
            'public/spend.php',
            '<?php '
                . strstr(
                    strstr(file_get_contents("{$app->folder}/public/index.php"), 'if (class_exists'),
                    'require',
                    before_needle: true,
                ),
        );
        $site = Site::inFolder("{$app->folder}/public", $app->environment, 2, [
            'auto_prepend_file' => "{$app->folder}/matches.php",
        ]);

        $paths = ['/api/note', '/api/note/', '/api/%6eote', '/api%2fnote', '/index.php/api/note', '/index.phpapi/note'];
        $served = 0;
        foreach ($paths as $path) {
            $response = Http::send($site->url($path), ['X-HTTP-Method-Override: DELETE'], []);
            $served += (int) ($response->body === 'deleted');
            self::assertSame('1', $response->headers['x-matches'], $path);
        }
        self::assertGreaterThanOrEqual(5, $served);

        self::assertSame([200 => 594, 429 => 6], Http::tally(Http::inParallel(array_fill(0, 600, [$site->url(
            '/spend.php',
        )]), 4)));
        unlink("{$app->folder}/vendor/autoload.php");
        self::assertSame(429, Http::send($site->url('/api/reports'))->status);
    }

    private function serve(string $code, ?string $url = null, int $workers = 3): void
    {
        [$folder, $url] = [Scratch::folder(), $url ?? Scratch::segment()];
        file_put_contents("{$folder}/index.php", 'application');
        file_put_contents("{$folder}/guard.php", '<?php use Weir\{Guard, SlidingWindowLimiter, Store};
            $guard = new Guard(["127.0.0.1"], exempt: ["192.0.2.0/24"], banned: ["192.0.2.7", "198.51.100.0/24"]);
            $store = new Store(getenv("WEIR_URL"), timeoutSeconds: 5);'
        . $code);
        $settings = ['auto_prepend_file' => "{$folder}/guard.php", 'error_log' => "{$folder}/error.log"];
        $this->site = Site::inFolder($folder, ['WEIR_URL' => $url], $workers, $settings);
        $this->store = new Store($url);
        touch($this->errorLog = "{$folder}/error.log");
    }

    private function get(string $forwarded, string $path = '/', array $headers = []): Http
    {
        return Http::send($this->site->url($path), ["X-Forwarded-For: {$forwarded}", ...$headers]);
    }

    private function statuses(string ...$forwarded): array
    {
        return array_map(fn($header) => $this->get($header)->status, $forwarded);
    }
}
