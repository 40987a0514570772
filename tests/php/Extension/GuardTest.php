<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use PHPUnit\Framework\Attributes\BackupGlobals;
use PHPUnit\Framework\Attributes\TestWith;
use TypeError;
use ValueError;
use Weir\Guard;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\WeirTestCase;

/** What a guard reads from a request. Web\GuardedSiteTest has what it does to one. */
#[BackupGlobals(true)]
final class GuardTest extends WeirTestCase
{
    private const PROXIES = ['10.0.0.0/8', 'fd00::/8'];

    #[TestWith(['203.0.113.7', null, '203.0.113.7'])]
    #[TestWith(['203.0.113.7', '198.51.100.1', '203.0.113.7'])]
    #[TestWith(['10.0.0.1', '203.0.113.7', '203.0.113.7'])]
    #[TestWith(['10.0.0.1', '198.51.100.1, 203.0.113.7,10.0.0.2', '203.0.113.7'])]
    #[TestWith(['10.0.0.1', "\xff\0\", 203.0.113.7:4711", '203.0.113.7'])]
    #[TestWith(['::ffff:10.0.0.1', '[2001:DB8:0::7]:443, fd00::2', '2001:db8::7'])]
    #[TestWith(['fd00::1', '64:ff9b::cb00:7107', '203.0.113.7'])]
    #[TestWith(['10.0.0.1', null, '10.0.0.1'])]
    #[TestWith(['10.0.0.1', '', '10.0.0.1'])]
    #[TestWith(['10.0.0.1', '10.0.0.3, 10.0.0.2', '10.0.0.3'])]
    #[TestWith(['10.0.0.1', '198.51.100.1, unknown', '10.0.0.1'])]
    #[TestWith(['10.0.0.1', '198.51.100.1,', '10.0.0.1'])]
    #[TestWith(['10.0.0.1', '198.51.100.1, , 10.0.0.2', '10.0.0.2'])]
    #[TestWith(['10.0.0.1', '198.51.100.1 203.0.113.7', '10.0.0.1'])]
    #[TestWith(['unix:', '203.0.113.7', null])]
    #[TestWith([null, '203.0.113.7', null])]
    public function testTheClientIsTheFirstHopThatIsNotTrusted(?string $peer, ?string $header, ?string $client): void
    {
        $guard = new Guard(self::PROXIES);
        self::assertSame($client, $guard->address(self::from($peer, $header)));
        $_SERVER = self::from($peer, $header);
        self::assertSame($client, $guard->address());
    }

    public function testAServerArrayOfAnyShapeIsRead(): void
    {
        $guard = new Guard(self::PROXIES);
        $peer = '10.0.0.1';
        self::assertSame($peer, $guard->address(['REMOTE_ADDR' => &$peer, 'HTTP_X_FORWARDED_FOR' => ['203.0.113.7']]));
        self::assertNull($guard->address(['REMOTE_ADDR' => 7]));
        $_SERVER['REMOTE_ADDR'] = $peer;
        self::assertNull($guard->address([]));
        $_SERVER = 'replaced';
        self::assertSame([null, false, false], [$guard->address(), $guard->isExempt(), $guard->matches('*')]);
        $_SERVER = [];
        self::assertThrows(TypeError::class, 'must be of type ?array', static fn() => $guard->address('10.0.0.1'));
    }

    #[TestWith(['CF-Connecting-IP'])]
    #[TestWith([" cf-connecting-ip\n"])]
    #[TestWith(['HTTP_CF_CONNECTING_IP'])]
    public function testOnlyTheNamedHeaderCounts(string $name): void
    {
        $server = self::from('10.0.0.1', '198.51.100.1');
        $guard = new Guard(self::PROXIES, header: $name);
        self::assertSame('10.0.0.1', $guard->address($server));
        self::assertSame('203.0.113.7', $guard->address($server + ['HTTP_CF_CONNECTING_IP' => '203.0.113.7']));
    }

