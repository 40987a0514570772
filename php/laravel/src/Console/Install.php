<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Routing\Router;
use Illuminate\Support\Facades\File;
use InvalidArgumentException;
use RuntimeException;
use Symfony\Component\Console\Exception\MissingInputException;
use Weir\Console;
use Weir\Laravel\Cache\GuardedRateLimiter;
use Weir\Laravel\Store\CacheDatabase;
use Weir\Laravel\Store\Prefix;
use Weir\Laravel\Store\SharedLimits;
use Weir\Laravel\Store\Stores;
use Weir\Laravel\Store\Tenant;
use Weir\Laravel\Support\Internals;
use Weir\Laravel\Support\Settings;

/**
 * Writes config/weir.php, and a store's URL to `.env` if one is needed. It writes nothing unless the store answers.
 *
 * @internal
 */
final class Install extends Command
{
    private const CONFIG = __DIR__ . '/../../config';
    private const STORES = 'redis://host:6379 to share them between hosts, or local:// for one host';

    public function __construct()
    {
        parent::__construct(
            'weir:install {--url= : Where to keep counts: redis://host:6379, or local:// for one host}
                {--fresh : Weir is new to this application}
                {--force : Overwrite config/weir.php}',
            'Write config/weir.php, and check that the store works',
        );
    }

    protected function act(Console $console): void
    {
        if (app()->configurationIsCached()) {
            throw new RuntimeException('The configuration is cached, so nothing would change. Run config:clear first.');
        }
        $file = config_path('weir.php');
        $config = !is_file($file) || $this->option('force') === true ? $this->chooseSettings($console) : null;
        $url = $this->chooseUrl();
        if ($url !== null) {
            EnvFile::requireEffect(readBy: $config === null ? $file : null);
            config(['weir.url' => $url]);
        }
        $store = Stores::current();
        $shown = $store->describe()['url'];
        if (str_starts_with(strtolower(Settings::current()->text('url') ?? ''), 'memory:')) {
            throw new InvalidArgumentException('A memory:// store limits nothing. For one host, use local://.');
        }
        $store->ping();
        $console->say("The store {$shown} works.");

        if ($config === null) {
            $console->say('config/weir.php exists, and stays as it is. --force overwrites it.');
        } else {
            File::put($file, $config);
            $console->say('Wrote config/weir.php. Commit it.');
        }
        if ($url !== null) {
            EnvFile::add($url);
            $console->say('Set WEIR_URL in .env, and left it empty in .env.example. Set it in production too.');
        }
        $warnings = array_values(array_filter([...$store->diagnose(), CacheDatabase::warning($store)]));
        foreach ($warnings as $warning) {
            $console->say("Warning: {$warning}");
        }

        $console->note([
            'store' => $shown,
            'wrote_config' => $config !== null,
            'added' => $url === null ? [] : ["WEIR_URL={$shown}"],
            'warnings' => $warnings,
        ]);
    }

    /** Applies them to this process, and returns the text of their file. */
    private function chooseSettings(Console $console): string
    {
        $settings = Settings::current();
        $prefix = $settings->text('prefix');
        $found = [];
        // A new id would start every count anew.
        $id = preg_match('/^' . Prefix::INSTALLED . '\w+:/', $prefix ?? '', $found) === 1 ? $found[0] : null;
        $isNew = $id !== null || $prefix === null && !$settings->replacesLaravels();
        $question = 'Is Weir new to this application? If so, it takes over throttle and the RateLimiter, whose counts start anew';
        $isNew = $this->option('fresh') === true || ($this->mayAsk() ? $this->confirm($question, $isNew) : $isNew);

        config(['weir' => File::getRequire(self::CONFIG . '/weir.php')]);
        $values = [];
        if ($isNew) {
            $id ??= Prefix::INSTALLED . bin2hex(random_bytes(6)) . ':';
            $limiter = app(RateLimiter::class);
            $isReplaceable = $limiter::class === RateLimiter::class || $limiter instanceof GuardedRateLimiter;
            if (!$isReplaceable) {
                $console->say('The RateLimiter stays as it is, as Weir cannot replace ' . $limiter::class . '.');
            }
            config(['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => $isReplaceable]);
            $values["env('WEIR_REPLACE_THROTTLE', false)"] = 'true';
            $values["env('WEIR_REPLACE_RATE_LIMITER', false)"] = $isReplaceable ? 'true' : 'false';
        }
        if ($id !== null) {
            $values["env('WEIR_PREFIX')"] = "env('WEIR_PREFIX') ?: '{$id}' . env('APP_ENV', 'production') . ':' . env('REDIS_PREFIX')";
        }

        return strtr(File::get(self::CONFIG . '/install.stub'), $values);
    }

    /** Null if `.env` needs none. */
    private function chooseUrl(): ?string
    {
        $url = $this->text('url') ?? '';
        $named = Settings::current()->text('url');
        if ($url !== '' && $named !== null && $named !== $url) {
            throw new InvalidArgumentException('WEIR_URL is set to another URL. To change the store, edit that line.');
        }
        if ($named !== null || $url === '' && !$this->isDefaultRefused()) {
            return null;
        }
        try {
            if ($url === '' && $this->mayAsk()) {
                $url = trim((string) $this->ask('Where should Weir keep counts? Give ' . self::STORES));
            }
        } catch (MissingInputException) {
            $url = '';
        }

        return $url !== ''
            ? $url
            : throw new InvalidArgumentException('Say where to keep counts with --url: ' . self::STORES . '.');
    }

    /** In production, that is, as the installer mostly runs where nothing is refused. */
    private function isDefaultRefused(): bool
    {
        [$settings, $config] = [Settings::current(), Internals::config()];
        if (
            !$settings->replacesLaravels()
            || ($settings->text('connection') ?? Tenant::connectionOf(Tenant::limiterCache($config))) !== null
        ) {
            return false;
        }
        // It gives the router its aliases.
        app(Kernel::class);

        return (
            SharedLimits::through($config, inUse: null) !== null
            || (app(Router::class)->getMiddleware()['throttle'] ?? null) === ThrottleRequestsWithRedis::class
        );
    }

    private function mayAsk(): bool
    {
        return $this->input->isInteractive() && $this->option('json') !== true;
    }
}
