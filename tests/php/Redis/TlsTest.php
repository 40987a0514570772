<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Certificates;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\WeirTestCase;

/** Each case is also put to PHP's own streams, through which phpredis and Predis connect. */
final class TlsTest extends WeirTestCase
{
    private const HERE = 'subjectAltName=IP:127.0.0.1';
    private const AUTHORITY = 'basicConstraints=critical,CA:TRUE';

    private static Certificates $files;
    /** By the key that each holds: the server and its TLS port. */
    private static array $servers;

    public static function setUpBeforeClass(): void
    {
        $files = self::$files = new Certificates();
        $files->issue('ca', 'ca', null, [self::AUTHORITY], 'ca');
        $files->issue('twin-ca', 'ca', null, [self::AUTHORITY], 'twin');
        $files->issue('expired-ca', 'ca', null, [self::AUTHORITY], 'ca', days: -1);
        $files->issue('v1-ca', 'ca', key: 'ca');
        $files->issue('leaf-ca', 'ca', null, ['basicConstraints=CA:FALSE'], 'ca');
        $files->issue('short-ca', 'ca', null, [self::AUTHORITY . ',pathlen:0'], 'ca');
        $files->issue('fenced-ca', 'ca', null, [self::AUTHORITY, 'nameConstraints=permitted;DNS:inside.test'], 'ca');
        $files->issue('middle', 'middle', 'ca', [self::AUTHORITY], 'middle');
        $files->issue('leaf-middle', 'middle', 'ca', ['basicConstraints=CA:FALSE'], 'middle');
        $files->issue('v1-middle', 'middle', 'ca', key: 'middle');
        $files->issue('mute-middle', 'middle', 'ca', [self::AUTHORITY, 'keyUsage=digitalSignature'], 'middle');

        $files->issue('usual', 'server', 'ca', [self::HERE]);
        $files->issue('usual-below', 'server', 'middle', [self::HERE]);
        $files->issue('v1', '127.0.0.1', 'ca');
        $files->issue('v1-rsa', '127.0.0.1', 'ca', key: 'rsa');
        $files->issue('v1-below', '127.0.0.1', 'middle');
        $files->issue('v1-expired', '127.0.0.1', 'ca', days: -1);
        $files->issue('v1-outside', 'outside.test', 'ca');
        $files->issue('v1-inside', 'inside.test', 'ca');
        $files->issue('v1-wildcard', '*.redis.test', 'ca');
        $files->issue('v1-nickname', 'Server!', 'ca');
        $files->issue('common-name', 'redis.test', 'ca', ['basicConstraints=CA:FALSE']);
        $files->issue('named', 'server', 'ca', ['subjectAltName=DNS:redis.test']);
        $files->issue('short', 'server', 'ca', ['subjectAltName=DNS:*.internal,DNS:*.my_app.test,DNS:dotted.test.']);
        $files->issue('dotted-wildcard', 'server', 'ca', ['subjectAltName=DNS:*.redis.test.']);
        $files->issue('v1-dotted', 'outside.test.', 'ca');
        $files->issue('uri', 'redis.test', 'ca', ['subjectAltName=URI:spiffe://test/other']);
        $files->issue('authority', '127.0.0.1', 'ca', [self::AUTHORITY]);
        $files->issue('for-clients', 'server', 'ca', [self::HERE, 'extendedKeyUsage=clientAuth']);
        $files->issue('strange', 'server', 'ca', [self::HERE, '1.2.3.4=critical,ASN1:NULL']);
        $files->issue('own-v1', '127.0.0.1');
        $files->issue('own-expired', '127.0.0.1', days: -1);
        $files->openssl('req -x509 -key server.key -subj /CN=127.0.0.1 -out plain.crt');
        $files->openssl('req -x509 -key twin.key -subj /CN=127.0.0.1 -out twin-plain.crt');

        $files->issue('client', 'client', 'ca', key: 'client');
        $files->openssl('pkcs8 -topk8 -in client.key -passout pass:sesame -out aes.key');
        $files->openssl('pkcs8 -topk8 -v2 des3 -in client.key -passout pass:sesame -out des.key');
        $files->openssl('ec -aes256 -in client.key -passout pass:sesame -out old.key');
        foreach (['hashed', 'unhashed'] as $folder) {
            mkdir("{$files->folder}/{$folder}");
            copy("{$files->folder}/ca.crt", "{$files->folder}/{$folder}/ca.pem");
        }
        $files->openssl('rehash hashed');

        foreach (['server' => 'usual', 'rsa' => 'v1-rsa'] as $key => $certificate) {
            $port = Scratch::port();
            self::$servers[$key] = [
                new Redis([
                    "tls-port {$port}",
                    "tls-cert-file {$files->folder}/{$certificate}.crt",
                    "tls-key-file {$files->folder}/{$key}.key",
                    "tls-ca-cert-file {$files->folder}/ca.crt",
                ]),
                $port,
            ];
        }
    }