    #[TestWith(['192.0.2.0/24', '192.0.2.255', '192.0.3.0'])]
    #[TestWith([" 192.0.2.77/24\n", '192.0.2.0', '192.0.1.255'])]
    #[TestWith(['192.0.2.7', '::ffff:192.0.2.7', '192.0.2.8'])]
    #[TestWith(['192.0.2.7', '64:ff9b::192.0.2.7', '::192.0.2.7'])]
    #[TestWith(['::ffff:192.0.2.0/120', '192.0.2.7', '192.0.3.7'])]
    #[TestWith(['2001:DB8::/32', '2001:db8:ffff::1', '2001:db9::'])]
    #[TestWith(['2001:db8::1', '2001:db8:0::1', '2001:db8::2'])]
    #[TestWith(['0.0.0.0/0', '203.0.113.7', '2001:db8::1'])]
    public function testANetworkHoldsItsAddressesInAnySpelling(string $network, string $inside, string $outside): void
    {
        $guard = new Guard(exempt: ["\xff" => &$network]);
        self::assertSame([true, false], [
            $guard->isExempt(self::from($inside)),
            $guard->isExempt(self::from($outside)),
        ]);
    }

    public function testNeitherAForgedEntryNorAProxysOwnAddressIsExempt(): void
    {
        $guard = new Guard(self::PROXIES, exempt: ['192.0.2.0/24', '10.0.0.0/8']);
        self::assertTrue($guard->isExempt(self::from('10.0.0.1', '192.0.2.7')));
        self::assertFalse($guard->isExempt(self::from('203.0.113.7', '192.0.2.7')));
        foreach ([null, '', 'unknown', '10.0.0.2', '192.0.2.7, 203.0.113.7', '192.0.2.7, unknown'] as $header) {
            self::assertFalse($guard->isExempt(self::from('10.0.0.1', $header)), "{$header}");
        }
    }

    public function testAWrongSettingIsNamed(): void
    {
        $networks = [
            '',
            '*',
            'lb.example',
            '10.0.0/8',
            '10.0.0.0/33',
            '10.0.0.0/',
            '10.0.0.0/+8',
            '010.0.0.0/8',
            '::/129',
        ];
        foreach (['trustedProxies', 'exempt', 'banned'] as $list) {
            foreach ([...$networks, '10.0.0.1,10.0.0.2', '10.0.0.1:80'] as $network) {
                self::assertThrows(
                    ValueError::class,
                    "\${$list} must be a list of IP addresses and networks, such as ['192.0.2.7', '10.0.0.0/8'], \"{$network}\" given",
                    static fn() => new Guard(...[$list => ['::1', $network]]),
                );
            }
            $nested = static fn() => new Guard(...[$list => [['::1']]]);
            self::assertThrows(ValueError::class, "\${$list} must be a list of strings, array given", $nested);
        }
        foreach (['', 'Forwarded', 'X-Real-IP:', 'X-Real-IP, X-Forwarded-For'] as $header) {
            self::assertThrows(
                ValueError::class,
                '$header must be the name',
                static fn() => new Guard(header: $header),
            );
        }
        foreach (['', '/users/*/avatar', '/?s=', 'https://example.com/login'] as $path) {
            self::assertThrows(ValueError::class, '$path must be a path', static fn() => (new Guard())->matches($path));
        }
        foreach (['', 'GET|POST', '*'] as $method) {
            self::assertThrows(
                ValueError::class,
                '$method must be one',
                static fn() => (new Guard())->matches('/', $method),
            );
        }
    }

