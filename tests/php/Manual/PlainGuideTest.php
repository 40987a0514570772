<?php

declare(strict_types=1);

namespace Weir\Tests\Manual;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** The examples of the README and the guide that need no framework do what their text says. */
final class PlainGuideTest extends TestCase
{
    private array $environment;
    private ?Site $site = null;

    /** Each test has a host of its own, on which `weir` is installed, and whose PHP prints every warning. */
    protected function setUp(): void
    {
        $folder = Scratch::folder();
        file_put_contents("{$folder}/zz.ini", implode("\n", [
            "weir.local_size=2M\nweir.local_directory={$folder}",
            "error_reporting=-1\ndisplay_errors=1\nerror_log={$folder}/error.log",
        ]));
        $this->environment = [
            'PHP_INI_SCAN_DIR' => getenv('PHP_INI_SCAN_DIR') . ":{$folder}",
            'PATH' => implode(':', [Manual::ROOT . '/php/bin', dirname(PHP_BINARY), getenv('PATH')]),
            'no_proxy' => '*',
        ];
    }

    protected function tearDown(): void
    {
        $this->site = null;
    }

    public function testTheReadmesGuard(): void
    {
        $script = Manual::script('README.md#weir php', after: 'echo "served";');
        $this->serve($script);

        self::assertSame([200 => 100, 429 => 2], $this->tally(102));
        self::assertSame('served', $this->php($script), 'under cron');
    }

    public function testGettingStartedEndsInA429(): void
    {
        $this->serve(Manual::script('docs/guide/getting-started.md#limit-a-page php'));
        [$command, $shown] = explode("\n", Manual::block('docs/guide/getting-started.md#see-a-429 console'), 2);

        self::assertSame($shown, $this->shell(str_replace(['$ ', ':8000'], ['', ":{$this->site->port}"], $command)));
        [$page, $json] = [$this->get('Accept: text/html'), $this->get()];
        self::assertStringStartsWith('text/html', $page->headers['content-type']);
        self::assertSame((int) $json->headers['retry-after'], json_decode($json->body)->retry_after);
        self::assertMatchesRegularExpression('/page +address 127.0.0.1/', $this->shell('weir denied --prefix demo:'));
    }

    public function testALimitByKey(): void
    {
        $script = Manual::script('docs/guide/choosing.md#limit-anything-by-a-key php');

        self::assertSame('You have 600 rows left.', $this->php($script));
        self::assertSame('You have 200 rows left.', $this->php($script));
        self::assertMatchesRegularExpression('/^Try again in 3[56]\d\d seconds.$/', $this->php($script));
        self::assertMatchesRegularExpression('/exported rows +user 42/', $this->shell('weir denied --prefix shop:'));
    }

    public function testTheAddressBehindALoadBalancer(): void
    {
        self::assertSame(
            '203.0.113.7',
            $this->php(Manual::script('docs/guide/choosing.md#behind-a-load-balancer php')),
        );
    }

    public function testAFloodIsStoppedAndItsClientFreed(): void
    {
        $this->serve($script = self::behindABalancer('docs/guide/recipes.md#stop-a-flood php'));

        self::assertSame([200 => 600, 429 => 1], $this->tally(601, 'X-Forwarded-For: 203.0.113.7'));
        self::assertSame([200 => 1], $this->tally(1, 'X-Forwarded-For: 203.0.113.8'));
        self::assertSame([200 => 601], $this->tally(601, 'X-Forwarded-For: 192.0.2.7'));
        self::assertSame([403 => 1], $this->tally(1, 'X-Forwarded-For: 198.51.100.7'));
        self::assertSame('served', Process::run([PHP_BINARY, '-n', $script]), 'without the extension');

        [$list, $reset] = explode("\n", Manual::block('docs/guide/production.md#free-a-blocked-customer sh 3'));
        self::assertMatchesRegularExpression('/must wait .* flood +address 203.0.113.7/', $this->shell($list));
        $this->shell("echo y | {$reset}");
        self::assertSame([200 => 1], $this->tally(1, 'X-Forwarded-For: 203.0.113.7'));
    }

