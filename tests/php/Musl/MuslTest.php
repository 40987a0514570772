<?php

declare(strict_types=1);

namespace Weir\Tests\Musl;

use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\TlsRedis;

/** What differs on musl. scripts/test-platform runs this, with its cross compiler in the environment. */
final class MuslTest extends TestCase
{
    private const PING = 'try {
            (new Weir\Store($argv[1], timeoutSeconds: 10, connectTimeoutSeconds: 10))->ping();
            echo "trusted";
        } catch (Weir\StoreException $refusal) {
            echo $refusal->getMessage();
        }';

    public function testPhpizeSetsTheFlagsByItself(): void
    {
        $work = Scratch::folder();
        $source = dirname(__DIR__, 3) . '/dist/php_weir-v' . phpversion('weir') . '-src.tgz';
        Process::run(['tar', '--strip-components=1', '-xzf', $source], folder: $work);
        // Spares compiling the standard library and the dependencies again.
        symlink(PHP_PREFIX . '/target', "{$work}/target");
        Process::run([PHP_BINDIR . '/phpize'], folder: $work);
        Process::run(['./configure', '--with-php-config=' . PHP_BINDIR . '/php-config'], folder: $work);
        Process::run(['make'], folder: $work);

        self::assertFalse(getenv('RUSTFLAGS'));
        self::assertSame('[true,false]', Process::run([
            PHP_BINARY,
            '-n',
            "-dextension={$work}/modules/weir.so",
            '-r',
            '$limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 1, 60);
            echo json_encode([$limiter->allow("key"), $limiter->allow("key")]);',
        ]));
    }

    /** The script sees a folder of its own in place of the machine's certificates. */
    public function testAVendoredOpenSslFindsTheSystemsRoots(): void
    {
        self::assertMatchesRegularExpression('/^TLS => .*built in/m', Process::run([PHP_BINARY, '--ri', 'weir']));
        [$server, $stranger, $roots] = [new TlsRedis(false), new TlsRedis(false), Scratch::folder()];
        $ping = static fn() => Process::run([
            ...['env', '-u', 'SSL_CERT_FILE', '-u', 'SSL_CERT_DIR', 'unshare', '--map-root-user', '--mount'],
            ...['sh', '-c', 'mount --bind "$0" /etc/ssl/certs && exec "$@"', $roots],
            ...[PHP_BINARY, '-derror_log=/dev/null', '-r', self::PING, "rediss://127.0.0.1:{$server->port}"],
        ]);

        copy("{$stranger->folder}/ca.crt", "{$roots}/ca-certificates.crt");
        self::assertStringContainsString('not trusted', $ping());
        copy("{$server->folder}/ca.crt", "{$roots}/ca-certificates.crt");
        self::assertSame('trusted', $ping());
        rename("{$roots}/ca-certificates.crt", "{$roots}/private.crt");
        Process::run(['openssl', 'rehash', $roots]);
        self::assertSame('trusted', $ping());
    }

    public function testUnderEmulationAKilledWorkerLosesTheLock(): void
    {
        $phpunit = dirname(__DIR__, 2) . '/phpunit.php';
        $output = Process::run(['qemu-x86_64', PHP_BINARY, $phpunit, '--testsuite=extension', '--filter=Kill|Stopped']);
        self::assertMatchesRegularExpression('/^OK \(/m', $output);
    }
}