    #[TestWith([
        '/login',
        ['/login', '/login/', '//login', '/%6cogin', '/./a/../login', '/../login', '/a/%2e%2e%2flogin', '/login?a=/..'],
        ['/', '/login2', '/login/a', '/a/login', '/%256cogin', '/Login', '/?/login', '/a?/../login'],
    ])]
    #[TestWith(['login/', ['/index.php/login', '/index.phplogin', '/login#a', 'http://example.com/login?a'], ['*']])]
    #[TestWith(['/api/*', ['/api', '/api/', '/api/a/b', '/index.php//api/a'], ['/apis', '/a/api/b']])]
    #[TestWith(['/api/*', ['/api/../a', '/api/a%2f..%2f..%2fb', '/index.php/api/..', '/a/../api/b'], ['/a/../b']])]
    #[TestWith(['/login', ['//example.com/login', 'http://example.com//a/login'], ['//a/b/login', '/a//login']])]
    #[TestWith([
        '/login',
        ['/login', '/public/login', '/a/public/index.php/login', '/%70ublic/index.php/public/index.phplogin'],
        ['/publiclogin', '/a/public/login', '/public/a/login'],
        '/public/index.php',
    ])]
    #[TestWith(['/', [], ['/wp-admin/'], '/wp-admin/index.php'])]
    #[TestWith(['/login', ['/login'], ['/a/login'], ''])]
    #[TestWith(['/api*', ['/api', '/apis', '/api/a'], ['/ap']])]
    #[TestWith(['*', ['/', '/a/b', '*'], []])]
    #[TestWith(['/', ['/', '/?a', '/index.php', '/index.php/', 'http://example.com'], ['/a']])]
    #[TestWith(['/caf%C3%A9', ['/caf%c3%a9', '/café'], ['/caf%e9']])]
    #[TestWith(['/shop/cart', ['/shop/cart', '/shop/index.php/cart'], ['/shop/'], '/shop/index.php'])]
    #[TestWith(['/wp-login.php', ['/wp-login.php/a', '/rewritten'], [], '//wp-login.php'])]
    #[TestWith(['/', [], ['/about.php'], '/about.php'])]
    public function testAPathMatchesInAnySpelling(
        string $path,
        array $same,
        array $others,
        string $script = '/index.php',
    ): void {
        $matches = static function (string $target) use ($path, $script): bool {
            $_SERVER = ['REQUEST_METHOD' => 'GET', 'SCRIPT_NAME' => $script, 'REQUEST_URI' => $target];

            return (new Guard())->matches($path);
        };
        self::assertSame($same, array_filter([...$same, ...$others], $matches));
    }

    #[TestWith(['GET', ['get']])]
    #[TestWith(['HEAD', ['get', 'HEAD']])]
    #[TestWith(['post', ['POST', 'PUT', 'PATCH', 'DELETE']])]
    #[TestWith(['PUT', ['PUT']])]
    public function testAMethodMatchesThoseThatItMayStandFor(string $sent, array $expected): void
    {
        $_SERVER = ['REQUEST_METHOD' => $sent, 'REQUEST_URI' => '/'];
        $methods = ['get', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];
        self::assertSame(
            $expected,
            array_values(array_filter($methods, static fn($method) => (new Guard())->matches('/', $method))),
        );
    }

    public function testTheCommandLineIsNeverLimited(): void
    {
        $guard = new Guard(banned: ['127.0.0.1']);
        $limiter = new SlidingWindowLimiter($this->store('memory'), 1, 60);
        self::assertSame([null, false, false], [$guard->address(), $guard->isExempt(), $guard->matches('*')]);
        self::assertTrue($guard->limit($limiter, cost: 2)->allowed);

        // As WP-CLI and Drush do.
        $_SERVER += ['REMOTE_ADDR' => '127.0.0.1', 'REQUEST_METHOD' => 'GET'];
        self::assertTrue($guard->limit($limiter, 'key')->allowed);
        self::assertSame(1, $limiter->peek('key')->remaining);
        self::assertThrows(
            ValueError::class,
            '$cost must be 0 or more',
            static fn() => $guard->limit($limiter, cost: -1),
        );
    }

    private static function from(?string $peer, ?string $header = null): array
    {
        return array_filter(['REMOTE_ADDR' => $peer, 'HTTP_X_FORWARDED_FOR' => $header], is_string(...));
    }
}
