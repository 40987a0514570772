<?php

declare(strict_types=1);

namespace Weir\Tests\Fixtures;

use Closure;
use Illuminate\Foundation\Application;
use Weir\Tests\Support\Build;

/** One way in which Weir was used: how a release comes to store something, and what any build is then asked. */
final class Scene
{
    /** In seconds from the stage's start. All writing is over by the first, and the questions begin at the second. */
    public const SAVED_AT = 40;
    public const ASKED_AT = 100;

    public const LARAVEL_KEY = 'base64:a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s=';

    private const LOCAL = ['STORE' => 'local://'];
    private const REDIS = ['STORE' => 'unix:///proc/self/cwd/redis.sock'];

    /**
     * @param string $since The first release that had it.
     * @param (Closure(Stage): mixed)|null $write By default, the program's step "write".
     * @param (Closure(Stage): array)|null $ask By default, its step "ask".
     */
    private function __construct(
        public readonly string $since,
        private readonly string $program,
        private readonly array $settings,
        private readonly bool $keepsSegment = true,
        private readonly ?Closure $write = null,
        private readonly ?Closure $ask = null,
    ) {}

    /** @return array<string, self> */
    public static function all(): array
    {
        return [...self::ofExtension(), ...self::ofLaravel(), ...self::ofSymfony()];
    }

    /** Whether this PHP has the Laravel that the scene is stored with, if it has one. */
    public function hasItsLaravel(): bool
    {
        return !isset($this->settings['LARAVEL']) || (int) Application::VERSION === (int) $this->settings['LARAVEL'];
    }

    public function store(Build $build, Fixture $fixture): void
    {
        $stage = new Stage($build, $this->settings + ['RELEASE' => $fixture->release]);
        $this->write === null ? $stage->run($this->program, 'write') : ($this->write)($stage);
        $stage->setClock(self::SAVED_AT);
        $fixture->save($stage, $this->keepsSegment);
    }

    /** @param array<string, string> $changes Settings that have changed since the fixture was stored. */
    public function ask(Build $build, Fixture $fixture, array $changes = [], bool $restores = true): array
    {
        $stage = new Stage($build, $changes + $this->settings + ['RELEASE' => $fixture->release]);
        $restores && $fixture->restore($stage);
        $stage->setClock(self::ASKED_AT);

        return $this->ask === null ? $stage->run($this->program, 'ask') : ($this->ask)($stage);
    }

    private static function ofExtension(): array
    {
        $askOtherHost = static function (Stage $stage): array {
            $answers = $stage->run('host', 'ask');
            $stage->moveToAnotherHost();

            return $answers + $stage->run('host', 'ask-elsewhere');
        };
        $askInOutage = static function (Stage $stage): array {
            $stage->redis->demote();

            return $stage->run('host', 'ask-in-outage');
        };
        $loseReplies = static function (Stage $stage): void {
            $stage->run('host', 'write');
            $stage->run('host', 'pay-in-vain', $stage->redis->info('process_id'));
            $stage->redis->thaw();
            $stage->redis->call('PING');
        };

        return [
            'limits-local' => new self('0.1', 'limits', self::LOCAL),
            'limits-redis' => new self('0.1', 'limits', self::REDIS),
            'overflow' => new self('0.1', 'overflow', self::LOCAL + ['LOCAL_SIZE' => '64K']),
            'reports' => new self('0.2', 'reports', self::LOCAL),
            'outage' => new self('0.1', 'host', self::REDIS, ask: $askInOutage),
            'debts' => new self('0.2', 'host', self::REDIS, ask: $askOtherHost),
            'debts-in-doubt' => new self('0.2', 'host', self::REDIS, write: $loseReplies, ask: $askOtherHost),
            'leases' => new self('0.2', 'leases', self::REDIS),
        ];
    }

    private static function ofLaravel(): array
    {
        $common = [
            'LARAVEL' => '10',
            'APP_KEY' => self::LARAVEL_KEY,
            'WEIR_TIMEOUT_SECONDS' => '30',
            'WEIR_DENIAL_CACHE_SECONDS' => '0',
        ];
        $scene = static fn(string $since, array $settings) => new self(
            $since,
            'laravel',
            $settings + $common,
            keepsSegment: !isset($settings['WEIR_URL']) && !isset($settings['CACHE']),
        );
        $url = ['WEIR_URL' => self::REDIS['STORE']];
        $cache = ['CACHE' => 'redis'];
        $throttle = ['WEIR_REPLACE_THROTTLE' => 'true'];
        $rateLimiter = ['WEIR_REPLACE_RATE_LIMITER' => 'true'];
        $installed = $throttle + $rateLimiter + ['WEIR_SHARE_COUNTS' => 'false', 'WEIR_LEGACY_COUNTS' => 'false'];

        return [
            'laravel-defaults' => $scene('0.1', []),
            'laravel-throttle' => $scene('0.1', $url + $throttle),
            'laravel-rate-limiter' => $scene('0.2', $url + $rateLimiter),
            'laravel-shared' => $scene('0.2', $url + $throttle + $rateLimiter),
            'laravel-shared-local' => $scene('0.2', $throttle + $rateLimiter),
            'laravel-shared-cache' => $scene('0.2', $cache + $throttle + $rateLimiter),
            'laravel-shared-on-13' => $scene('0.3', $url + $throttle + $rateLimiter + ['LARAVEL' => '13']),
            'laravel-installed' => $scene('0.3', $url + $installed + ['WEIR_PREFIX' => 'weir:shop:']),
            'laravel-prefix' => $scene('0.1', $url + ['WEIR_PREFIX' => 'shop:']),
            'laravel-no-key' => $scene('0.1', $url + ['APP_KEY' => '']),
            'laravel-cache' => $scene('0.1', $cache + $throttle),
            'laravel-connection' => $scene('0.1', $cache + ['WEIR_CONNECTION' => 'cache']),
            'laravel-counter' => $scene('0.1', $url + $throttle + ['WEIR_ALGORITHM' => 'sliding-window-counter']),
            'laravel-fixed' => $scene('0.1', $url + $throttle + ['WEIR_ALGORITHM' => 'fixed-window']),
            'laravel-bucket' => $scene('0.1', $url + $throttle + ['WEIR_ALGORITHM' => 'token-bucket']),
            'laravel-tenant' => $scene('0.2', $cache + $throttle + ['TENANT' => 'acme']),
            'laravel-no-tenants' => $scene('0.3', $cache + ['TENANT' => 'acme', 'WEIR_TENANTS' => 'false']),
        ];
    }

    private static function ofSymfony(): array
    {
        $symfony = ['WEIR_FRAMEWORK' => 'symfony'];

        return [
            'symfony-local' => new self('0.2', 'symfony', $symfony + self::LOCAL + ['PREFIX' => 'shop:']),
            'symfony-no-prefix' => new self('0.2', 'symfony', $symfony + self::REDIS, keepsSegment: false),
        ];
    }
}