    public static function tearDownAfterClass(): void
    {
        self::$servers = [];
    }

    /** The certificates that the server sends, the options, Weir's reason to refuse, and the server's settings. */
    public static function cases(): iterable
    {
        $ca = ['cafile' => 'ca.crt'];
        $own = ['allow_self_signed' => true];
        $off = ['verify_peer' => false, 'verify_peer_name' => false];
        [$old, $new] = [['tls-protocols' => 'TLSv1.2'], ['tls-protocols' => 'TLSv1.3']];

        yield 'the usual' => ['usual', $ca];
        yield 'no cafile' => ['usual', [], 'not trusted'];
        yield 'plain, as cafile' => ['plain', ['cafile' => 'plain.crt']];
        yield 'plain, with its twin as cafile' => ['plain', ['cafile' => 'twin-plain.crt'], 'not trusted'];
        yield 'plain, untrusted' => ['plain', $ca, 'not trusted'];
        yield 'plain, under another name' => ['plain', ['cafile' => 'plain.crt', 'peer_name' => 'a.test'], 'name'];
        yield 'self-signed' => ['plain', $own];
        yield 'self-signed, version 1' => ['own-v1', $own];
        yield 'self-signed, expired' => ['own-expired', $own, 'has expired'];
        yield 'self-signed, under another name' => ['plain', $own + ['peer_name' => 'a.test'], 'not valid for name'];
        yield 'self-signed is not any issuer' => ['v1', $own, 'not trusted'];
        yield 'self-signed is not any root' => ['v1 ca', $own, 'not trusted'];
        yield 'expired, as cafile' => ['own-expired', ['cafile' => 'own-expired.crt'], 'has expired'];

        foreach (['v1', 'v1-rsa'] as $certificate) {
            foreach (['1.2' => $old, '1.3' => $new] as $version => $settings) {
                yield "{$certificate}, unchecked, TLS {$version}" => [$certificate, $off, null, $settings];
                yield "{$certificate}, checked, TLS {$version}" => [$certificate, $ca, null, $settings];
            }
        }
        yield 'version 1, expired' => ['v1-expired', $ca, 'has expired'];
        yield 'version 1, expired, unchecked' => ['v1-expired', $off];
        foreach (['v1' => 'v1-below', 'usual' => 'usual-below'] as $leaf => $below) {
            yield "{$leaf}: a root of version 1" => [$leaf, ['cafile' => 'v1-ca.crt']];
            yield "{$leaf}: a root with the same name" => [$leaf, ['cafile' => 'twin-ca.crt'], 'not trusted'];
            yield "{$leaf}: an expired root" => [$leaf, ['cafile' => 'expired-ca.crt'], 'has expired'];
            yield "{$leaf}: a root that is no CA" => [$leaf, ['cafile' => 'leaf-ca.crt'], 'not trusted'];
            yield "{$leaf}: a chain" => ["{$below} middle", $ca];
            yield "{$leaf}: a broken chain" => [$below, $ca, 'not trusted'];
            yield "{$leaf}: issued by no CA" => ["{$below} leaf-middle", $ca, 'not trusted'];
            yield "{$leaf}: issued by version 1" => ["{$below} v1-middle", $ca, 'not trusted'];
            yield "{$leaf}: deep enough" => ["{$below} middle", $ca + ['verify_depth' => 2]];
            yield "{$leaf}: too deep" => ["{$below} middle", $ca + ['verify_depth' => 1], 'verify_depth'];
            yield "{$leaf}: issued by a key not for that" => ["{$below} mute-middle", $ca, 'not trusted'];
            yield "{$leaf}: too deep for its root" => [
                "{$below} middle",
                ['cafile' => 'short-ca.crt'],
                'not trusted',
            ];
        }
        yield "outside its root's names" => [
            'v1-outside',
            ['cafile' => 'fenced-ca.crt', 'peer_name' => 'outside.test'],
            'permitted subtree violation',
        ];
        yield "outside its root's names, with a final dot" => [
            'v1-dotted',
            ['cafile' => 'fenced-ca.crt', 'peer_name' => 'outside.test'],
            'not valid for name',
        ];
        yield "inside its root's names" => ['v1-inside', ['cafile' => 'fenced-ca.crt', 'peer_name' => 'inside.test']];
        yield 'marked as a CA' => ['authority', $ca];
        yield 'only for clients' => ['for-clients', $ca, 'certificate purpose'];
        yield 'with an unknown rule' => ['strange', $ca, 'unhandled critical extension'];

        yield 'a common name' => ['common-name', $ca + ['peer_name' => 'Redis.test']];
        yield 'another common name' => ['common-name', $ca, 'not valid for name'];
        yield 'a common name beside an address' => ['usual', $ca + ['peer_name' => 'server']];
        yield "a common name that is no host's" => ['v1-nickname', $ca + ['peer_name' => 'Server!']];
        yield "a name that is no host's" => ['usual', $ca + ['peer_name' => 'Server!'], 'not valid for name'];
        yield 'a common name beside a URI' => ['uri', $ca + ['peer_name' => 'redis.test'], 'not valid for name'];
        yield 'a parent domain' => ['named', $ca + ['peer_name' => '.test'], 'not valid for name'];
        foreach (['redis.internal', 'redis.my_app.test', 'dotted.test'] as $name) {
            yield "{$name} in an unusual form" => ['short', $ca + ['peer_name' => $name]];
        }
        foreach (['internal', 'a.redis.internal', 'other.test'] as $name) {
            yield "{$name} is none of those" => ['short', $ca + ['peer_name' => $name], 'not valid for name'];
        }
        yield 'a wildcard' => ['v1-wildcard', $ca + ['peer_name' => 'a.redis.test']];
        yield 'a wildcard with a final dot' => ['dotted-wildcard', $ca + ['peer_name' => 'a.redis.test']];
        yield 'a wildcard is one label' => ['v1-wildcard', $ca + ['peer_name' => 'a.b.redis.test'], 'name'];
        yield 'the name alone' => ['v1', ['verify_peer_name' => true] + $off];
        yield 'the wrong name alone' => ['named', ['verify_peer_name' => true] + $off, 'not valid for name'];
        yield 'the issuer alone' => ['v1-outside', $ca + ['verify_peer_name' => false]];

        yield 'capath' => ['v1', ['capath' => 'hashed']];
        yield 'capath beside cafile' => ['usual', ['capath' => 'hashed', 'cafile' => 'plain.crt']];
        yield 'capath without hashes' => ['usual', ['capath' => 'unhashed'], 'openssl rehash'];
        foreach (['md5', 'sha1', ['sha256' => 'sha256'], ['SHA512' => 'sha512', 'md5' => 'md5']] as $index => $pin) {
            yield "fingerprint {$index}" => ['v1', $off + ['peer_fingerprint' => $pin]];
            yield "another's fingerprint {$index}" => ['usual', $ca + ['peer_fingerprint' => $pin], 'peer_fingerprint'];
        }
        yield 'a fingerprint is no issuer' => ['v1', ['peer_fingerprint' => 'sha1'], 'not trusted'];

        $asks = ['tls-auth-clients' => 'yes'];
        $client = $ca + ['local_cert' => 'client.crt'];
        yield 'a client of version 1' => ['usual', $client + ['local_pk' => 'client.key'], null, $asks];
        yield "another's key" => [
            'usual',
            ['local_cert' => 'usual.crt', 'local_pk' => 'ca.key'] + $ca,
            'local_pk',
            $asks,
        ];
        yield 'no passphrase' => ['usual', $client + ['local_pk' => 'aes.key', 'passphrase' => ''], 'passphrase'];
        foreach (['aes.key', 'des.key', 'old.key'] as $key) {
            yield $key => ['usual', $client + ['local_pk' => $key, 'passphrase' => 'sesame'], null, $asks];
            yield "{$key}, locked" => [
                'usual',
                $client + ['local_pk' => $key, 'passphrase' => 'no'],
                'passphrase',
                $asks,
            ];
        }

        $chacha = $old + ['tls-ciphers' => 'ECDHE-ECDSA-CHACHA20-POLY1305'];
        foreach (['HIGH:!aNULL:@SECLEVEL=2', 'ECDHE+CHACHA20', 'ALL:-CHACHA20:ECDSA', 'DEFAULT:!AES'] as $list) {
            yield $list => ['usual', $ca + ['ciphers' => $list], null, $chacha];
        }
        foreach (['ECDHE+AESGCM', 'HIGH:!CHACHA20:ECDSA', 'ALL:-ECDSA', 'AES:+CHACHA20'] as $list) {
            yield $list => ['usual', $ca + ['ciphers' => $list], 'TLS failed', $chacha];
        }
        $cbc = $old + ['tls-ciphers' => 'ECDHE-ECDSA-AES128-SHA256'];
        yield 'a suite without AEAD' => ['usual', $ca, null, $cbc];
        $anonymous = 'AECDH-AES128-SHA:@SECLEVEL=0';
        yield 'a suite without a certificate' => [
            'usual',
            $ca + ['ciphers' => $anonymous, 'verify_peer_name' => false],
            'sent no certificate',
            $old + ['tls-ciphers' => $anonymous],
        ];
        yield 'a level that is no number' => ['usual', $ca + ['ciphers' => 'HIGH:@SECLEVEL=x'], 'refuses ciphers'];
        foreach (['security_level' => 3, 'ciphers' => 'HIGH:@SECLEVEL=3'] as $option => $level) {
            yield "{$option} at level 3, met" => ['usual', $ca + [$option => $level]];
            yield "{$option} at level 3, not met" => ['v1-rsa', $ca + [$option => $level], 'TLS failed'];
        }
        foreach ([
            'crypto_method' => [STREAM_CRYPTO_METHOD_TLSv1_2_CLIENT, $old, $new],
            'min_proto_version' => [STREAM_CRYPTO_PROTO_TLSv1_3, $new, $old],
            'max_proto_version' => [STREAM_CRYPTO_PROTO_TLSv1_2, $old, $new],
        ] as $option => [$value, $fit, $unfit]) {
            yield "{$option}, met" => ['usual', $ca + [$option => $value], null, $fit];
            yield "{$option}, not met" => ['usual', $ca + [$option => $value], 'TLS failed', $unfit];
        }
        yield 'options that change nothing here' => [
            'usual',
            $ca
                + [
                    'security_level' => 2,
                    'crypto_method' => STREAM_CRYPTO_METHOD_ANY_CLIENT,
                    'no_ticket' => true,
                    'disable_compression' => true,
                    'capture_peer_cert' => true,
                ],
        ];
    }

