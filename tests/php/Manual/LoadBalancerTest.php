<?php

declare(strict_types=1);

namespace Weir\Tests\Manual;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use Weir\Guard;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** Each row of the guide's table finds the client, and not 192.0.2.66, whom the client claims to be. */
final class LoadBalancerTest extends TestCase
{
    /** The peer and the headers, as each platform documents them. The site's own address is 198.51.100.10. */
    public static function requests(): iterable
    {
        foreach (['203.0.113.7', '2001:db8::7'] as $client) {
            $withPort = (str_contains($client, ':') ? "[{$client}]" : $client) . ':8080';
            $forwarded = static fn(string $hops) => ['HTTP_X_FORWARDED_FOR' => "192.0.2.66{$hops}"];
            $cloudflare = $forwarded(",{$client}") + ['HTTP_CF_CONNECTING_IP' => $client];
            $fly = $forwarded(", {$client}, 198.51.100.10") + ['HTTP_FLY_CLIENT_IP' => $client];

            yield ['Cloudflare', '173.245.48.5', $cloudflare, $client];
            yield ['Cloudflare', '2400:cb00::5', $cloudflare, $client];
            yield ['AWS', '10.0.1.5', $forwarded(", {$client}"), $client];
            yield ['AWS', '10.0.1.5', $forwarded(", {$withPort}"), $client];
            yield ['Google', '35.191.3.5', $forwarded(",{$client},198.51.100.10"), $client];
            yield ['Google', '130.211.1.5', $forwarded(",{$client},198.51.100.10"), $client];
            yield ['Fly', '172.16.3.5', $fly, $client];
        }
    }

    #[DataProvider('requests')]
    public function testAPlatformsSetting(string $platform, string $peer, array $headers, string $client): void
    {
        $guard = require self::script($platform, 'return $guard;');
        self::assertInstanceOf(Guard::class, $guard);

        self::assertSame($client, $guard->address(['REMOTE_ADDR' => $peer, ...$headers]));
        self::assertSame('203.0.113.9', $guard->address(['REMOTE_ADDR' => '203.0.113.9', ...$headers]), 'past it');
    }

    public function testNginxOnTheSameHost(): void
    {
        $forged = ['X-Forwarded-For: 192.0.2.66'];
        $direct = Site::onFpm(self::script('nginx with PHP-FPM', 'echo $guard->address();'), [], 1);
        self::assertSame('127.0.0.1', Http::send($direct->url(), $forged)->body);

        [$behind] = Site::onBuiltInServers(self::script('nginx as a proxy', 'echo $guard->address();'), [], 1);
        preg_match('/`(proxy_set_header [^`]+)`/', Manual::read('docs/guide/choosing.md'), $directive);
        // The module realip gives the test's connection another address than the proxy's own.
        $proxy = Site::onNginx(
            "set_real_ip_from 127.0.0.1; real_ip_header X-Client; location / { {$directive[1]} proxy_pass {$behind->url()}; }",
            [],
            1,
        );
        self::assertSame('203.0.113.7', Http::send($proxy->url(), [...$forged, 'X-Client: 203.0.113.7'])->body);
    }

    private static function script(string $platform, string $then): string
    {
        self::assertSame(1, preg_match(
            "/^\\| {$platform}[^|]*\\| `([^`]+)` \\|/m",
            Manual::read('docs/guide/choosing.md'),
            $row,
        ));
        $ranges = '$cloudflare = ["173.245.48.0/20", "2400:cb00::/32"];';
        file_put_contents(
            $script = Scratch::folder() . '/index.php',
            "<?php {$ranges} \$guard = new Weir\\Guard({$row[1]}); {$then}",
        );

        return $script;
    }
}