    public function testABanThatGrows(): void
    {
        $this->serveLogin();

        foreach ([60, 120, 240] as $ban) {
            self::assertSame([200 => 7], Http::tally($this->logIn(array_fill(0, 7, 'right'), atOnce: 1)));
            $inParallel = $this->logIn(array_merge(...array_fill(0, 4, ['guess', 'right', 'guess'])), atOnce: 8);
            // Those after the first denial fall within the ban, and are no new offence.
            $inTurn = $this->logIn([...array_fill(0, 6, 'guess'), 'right'], atOnce: 1);
            self::assertSame(5, array_count_values(array_column([...$inParallel, ...$inTurn], 'body'))['wrong']);
            self::assertSame(429, $inTurn[6]->status);
            self::assertEqualsWithDelta($ban, (int) $inTurn[6]->headers['retry-after'], 20);
            // As if the ban and its minute had passed.
            $this->shell("weir reset 'address 127.0.0.1' --prefix shop: --force");
            $this->shell(
                'php -r \'(new Weir\SlidingWindowLimiter(new Weir\Store(prefix: "shop:"), 5, 60, "wrong passwords"))->reset("127.0.0.1");\'',
            );
        }
    }

    public function testDevicesThatLogInAtOnceGetNoBan(): void
    {
        // No password is checked until three of the eight have been turned away.
        // The file is made here, as a worker's touch() could empty one that another has just made.
        $denials = var_export(tempnam(Scratch::folder(), 'denials'), return: true);
        $this->serveLogin("
            register_shutdown_function(fn () => http_response_code() === 429 && file_put_contents({$denials}, 'x', FILE_APPEND));
            function password_verify() { while (strlen(file_get_contents({$denials})) < 3) { usleep(5000); } return true; }");

        self::assertSame([200 => 5, 429 => 3], Http::tally($this->logIn(array_fill(0, 8, 'right'), atOnce: 8)));
        self::assertSame([200 => 1], Http::tally($this->logIn(['right'], atOnce: 1)));
    }

    public function testALeaseSparesRedis(): void
    {
        $redis = new Redis();
        $this->environment['REDIS_URL'] = $redis->url();
        $more = 'for ($call = 0; $call < 5000; $call++) { $cap->allow("everyone") || print "denied"; }';

        self::assertSame(
            'admitted',
            $this->php(Manual::script('docs/guide/recipes.md#speed-up-a-busy-key php', after: $more)),
        );
        self::assertThat($redis->scriptCalls(), self::logicalAnd(self::greaterThan(0), self::lessThan(500)));
    }

    public function testALimitThatDeniesInAnOutage(): void
    {
        $redis = new Redis();
        $this->environment['REDIS_URL'] = $redis->url();
        $script = Manual::script(
            'docs/guide/production.md#when-redis-is-down php',
            after: 'echo $decision->remaining;',
        );

        self::assertSame('4', $this->php($script));
        $redis->kill();
        self::assertSame('We cannot send texts just now.0', $this->php($script));
    }

    private static function behindABalancer(string $example): string
    {
        return Manual::script($example, before: '$_SERVER["REMOTE_ADDR"] = "10.0.0.1";', after: 'echo "served";');
    }

    private function serve(string $script): void
    {
        [$this->site] = Site::onBuiltInServers($script, $this->environment, 1);
    }

    private function serveLogin(string $before = ''): void
    {
        $this->site = Site::onFpm(
            Manual::script(
                'docs/guide/recipes.md#protect-a-login-with-a-ban-that-grows php',
                before: 'namespace App; use Weir; $hash = password_hash("right", PASSWORD_BCRYPT, ["cost" => 4]);'
                . $before,
                after: 'echo $isRight ? "in" : "wrong";',
            ),
            $this->environment,
            8,
        );
    }

    /** @return list<Http> */
    private function logIn(array $passwords, int $atOnce): array
    {
        return Http::inParallel(array_map(fn($it) => [
            $this->site->url(),
            [],
            ['password' => $it],
        ], $passwords), $atOnce);
    }

    private function get(string ...$headers): Http
    {
        return Http::send($this->site->url(), $headers);
    }

    /** @return array<int, int> How many of these requests got each status. */
    private function tally(int $requests, string ...$headers): array
    {
        return Http::tally(Http::inParallel(array_fill(0, $requests, [$this->site->url(), $headers]), 4));
    }

    private function php(string $script): string
    {
        return Process::run([PHP_BINARY, $script], $this->environment);
    }

    private function shell(string $command): string
    {
        return Process::run(['sh', '-ec', $command], $this->environment);
    }
}