    #[DataProvider('cases')]
    public function testItConnectsWherePhpDoes(
        string $sent,
        array $options,
        ?string $refusal = null,
        array $settings = [],
    ): void {
        $this->captureLog();
        [$redis, $port] = self::$servers[$sent === 'v1-rsa' ? 'rsa' : 'server'];
        $settings += ['tls-auth-clients' => 'no', 'tls-protocols' => 'TLSv1.2 TLSv1.3', 'tls-ciphers' => 'DEFAULT'];
        foreach ($settings + ['tls-cert-file' => self::$files->chain(...explode(' ', $sent))] as $name => $value) {
            $redis->call('CONFIG', 'SET', $name, $value);
        }
        $redis->call('CLIENT', 'KILL', 'TYPE', 'normal');
        $options = self::filledIn($options);

        // The machine's own PHP, as those that are built for other platforms have no OpenSSL.
        $ping = '$context = stream_context_create(["ssl" => json_decode($argv[2], true)]);
            $stream = @stream_socket_client($argv[1], context: $context);
            echo $stream && @fwrite($stream, "PING\r\n") && @fgets($stream) === "+PONG\r\n" ? "connected" : "refused";';
        self::assertSame(
            $refusal === null ? 'connected' : 'refused',
            Process::run(['php', '-n', '-r', $ping, "tls://127.0.0.1:{$port}", json_encode($options)]),
            "PHP's own streams",
        );
        $store = new Store("rediss://127.0.0.1:{$port}", timeoutSeconds: 10, connectTimeoutSeconds: 10, tls: $options);
        $refusal === null ? $store->ping() : self::assertThrows(StoreException::class, $refusal, $store->ping(...));
    }

