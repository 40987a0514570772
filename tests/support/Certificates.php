<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/** A folder of certificates as people make them with `openssl`: NAME.crt, for the key NAME.key or one that is named. */
final class Certificates
{
    public readonly string $folder;
    private array $keys = [];

    public function __construct()
    {
        $this->folder = Scratch::folder();
    }

    public function openssl(string $arguments): void
    {
        Process::run(['openssl', ...explode(' ', $arguments)], folder: $this->folder);
    }

    /**
     * @param ?string $by The issuer; by default it signs itself.
     * @param list<string> $extensions Without any, it is of version 1.
     */
    public function issue(
        string $name,
        string $commonName,
        ?string $by = null,
        array $extensions = [],
        string $key = 'server',
        int $days = 2,
    ): void {
        if (!is_file("{$this->folder}/{$key}.key")) {
            $algorithm = $key === 'rsa' ? 'RSA' : 'EC -pkeyopt ec_paramgen_curve:P-256';
            $this->openssl("genpkey -algorithm {$algorithm} -out {$key}.key");
        }
        $this->keys[$name] = $key;
        $this->openssl("req -new -key {$key}.key -subj /CN={$commonName} -out request.pem");
        file_put_contents("{$this->folder}/extensions", implode("\n", $extensions));
        $signer = $by === null ? "-signkey {$key}.key" : "-CA {$by}.crt -CAkey {$this->keys[$by]}.key -CAcreateserial";
        $more = $extensions === [] ? '' : ' -extfile extensions';
        $this->openssl("x509 -req -in request.pem {$signer} -days {$days} -out {$name}.crt{$more}");
    }

    /** One file with these certificates in order. */
    public function chain(string ...$names): string
    {
        $file = "{$this->folder}/" . implode('+', $names) . '.pem';
        file_put_contents($file, array_map(fn($name) => file_get_contents("{$this->folder}/{$name}.crt"), $names));

        return $file;
    }
}
