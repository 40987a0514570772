<?php

declare(strict_types=1);

namespace Weir\Bench;

use RuntimeException;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Site;
use Weir\Tests\Symfony\App\ApiController;
use Weir\Tests\Symfony\App\Kernel;

/** What a limiter adds to a whole Symfony request, which boots the kernel first. All contenders use one Redis. */
final class SymfonyRequests
{
    private const PEER = 'Symfony with its lock';
    private const TIMED_REQUESTS = 30;

    public static function measure(Report $report): void
    {
        $redis = new Redis();
        $dsn = "'{$redis->url()}?persistent=1'";
        $scripts = [
            'Weir' => self::application(
                rest: "weir: {url: '{$redis->url()}', prefix: 'bench:', on_failure: throw, timeout_seconds: 30}",
            ),
            self::PEER => self::application(
                "cache: {app: cache.adapter.redis, default_redis_provider: {$dsn}}, lock: {$dsn}",
            ),
            'Symfony with no lock (not exact)' => self::application(
                "cache: {app: cache.adapter.redis, default_redis_provider: {$dsn}}, lock: false",
            ),
        ];
        $title = sprintf('A whole Symfony %d.%d request', Kernel::MAJOR_VERSION, Kernel::MINOR_VERSION);
        $instructions = new Instructions();
        $open = [
            'with the bundle' => $instructions->of($scripts['Weir'], '/private'),
            'without it' => $instructions->of($scripts[self::PEER], '/private'),
        ];
        $report->table("{$title} with no limit", 'instructions', Sample::once($open), 'without it');
        $added = array_map(
            static fn(string $script): int => $instructions->of($script, '/api') - $open['without it'],
            $scripts,
        );
        $report->table("{$title}, one limit", 'instructions added', Sample::once($added), self::PEER);

        $timed = array_map(static function (string $script) {
            $site = Site::onFpm($script, [], 1, [
                'opcache.file_update_protection' => '0',
                'opcache.validate_timestamps' => '0',
            ]);

            return static fn(): float => self::time($site);
        }, $scripts);
        $report->table(
            "{$title} through PHP-FPM, one limit",
            'µs a request',
            Sample::race($timed, rounds: 11),
            self::PEER,
        );
    }

    /** Builds it, and returns its front script. */
    private static function application(string $framework = '', string $rest = ''): string
    {
        $kernel = Kernel::booted(implode("\n", [
            "framework: {rate_limiter: {api: {policy: sliding_window, limit: 1000, interval: 1 hour}}, {$framework}}",
            'services: {' . ApiController::class . ': {autowire: true, tags: [controller.service_arguments]}}',
            $rest,
        ]));
        $root = dirname(__DIR__);
        $loader = is_dir("{$root}/vendor")
            ? "<?php require '{$root}/tests/autoload.php';"
            : ProductionApp::classMap([
                "{$root}/build/symfony/usr/share/php",
                "{$root}/php/symfony/src",
                "{$root}/tests/php/Symfony/App",
            ]);
        file_put_contents(
            $script = "{$kernel->folder}/index.php",
            sprintf(
                '%s (new %s(__DIR__))->handle(Symfony\Component\HttpFoundation\Request::createFromGlobals())->send();',
                $loader,
                Kernel::class,
            ),
        );

        return $script;
    }

    private static function time(Site $site): float
    {
        $start = hrtime(true);
        $answers = Http::tally(Http::inParallel(array_fill(0, self::TIMED_REQUESTS, [$site->url('/api')]), 1));
        $answers === [200 => self::TIMED_REQUESTS] || throw new RuntimeException(json_encode($answers) . $site->log());

        return ((hrtime(true) - $start) / 1000) / self::TIMED_REQUESTS;
    }
}