    /** Gives files their folder, and puts the digest of v1.crt for an algorithm's name. */
    private static function filledIn(array $options): array
    {
        $folder = self::$files->folder;
        $certificate = base64_decode(
            preg_replace('/-----.*-----/', '', file_get_contents("{$folder}/v1.crt")),
            strict: true,
        );
        $digest = static fn($algorithm) => hash($algorithm, $certificate);
        foreach ($options as $name => $value) {
            $options[$name] = match ($name) {
                'cafile', 'capath', 'local_cert', 'local_pk' => "{$folder}/{$value}",
                'peer_fingerprint' => is_array($value) ? array_map($digest, $value) : strtoupper($digest($value)),
                default => $value,
            };
        }

        return $options;
    }

    public function testAnIntermediateCaIsTrustedWithoutItsRoot(): void
    {
        $this->captureLog();
        $ping = static function (string $sent, string $trusted): void {
            [$folder, $port] = [self::$files->folder, Scratch::port()];
            $redis = new Redis([
                "tls-port {$port}",
                'tls-auth-clients no',
                'tls-cert-file ' . self::$files->chain(...explode(' ', $sent)),
                "tls-key-file {$folder}/server.key",
            ]);
            $redis->store(url: "rediss://127.0.0.1:{$port}", tls: ['cafile' => "{$folder}/{$trusted}.crt"])->ping();
        };
        $ping('usual-below middle', 'middle');
        self::assertThrows(StoreException::class, 'not trusted', static fn() => $ping('usual', 'middle'));
        self::assertThrows(StoreException::class, 'not trusted', static fn() => $ping('usual-below', 'leaf-middle'));
    }

