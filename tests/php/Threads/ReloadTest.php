<?php

declare(strict_types=1);

namespace Weir\Tests\Threads;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\WeirTestCase;

/** Weir shares OpenSSL with PHP, and OpenSSL stays in Apache's parent process while both are unloaded. */
final class ReloadTest extends WeirTestCase
{
    #[TestWith([false])]
    #[TestWith([true])]
    public function testTlsWorksForBothAfterApacheHasReloaded(bool $parentUsesTls): void
    {
        $server = new TlsRedis(wantsClientCertificate: false);
        $options = var_export(['cafile' => "{$server->folder}/ca.crt", 'allow_self_signed' => true], return: true);
        $address = "127.0.0.1:{$server->port}";
        $weir = "\$store = new Store('rediss://{$address}', timeoutSeconds: 10, connectTimeoutSeconds: 10, tls: {$options});";
        $apache = new Apache(
            $parentUsesTls ? $weir . '$store->ping(); touch(__DIR__ . "/ran-in-" . getmypid());' : null,
        );
        $page = $apache->page(
            $weir
            . "
            \$stream = stream_socket_client('tls://{$address}', context: stream_context_create(['ssl' => {$options}]));
            fwrite(\$stream, \"PING\\r\\n\");
            echo trim(fgets(\$stream));
            fclose(\$stream);
            echo ' ', (new SlidingWindowLimiter(\$store, 9, 600, onFailure: OnFailure::Throw))->attempt('key')->used();",
        );

        foreach ([1, 2, 3] as $used) {
            self::assertSame("+PONG {$used}", Http::send($page)->body, $apache->log());
            $apache->reload();
        }
        $parent = trim(file_get_contents("{$apache->folder}/apache.pid"));
        self::assertSame($parentUsesTls, is_file("{$apache->folder}/ran-in-{$parent}"));
        self::assertDoesNotMatchRegularExpression('/exit signal|panicked/', $apache->log());
    }
}
