<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Cache\RateLimiter;
use Illuminate\Support\Env;
use Illuminate\Support\Facades\File;
use InvalidArgumentException;
use RuntimeException;
use Symfony\Component\Console\Exception\MissingInputException;
use Weir\Laravel\Cache\ReplacedRateLimiter;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Store\Tenant;
use Weir\Laravel\Support\Settings;
use Weir\Store;

/**
 * Chooses the settings, tries them as `weir:status` does, and only then adds them to `.env`.
 *
 * @internal
 */
final class Install extends Status
{
    private const FRESH = [
        'replace_throttle' => 'true',
        'replace_rate_limiter' => 'true',
        'share_counts' => 'false',
        'legacy_counts' => 'false',
    ];

    protected $signature = 'weir:install
        {--url= : Where to keep counts: redis://host:6379, or local:// for one host}
        {--fresh : Weir is new to this application}
        {--json : Print JSON}';
    protected $description = 'Set Weir up in .env, and check that it works';

    /** @var array<string, string> By their keys in config/weir.php. */
    private array $added = [];
    private bool $isFresh = false;

    protected function store(): Store
    {
        Stores::requireExtension();
        if (app()->configurationIsCached()) {
            throw new RuntimeException('The configuration is cached, so .env is not read. Run config:clear first.');
        }
        $this->added = [];
        $this->isFresh =
            $this->option('fresh') === true
            || $this->mayAsk()
            && $this->confirm(
                'Is Weir new to this application? If so, it takes over throttle and the RateLimiter, whose counts start anew',
            );
        $this->chooseServer();
        if (Settings::current()->text('prefix') === null) {
            $this->add('prefix', Prefix::current());
        }
        $fresh = $this->isFresh ? self::FRESH : [];
        $limiter = $this->laravel->make(RateLimiter::class)::class;
        if ($fresh !== [] && $limiter !== RateLimiter::class && $limiter !== ReplacedRateLimiter::class) {
            $this->say("The RateLimiter stays as it is, as Weir cannot replace {$limiter}.");
            unset($fresh['replace_rate_limiter']);
        }
        foreach ($fresh as $key => $value) {
            $this->add($key, $value);
        }

        return parent::store();
    }

    /** Nothing has been limited yet, by any Unix user. */
    protected function refuseUnusedSegment(Store $store): void {}

    /** Zeros would only hide what was added, or what went wrong. */
    protected function sayCounters(Store $store): void {}

    protected function act(Store $store): array
    {
        $report = parent::act($store);
        if (isset($report['error'])) {
            return ['error' => rtrim((string) $report['error'], '.') . '. Nothing was added to .env.'] + $report;
        }
        if ($this->added !== []) {
            $lines = array_map(self::assignment(...), array_keys($this->added), $this->added);
            File::append(app()->environmentFilePath(), "\n" . implode("\n", $lines) . "\n");
        }
        $shown = $this->added;
        // It may hold a password.
        $shown = isset($shown['url']) ? ['url' => $store->describe()['url']] + $shown : $shown;
        $lines = array_map(self::assignment(...), array_keys($shown), $shown);
        $this->say($lines === [] ? 'Nothing needed adding to .env.' : 'Added to .env. Set these in production too:');
        array_map($this->say(...), $lines);
        foreach (array_filter($this->reminders()) as $reminder) {
            $this->say($reminder);
        }

        return ['added' => $lines] + $report;
    }

    private static function assignment(string $key, string $value): string
    {
        $isPlain = preg_match('~^[\w:/.,@+-]*$~D', $value) === 1;

        return 'WEIR_' . strtoupper($key) . '=' . ($isPlain ? $value : '"' . addcslashes($value, '"\\$') . '"');
    }

    /** @return list<string|null> */
    private function reminders(): array
    {
        return [
            str_contains($this->added['url'] ?? '', '@') ? "The URL's login is in .env, and is not shown here." : null,
            isset($this->added['prefix']) && !$this->isFresh
                ? 'Where Weir already runs with another APP_KEY, keep its counts: use the prefix that weir:status shows there.'
                : null,
            !$this->isFresh && !Settings::current()->flag('replace_throttle')
                ? "Your throttle routes stay on Laravel's limiter. If Weir is new here, run this again with --fresh."
                : null,
        ];
    }

    private function chooseServer(): void
    {
        $url = trim((string) filter_var($this->option('url')));
        $settings = Settings::current();
        if ($url !== '') {
            if (($settings->text('url') ?? $url) !== $url) {
                throw new InvalidArgumentException(
                    'WEIR_URL is set to another URL. To change the store, edit that line.',
                );
            }
            $this->add('url', $url);

            return;
        }
        if (($settings->text('url') ?? $settings->text('connection')) !== null) {
            return;
        }
        $cache = Tenant::limiterCache(Settings::config());
        $isCacheOnRedis = ($cache['driver'] ?? null) === 'redis';
        $queue = config('queue.connections.' . (string) config('queue.default') . '.driver');
        $usesRedis = $isCacheOnRedis || $queue === 'redis' || config('session.driver') === 'redis';
        // Not the cache's own, which cache:clear empties. But counts that Weir has there already must stay.
        if (
            $this->isFresh
            && $usesRedis
            && (config('database.redis.default') ?? config('database.redis.clusters.default')) !== null
        ) {
            $this->add('connection', 'default');
        } elseif (!$isCacheOnRedis) {
            $this->add('url', $this->askForUrl());
        }
    }

    private function askForUrl(): string
    {
        $choices = 'redis://host:6379 to share them between hosts, or local:// for one host';
        try {
            $url = $this->mayAsk() ? trim((string) $this->ask("Where should Weir keep counts? Give {$choices}")) : '';
        } catch (MissingInputException) {
            $url = '';
        }

        return $url !== ''
            ? $url
            : throw new InvalidArgumentException("Say where to keep counts with --url: {$choices}.");
    }

    private function mayAsk(): bool
    {
        return $this->input->isInteractive() && $this->option('json') !== true;
    }

    /** A variable that has a value stays. One that the environment sets, even to nothing, outranks the file. */
    private function add(string $key, string $value): void
    {
        $name = 'WEIR_' . strtoupper($key);
        $given = Env::get($name);
        if ($given === false || trim((string) $given) !== '') {
            $this->say("{$name} is set already, and stays as it is.");

            return;
        }
        if (!Env::getRepository()->clear($name)) {
            throw new RuntimeException("The environment has an empty {$name}, which would outrank .env. Unset it.");
        }
        if (!self::configReads($key, $name, $value)) {
            throw new RuntimeException("config/weir.php would ignore {$name}. Give it '{$key}' => env('{$name}').");
        }
        $this->added[$key] = $value;
        config(["weir.{$key}" => $value]);
    }

    /** The application may have published config/weir.php and changed it. A key that it leaves out is the package's. */
    private static function configReads(string $key, string $name, string $value): bool
    {
        $file = config_path('weir.php');
        Env::getRepository()->set($name, $value);
        try {
            $published = is_file($file) ? (array) File::getRequire($file) : [];

            return (
                !array_key_exists($key, $published)
                || in_array($published[$key], [$value, Env::get($name)], strict: true)
            );
        } finally {
            Env::getRepository()->clear($name);
        }
    }
}