    public function testTheNameAndProtocolsAreSentOnlyAsAsked(): void
    {
        $this->captureLog();
        $hello = static function (array $options): string {
            $listener = stream_socket_server('tcp://127.0.0.1:0');
            $url = 'rediss://' . stream_socket_get_name($listener, remote: false);
            $store = new Store($url, connectTimeoutSeconds: 0.1, tls: $options + ['verify_peer' => false]);
            self::assertThrows(StoreException::class, 'timed out', $store->ping(...));

            return stream_get_contents(stream_socket_accept($listener));
        };
        $name = ['peer_name' => 'redis.test'];
        self::assertStringContainsString('redis.test', $hello($name));
        self::assertStringNotContainsString('redis.test', $hello($name + ['SNI_enabled' => false]));
        self::assertStringContainsString("\x05first\x06second", $hello(['alpn_protocols' => 'first,second']));
    }

    public function testWhatCannotBeHonouredIsRefusedByName(): void
    {
        $this->captureLog();
        foreach ([
            ['security_level', 6],
            ['cafile', "ca\0.crt"],
            ['crypto_method', STREAM_CRYPTO_METHOD_TLSv1_1_CLIENT],
            ['max_proto_version', STREAM_CRYPTO_PROTO_TLSv1_1],
            ['verify_depth', -1],
            ['peer_fingerprint', ''],
            ['peer_fingerprint', []],
            ['peer_fingerprint', ['sha256' => 'abc']],
            ['peer_fingerprint', ['whirlpool' => str_repeat('0', 128)]],
            ['ecdh_curve', 'prime256v1'],
        ] as [$name, $value]) {
            self::assertThrows(
                ValueError::class,
                $name,
                static fn() => new Store('rediss://127.0.0.1', tls: [$name => $value]),
            );
        }
    }

