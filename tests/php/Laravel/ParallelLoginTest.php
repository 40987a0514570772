<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\Group;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\LoginSite;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** The guide's login on eight workers of PHP-FPM. */
#[Group('system-php')]
final class ParallelLoginTest extends TestCase
{
    private const WAYS = ['/attempt', '/second-factor', '/callback', '/quiet'];

    private Site $site;

    protected function tearDown(): void
    {
        unset($this->site);
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    #[TestWith(['cluster'])]
    public function testAGuesserGetsFiveGuessesAndAnHonestUserNoLockOut(string $store): void
    {
        $cluster = $store === 'cluster' ? new Cluster() : null;
        $this->serve(match ($store) {
            'local' => Scratch::segment(),
            'redis' => Redis::shared()->url(),
            'cluster' => "redis+cluster://127.0.0.1:{$cluster->nodes[0]->port}",
        });

        $this->assertDevicesLogIn('203.0.113.1');
        $this->assertFiveGuessesInAll('203.0.113.2', $this->mix('203.0.113.2', 24));
    }

    public function testAnOutageChangesNeither(): void
    {
        $redis = new Redis();
        $this->serve($redis->url());
        $before = $this->mix('203.0.113.1', 4);
        $redis->shutDownAndSave();

        $this->assertDevicesLogIn('203.0.113.2');
        $this->assertFiveGuessesInAll('203.0.113.1', [...$before, ...$this->mix('203.0.113.1', 20)]);
        $during = $this->mix('203.0.113.3', 6);
        $redis->start();
        Scratch::waitUntil('Redis to be used', function () use ($redis): bool {
            Http::send(...$this->login('198.51.100.' . random_int(1, 250), 'bob@example.com', LoginSite::PASSWORD));

            return $redis->scriptCalls() > 0;
        });

        $this->assertFiveGuessesInAll('203.0.113.3', [...$during, ...$this->mix('203.0.113.3', 18)]);
        $this->assertDevicesLogIn('203.0.113.2');
        self::assertSame(
            429,
            Http::send(...$this->login('203.0.113.1', 'ada@example.com', LoginSite::PASSWORD))->status,
        );
    }

    private function assertDevicesLogIn(string $client): void
    {
        $login = fn(int $n) => $this->login($client, 'ada@example.com', LoginSite::PASSWORD, self::WAYS[$n % 4]);

        self::assertGreaterThanOrEqual(5, Http::tally(Http::inParallel(array_map($login, range(1, 8)), 8))[200]);
        $next = Http::send(...$login(0));
        self::assertSame([200, '5'], [$next->status, $next->headers['x-ratelimit-remaining']]);
    }

    /** @param list<Http> $responses Those that were turned away for attempts in progress may have left some room. */
    private function assertFiveGuessesInAll(string $client, array $responses): void
    {
        foreach (range(1, 6) as $_) {
            $responses[] = $last = Http::send(...$this->login($client, 'ada@example.com', 'guess', '/quiet'));
        }

        self::assertSame(5, Http::tally($responses)[401]);
        self::assertSame([], array_diff(array_keys(Http::tally($responses)), [200, 401, 429]));
        self::assertGreaterThan(800, $last->headers['retry-after']);
    }

    /** @return list<Http> Guesses, and between them logins to the guesser's own account, all with its cookie. */
    private function mix(string $client, int $requests): array
    {
        $mixed = [];
        foreach (range(0, $requests - 1) as $n) {
            $credentials = ($n % 2) === 0
                ? [LoginSite::ACCOUNTS[2], LoginSite::PASSWORD]
                : ['ada@example.com', 'guess'];
            $request = $this->login($client, ...$credentials, ...[self::WAYS[intdiv($n, 2) % 4]]);
            $request[1][] = 'Cookie: ' . http_build_query(LoginSite::cookie());
            $mixed[] = $request;
        }

        return Http::inParallel($mixed, 8);
    }

    /** @return array The arguments of `Http::send`. */
    private function login(string $client, string $email, string $password, string $way = '/attempt'): array
    {
        return [$this->site->url("/api{$way}"), ["X-Client: {$client}"], compact('email', 'password')];
    }

    private function serve(string $url): void
    {
        $app = new LaravelApp(['WEIR_URL' => $url, 'WEIR_TIMEOUT_SECONDS' => '10']);
        $app->write(
            'routes/api.php',
            '<?php ' . LoginSite::class . '::boot();' . Manual::block('docs/guide/laravel.md#protect-a-login php'),
        );
        $app->write('client.php', '<?php $_SERVER["REMOTE_ADDR"] = $_SERVER["HTTP_X_CLIENT"];');
        $this->site = Site::inFolder("{$app->folder}/public", $app->environment, 8, [
            'auto_prepend_file' => "{$app->folder}/client.php",
        ]);
    }
}
