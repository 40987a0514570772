<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use stdClass;
use Symfony\Component\HttpFoundation\Request;
use Weir\Store;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Symfony\App\ApiController;
use Weir\Tests\Symfony\App\Kernel;

/** The parts of Symfony that use a limiter. */
final class ComponentsTest extends SymfonyTestCase
{
    private const PACED = 'paced: {policy: token_bucket, limit: 1, rate: {interval: "100 milliseconds"}}';
    private const MESSENGER = 'messenger: {
        transports: {jobs: {dsn: "in-memory://", rate_limiter: paced}},
        routing: {stdClass: jobs},
        buses: {bus: {default_middleware: allow_no_handlers}}}';

    public function testTheHttpClientIsPaced(): void
    {
        file_put_contents($script = Scratch::folder() . '/index.php', '<?php echo microtime(true);');
        [$site] = Site::onBuiltInServers($script, [], 1);
        $this->boot(
            self::PACED,
            framework: 'http_client: {default_options: {rate_limiter: paced, no_proxy: "*"}}',
            rest: 'services: {client: {alias: http_client, public: true}}',
        );
        $start = microtime(true);
        $responses = array_map(fn() => $this->kernel->service('client')->request('GET', $site->url()), range(0, 3));
        foreach ($responses as $turn => $response) {
            self::assertGreaterThan($start + ($turn * 0.1) - 0.01, (float) $response->getContent());
        }
        self::assertSame(4, $this->kernel->service(Store::class)->stats()['admitted']);
    }

    public function testResettingTheHttpClientKeepsTheCount(): void
    {
        $left = function (string $weir): int {
            $this->boot(
                'api: {policy: fixed_window, limit: 5, interval: "1 hour"}',
                $weir,
                'http_client: {default_options: {rate_limiter: api}}',
                'services: {client: {alias: http_client, public: true}}',
            );
            $this->kernel->service('client');
            $this->create('api', null)->consume(4);
            // As a Messenger worker does after each message.
            $this->kernel->service('services_resetter')->reset();

            return $this->create('api', null)->consume(0)->getRemainingTokens();
        };
        self::assertSame(['Symfony' => 5, 'Weir' => 1], [
            'Symfony' => $left('limiters: {api: false}'),
            'Weir' => $left(''),
        ]);
    }

    public function testMessengerIsPaced(): void
    {
        $this->boot(self::PACED, framework: self::MESSENGER);
        foreach (range(1, 4) as $number) {
            $this->kernel->service('bus')->dispatch(new stdClass());
        }
        $seconds = self::secondsTaken(fn() => $this->console('messenger:consume jobs --limit=4 --no-reset'));

        self::assertCount(4, $this->kernel->service('messenger.transport.jobs')->getAcknowledged());
        self::assertGreaterThan(0.29, $seconds);
        self::assertGreaterThan(3, $this->kernel->service(Store::class)->stats()['admitted']);
    }

    public function testSymfonysOwnCommandsAcceptTheContainer(): void
    {
        $this->boot(
            self::PACED . ', all: {policy: compound, limiters: [paced]}',
            'clock: clock',
            rest: self::security(),
        );
        self::assertStringContainsString('linted successfully', $this->console('lint:container'));
        self::assertStringContainsString('lockout_seconds', $this->console('config:dump-reference weir'));
    }

    #[DataProvider('unbookable')]
    public function testAWaitingWorkerEndsWhenItIsToldTo(string $options, bool $isAway): void
    {
        $redis = new Redis();
        $isAway && $redis->kill();
        $this->boot(
            'paced: {policy: sliding_window, limit: 1, interval: "1 day"}',
            "limiters: {paced: {{$options}}}",
            self::MESSENGER,
            url: $redis->url(),
        );
        $worker = new Process([PHP_BINARY, __DIR__ . '/App/worker.php', $this->kernel->folder]);
        Scratch::waitUntil('a wait', static fn() => str_contains($worker->output(), 'waiting'));
        $isAsleep = static fn() => str_contains(file_get_contents("/proc/{$worker->id}/stat"), ') S ');
        // A Redis that answers at once puts it to sleep too, but not for long.
        Scratch::waitUntil('its sleep', static fn() => $isAsleep() && !usleep(100_000) && $isAsleep());

        // Keepalive's signal is no reason to pass the limit.
        $worker->signal(SIGALRM);
        usleep(100_000);
        self::assertStringNotContainsString('handled', $worker->output());
        $worker->signal(SIGTERM);
        Scratch::waitUntil('its end', static fn() => str_contains($worker->output(), 'handled'));
        self::assertSame(0, $worker->wait(), $worker->output());
        self::assertStringEndsWith($isAway ? 'handled 1' : 'handled 2', $worker->output());
        if (!$isAway) {
            ($limiter = $this->create('paced', null))->consume();
            self::assertSame(2, $limiter->decision()->used(), 'The message in hand is counted.');
        }
    }

    public function testAWaitEndsTooInAWorkerThatDispatchesSignalsItself(): void
    {
        $worker = Process::php('require ' . var_export(dirname(__DIR__, 2) . '/autoload.php', true) . ';' . <<<'PHP'
            pcntl_signal(SIGTERM, fn() => print 'told ');
            $config = ['id' => 'jobs', 'policy' => 'fixed_window', 'limit' => 1, 'interval' => '1 day'];
            $factory = new Weir\Symfony\RateLimiterFactory($config, new Weir\Store('memory://'), ['lockout_seconds' => 3600]);
            $limiter = $factory->create();
            $limiter->consume();
            $limiter->consume();
            echo 'waiting ';
            $limiter->reserve()->wait();
            echo 'ended ', json_encode(pcntl_async_signals());
            PHP);
        Scratch::waitUntil(
            'its sleep',
            static fn() => $worker->output() === 'waiting '
            && str_contains(file_get_contents("/proc/{$worker->id}/stat"), ') S '),
        );
        $worker->signal(SIGTERM);
        Scratch::waitUntil('its end', static fn() => $worker->output() === 'waiting told ended false', 10);
        self::assertSame(0, $worker->wait());
    }

    public static function unbookable(): iterable
    {
        yield 'the counter' => ['algorithm: sliding_window_counter', false];
        yield 'a lock-out' => ['lockout_seconds: 3600', false];
        yield 'an outage' => ['on_failure: deny', true];
    }

    public function testTheRateLimitAttributeFromSymfony81On(): void
    {
        $this->boot(
            'api: {policy: fixed_window, limit: 1, interval: "1 hour"}',
            rest: 'services: {' . ApiController::class . ': {autowire: true, tags: [controller.service_arguments]}}',
        );
        $status = fn() => $this->kernel->handle(Request::create('/attribute'))->getStatusCode();
        self::assertSame([200, Kernel::VERSION_ID < 80_100 ? 200 : 429], [$status(), $status()]);
    }
}