    public function testANameThatIsNoTextIsRefused(): void
    {
        foreach ([["\xff" => true], ['peer_fingerprint' => ["\xff" => 'abc']]] as $options) {
            self::assertThrows(
                ValueError::class,
                '$tls',
                static fn() => new Store('rediss://127.0.0.1', tls: $options),
            );
        }
    }

    public function testACipherListHasNoSayOverTls13(): void
    {
        $this->captureLog();
        $server = new TlsRedis(wantsClientCertificate: false);
        $options = ['cafile' => "{$server->folder}/ca.crt", 'ciphers' => 'TLS_AES_256_GCM_SHA384'];
        $server->store($options)->ping();

        $server->redis->call('CONFIG', 'SET', 'tls-protocols', 'TLSv1.2');
        $server->redis->call('CLIENT', 'KILL', 'TYPE', 'normal');
        self::assertThrows(StoreException::class, 'protocol version', $server->store($options)->ping(...));
    }

    public function testNoMessageRepeatsAKeyThatWasGivenInPlaceOfItsFile(): void
    {
        $this->captureLog();
        $files = self::filledIn(['cafile' => 'ca.crt', 'local_cert' => 'client.crt', 'local_pk' => 'client.key']);
        foreach (array_keys($files) as $option) {
            $store = new Store(
                'rediss://127.0.0.1:' . self::$servers['server'][1],
                tls: [$option => 'sesame'] + $files,
            );
            try {
                $store->ping();
                self::fail("{$option} was read");
            } catch (StoreException $exception) {
                self::assertStringContainsString("cannot read the file of {$option}", $exception->getMessage());
                self::assertStringNotContainsString('sesame', $exception->getMessage());
            }
        }
        self::assertSame(0, $this->logged('sesame'));
    }

    /** In a process of its own, which has not read the roots yet. */
    public function testARootThatIsInstalledLaterNeedsNoRestart(): void
    {
        [$first, $second] = [new TlsRedis(false), new TlsRedis(false)];
        $roots = Scratch::folder() . '/roots.pem';
        copy("{$first->folder}/ca.crt", $roots);
        $script = '[, $first, $second, $root] = $argv;
            function ping($port) {
                try {
                    (new Weir\Store("rediss://127.0.0.1:{$port}", timeoutSeconds: 10, connectTimeoutSeconds: 10))->ping();
                    echo "trusted ";
                } catch (Weir\StoreException) {
                    echo "refused ";
                }
            }
            ping($first);
            ping($second);
            copy($root, getenv("SSL_CERT_FILE"));
            ping($second);';
        $ports = ["{$first->port}", "{$second->port}"];

        self::assertSame('trusted refused trusted ', Process::run([
            PHP_BINARY,
            '-derror_log=/dev/null',
            '-r',
            $script,
            ...$ports,
            "{$second->folder}/ca.crt",
        ], ['SSL_CERT_FILE' => $roots]));
    }
}
