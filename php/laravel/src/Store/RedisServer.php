<?php

declare(strict_types=1);

namespace Weir\Laravel\Store;

use Illuminate\Redis\Connectors\PhpRedisConnector;
use Illuminate\Support\Arr;
use Illuminate\Support\ConfigurationUrlParser;
use SensitiveParameter;

/**
 * One server's settings, in the words of phpredis and Predis.
 *
 * @internal
 */
final readonly class RedisServer
{
    private const TLS_SWITCHES = ['verify_peer', 'verify_peer_name', 'allow_self_signed', 'SNI_enabled'];

    /** @param array<array-key, mixed> $settings */
    private function __construct(
        #[SensitiveParameter]
        public array $settings,
    ) {}

    /** @param mixed $given Its array or its URL. */
    public static function of(#[SensitiveParameter] mixed $given): self
    {
        /** @var array<string, mixed>|string $given */
        $settings = is_array($given) && !isset($given['url'])
            ? $given
            : (new ConfigurationUrlParser())->parseConfiguration($given);
        if (isset($settings['driver']) && preg_match('/^(tcp|tls|ssl)/i', (string) $settings['driver']) === 1) {
            $settings['scheme'] = $settings['driver'];
        }
        $settings['host'] = trim((string) ($settings['host'] ?? ''));
        if (str_contains($settings['host'], '://')) {
            [$settings['scheme'], $settings['host']] = explode('://', $settings['host'], 2);
        }

        return new self(self::thatAreSet($settings));
    }

    /** @param array<array-key, mixed> $defaults */
    public function over(#[SensitiveParameter] array $defaults): self
    {
        return new self($this->settings + self::thatAreSet($defaults));
    }

    /** @param array<array-key, mixed> $overrides */
    public function under(#[SensitiveParameter] array $overrides): self
    {
        return new self(self::thatAreSet($overrides) + $this->settings);
    }

    /** The path of its Unix socket, if it has one. */
    public function socket(): ?string
    {
        $host = (string) ($this->settings['host'] ?? '');
        $path = $host === '' || $this->scheme() === 'unix' ? (string) ($this->settings['path'] ?? $host) : $host;

        return str_starts_with($path, '/') ? $path : null;
    }

    public function address(): string
    {
        $host = trim((string) ($this->settings['host'] ?? '127.0.0.1'), '[]');
        $port = trim((string) ($this->settings['port'] ?? ''));

        return (
            (str_contains($host, ':') ? "[{$host}]" : $host)
            . (in_array($port, ['', '0', '-1'], strict: true) ? '' : ":{$port}")
        );
    }

    public function database(): int
    {
        return (int) ($this->settings['database'] ?? 0);
    }

    /** @return array{username: string, password: string} */
    public function login(): array
    {
        // phpredis also takes [username, password] and ['user' => ..., 'pass' => ...] as the password.
        $given = (array) ($this->settings['password'] ?? $this->settings['context']['auth'] ?? '');
        $password = (string) ($given['pass'] ?? $given[1] ?? $given[0] ?? '');
        $username = $given['user'] ?? (isset($given[1]) ? $given[0] ?? '' : $this->settings['username'] ?? '');

        return ['username' => $password === '' ? '' : (string) $username, 'password' => $password];
    }

    public function namesTls(): bool
    {
        return isset($this->settings['scheme']) && preg_match('/^(tls|ssl|rediss)/', $this->scheme()) === 1;
    }

    /** phpredis speaks TLS to a host that names no scheme, if it has a stream context. */
    public function impliesTls(): bool
    {
        $context = $this->settings['context'] ?? null;
        if (!is_array($context) || $this->scheme() !== '') {
            return false;
        }
        // Later connectors make a stream context of any context. One that is just the login was not written for them.
        $isLogin = array_keys($context) === ['auth'] && !isset($this->settings['password']);

        return isset($context['stream']) || !$isLogin && method_exists(PhpRedisConnector::class, 'normalizeContext');
    }

    /** @return array<array-key, mixed> The store's `tls`. It refuses an option that it cannot apply. */
    public function tls(bool $isPredis): array
    {
        $context = (array) ($this->settings['context'] ?? []);
        $ofPhpRedis = Arr::except((array) ($context['stream'] ?? $context['ssl'] ?? $context), 'auth');
        $ofPredis = (array) ($this->settings['ssl'] ?? []);
        $given = $ofPhpRedis === [] || $isPredis && $ofPredis !== [] ? $ofPredis : $ofPhpRedis;
        // Predis's name for it.
        $given['crypto_method'] = Arr::pull($given, 'crypto_type') ?? $given['crypto_method'] ?? null;

        // To PHP, a switch that is null or empty is off.
        $tls = array_map(boolval(...), Arr::only($given, self::TLS_SWITCHES)) + self::thatAreSet($given);
        if (isset($tls['peer_name'])) {
            // PHP checks the name even with verify_peer off, which the store does only if it is asked to.
            $tls += ['verify_peer_name' => true];
        }
        $roots = array_filter(['cafile' => ini_get('openssl.cafile'), 'capath' => ini_get('openssl.capath')]);

        return isset($tls['cafile']) || isset($tls['capath']) ? $tls : $tls + $roots;
    }

    /**
     * @param array<array-key, mixed> $settings
     * @return array<array-key, mixed>
     */
    private static function thatAreSet(#[SensitiveParameter] array $settings): array
    {
        foreach ($settings as $name => $value) {
            if ($value === null || $value === '') {
                unset($settings[$name]);
            }
        }

        return $settings;
    }

    private function scheme(): string
    {
        return strtolower(trim((string) ($this->settings['scheme'] ?? '')));
    }

    /** @return array<never, never> */
    public function __debugInfo(): array
    {
        return [];
    }
}
