<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/** A server with a TLS port, whose certificate a private CA issued for 127.0.0.1. */
final class TlsRedis
{
    public readonly Redis $redis;
    public readonly int $port;
    /** Holds ca.crt, and server and client as .crt and .key. */
    public readonly string $folder;

    public function __construct(bool $wantsClientCertificate, array $settings = [])
    {
        $folder = $this->folder = Scratch::folder();
        $issue = static fn(string $name, string ...$more) => Process::run([
            ...explode(' ', 'openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'),
            ...['-subj', "/CN={$name}", '-keyout', "{$name}.key", '-out', "{$name}.crt", ...$more],
        ], folder: $folder);
        $issue('ca');
        $signed = explode(
            ' ',
            '-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1',
        );
        $issue('server', ...$signed);
        $issue('client', ...$signed);

        $this->port = Scratch::port();
        $this->redis = new Redis([
            ...$this->listenOn($this->port),
            'tls-auth-clients ' . ($wantsClientCertificate ? 'yes' : 'no'),
            ...$settings,
        ]);
    }

    /** The settings by which a server takes TLS with the same certificate. */
    public function listenOn(int $port): array
    {
        return [
            "tls-port {$port}",
            "tls-cert-file {$this->folder}/server.crt",
            "tls-key-file {$this->folder}/server.key",
            "tls-ca-cert-file {$this->folder}/ca.crt",
        ];
    }

    public function store(array $tls, string $host = '127.0.0.1'): \Weir\Store
    {
        return $this->redis->store(url: "rediss://{$host}:{$this->port}", tls: $tls);
    }
}
