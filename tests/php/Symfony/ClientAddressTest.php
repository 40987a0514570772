<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\TestCase;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Symfony\Component\HttpFoundation\IpUtils;
use Symfony\Component\HttpFoundation\Request;
use Weir\Guard;

/** Holds `Guard::address()` to Symfony's `Request::getClientIp()`, on seeded random headers. */
final class ClientAddressTest extends TestCase
{
    private const NETWORKS = [
        '10.0.0.0/8',
        '172.16.0.0/12',
        '192.168.1.1',
        '198.51.100.128/25',
        'fd00::/8',
        '2001:db8:1::/48',
    ];
    /** Each is within those networks or just outside one, whatever its last digits. */
    private const ADDRESSES = [
        '10.255.0.%d',
        '11.0.0.%d',
        '172.31.0.%d',
        '172.32.0.%d',
        '192.168.1.%d',
        '198.51.100.12%d',
        'fd00::%d',
        'FDFF:0::%d',
        '2001:db8:1::%d',
        '2001:db8:2::%d',
    ];
    private const MALFORMED = [
        '',
        ' ',
        'unknown',
        '_hidden',
        '10.0.0',
        '10.0.0.256',
        '010.0.0.1',
        '10.0.0.1 10.0.0.2',
        '"::1"',
        "\xff",
    ];

    private Randomizer $random;

    protected function setUp(): void
    {
        $this->random = new Randomizer(new Mt19937(7239));
    }

    protected function tearDown(): void
    {
        Request::setTrustedProxies([], Request::HEADER_X_FORWARDED_FOR);
    }

    /** Symfony passes over a malformed entry. Weir stops there, so it agrees with Symfony on the entries to its right. */
    public function testTheyAgreeUpToTheLastMalformedEntry(): void
    {
        $seen = ['the peer' => 0, 'a forwarded client' => 0, 'a forwarded proxy' => 0, 'not as Symfony' => 0];
        foreach (range(1, 10_000) as $_) {
            $proxies = array_values(array_filter(self::NETWORKS, fn() => $this->random->getInt(0, 3) > 0));
            [$peer, $entries, $sound] = [$this->address(), [], []];
            for ($left = $this->random->getInt(0, 5); $left > 0; $left--) {
                $isMalformed = $this->random->getInt(0, 5) === 0;
                $entries[] = $entry = $isMalformed ? $this->pick(self::MALFORMED) : $this->entry();
                $sound = $isMalformed ? [] : [...$sound, $entry];
            }

            $client = (new Guard($proxies))->address(self::server($peer, $entries));
            $case = var_export([$proxies, $peer, $entries], return: true);
            self::assertSame(self::symfonys($proxies, $peer, $sound), $client, $case);
            $seen[match (true) {
                $client !== self::symfonys($proxies, $peer, $entries) => 'not as Symfony',
                $client === inet_ntop(inet_pton($peer)) => 'the peer',
                IpUtils::checkIp($client, $proxies) => 'a forwarded proxy',
                default => 'a forwarded client',
            }]++;
        }
        self::assertGreaterThan(200, min($seen), json_encode($seen));
    }

    public function testNothingThatAClientWritesChangesItsAddress(): void
    {
        $guard = new Guard(self::NETWORKS, exempt: ['192.0.2.7']);
        foreach (range(1, 5000) as $_) {
            $pieces = [
                $this->entry(),
                $this->pick(self::MALFORMED),
                $this->random->getBytes(4),
                '192.0.2.7',
                ',',
                ',',
                '[',
                '"',
            ];
            $forged = implode('', array_slice($this->random->shuffleArray($pieces), $this->random->getInt(0, 7)));
            $server = self::server('10.0.0.1', [$forged, ' 203.0.113.7', ' 10.0.0.2']);
            self::assertSame(
                ['203.0.113.7', false],
                [$guard->address($server), $guard->isExempt($server)],
                bin2hex($forged),
            );
        }
    }

    public function testEachDeliberateDifference(): void
    {
        // The peer and the header, then Weir's answer and Symfony's.
        $differences = [
            'a malformed entry ends the search' => ['10.0.0.1', '192.0.2.7, unknown', '10.0.0.1', '192.0.2.7'],
            'a wrong port is malformed' => ['10.0.0.1', '192.0.2.7:http', '10.0.0.1', '192.0.2.7'],
            'so is text after a bracket' => ['10.0.0.1', '[2001:db8::7]x', '10.0.0.1', '2001:db8::7'],
            'so is IPv4 in brackets' => ['10.0.0.1', '[192.0.2.7]', '10.0.0.1', '192.0.2.7'],
            'a zone is dropped' => ['10.0.0.1', 'fe80::7%eth0', 'fe80::7', '10.0.0.1'],
            'an address has one spelling' => ['10.0.0.1', '2001:DB8:0::7', '2001:db8::7', '2001:DB8:0::7'],
            'a mapped address is IPv4' => ['::ffff:10.0.0.1', '192.0.2.7', '192.0.2.7', '::ffff:10.0.0.1'],
            'so is one under NAT64' => ['10.0.0.1', '64:ff9b::c000:207', '192.0.2.7', '64:ff9b::c000:207'],
            'a peer may have no address' => ['unix:', '192.0.2.7', null, 'unix:'],
        ];
        Request::setTrustedProxies(self::NETWORKS, Request::HEADER_X_FORWARDED_FOR);
        foreach ($differences as $name => [$peer, $header, $weirs, $symfonys]) {
            $server = self::server($peer, [$header]);
            $answers = [(new Guard(self::NETWORKS))->address($server), (new Request(server: $server))->getClientIp()];
            self::assertSame([$weirs, $symfonys], $answers, $name);
        }
    }

    private static function symfonys(array $proxies, string $peer, array $entries): string
    {
        Request::setTrustedProxies($proxies, Request::HEADER_X_FORWARDED_FOR);

        return inet_ntop(inet_pton((new Request(server: self::server($peer, $entries)))->getClientIp()));
    }

    private static function server(string $peer, array $entries): array
    {
        return ['REMOTE_ADDR' => $peer] + ($entries === [] ? [] : ['HTTP_X_FORWARDED_FOR' => implode(',', $entries)]);
    }

    private function entry(): string
    {
        $address = $this->address();
        $forms = str_contains($address, ':') ? ['%s', ' %s', '[%s]', ' [%s]:443'] : ['%s', ' %s', "\t%s ", ' %s:4711'];

        return sprintf($this->pick($forms), $address);
    }

    private function address(): string
    {
        return sprintf($this->pick(self::ADDRESSES), $this->random->getInt(1, 9));
    }

    private function pick(array $choices): string
    {
        return $choices[$this->random->getInt(0, count($choices) - 1)];
    }
}
