<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use stdClass;
use Symfony\Bundle\FrameworkBundle\Console\Application;
use Symfony\Component\Console\Input\ArrayInput;
use Symfony\Component\Console\Output\BufferedOutput;
use Symfony\Component\HttpFoundation\Request;
use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** The parts of Symfony that use a limiter. */
final class ComponentsTest extends SymfonyTestCase
{
    private const PACED = 'paced: {policy: token_bucket, limit: 1, rate: {interval: "1 second", amount: 10}}';

    private static function security(string $throttling = 'max_attempts: 2'): string
    {
        return "
security:
    password_hashers: {Symfony\Component\Security\Core\User\InMemoryUser: plaintext}
    providers: {users: {memory: {users: {ada: {password: right}, bob: {password: right}}}}}
    firewalls:
        main: {stateless: true, json_login: {check_path: /private}, login_throttling: {{$throttling}}}
";
    }

    private function logIn(string $user, string $password, string $address = '203.0.113.7'): string
    {
        $server = ['REMOTE_ADDR' => $address, 'CONTENT_TYPE' => 'application/json'];
        $body = json_encode(['username' => $user, 'password' => $password]);
        $answer = $this->kernel
            ->handle(Request::create('/private', 'POST', server: $server, content: $body))
            ->getContent();

        return match (true) {
            str_contains($answer, 'Too many failed login attempts, please try again in') => 'throttled',
            str_contains($answer, 'Invalid credentials') => 'wrong',
            default => $answer,
        };
    }

    /** @return list<string> */
    private function guess(int $times, string $user = 'ada'): array
    {
        return array_map(fn() => $this->logIn($user, 'guess'), range(1, $times));
    }

    public function testLoginThrottling(): void
    {
        $this->boot('', rest: self::security());
        self::assertSame(['wrong', 'welcome'], [...$this->guess(1), $this->logIn('ada', 'right')]);
        self::assertSame(['wrong', 'wrong', 'throttled'], $this->guess(3));
        self::assertSame(['throttled', 'throttled'], [$this->logIn('ada', 'right'), $this->logIn('ADA', 'guess')]);
        self::assertSame(['welcome', 'welcome'], [
            $this->logIn('bob', 'right'),
            $this->logIn('ada', 'right', '203.0.113.8'),
        ]);
        self::assertArrayHasKey('_login_local_main', $this->kernel->service(Store::class)->stats()['limits']);
    }

    public function testAnAddressKeepsItsCountAfterALoginAndAcrossItsNetwork(): void
    {
        $this->boot('', rest: self::security());
        foreach (range(1, 9) as $host) {
            self::assertSame('wrong', $this->logIn("user{$host}", 'guess', "2001:db8::{$host}"));
        }
        self::assertSame('welcome', $this->logIn('ada', 'right', '2001:db8::a'));
        self::assertSame('wrong', $this->logIn('user10', 'guess', '2001:db8::b'));
        self::assertSame('throttled', $this->logIn('user11', 'guess', '2001:db8::c'));
    }

    public function testLoginCountsOutliveANewBuild(): void
    {
        $this->boot('', rest: self::security(), url: $url = Scratch::segment());
        $build = $this->kernel->getContainer()->getParameter('container.build_hash');
        self::assertSame(['wrong', 'wrong'], $this->guess(2));
        $this->boot(self::PACED, rest: self::security(), url: $url);
        self::assertNotSame($build, $this->kernel->getContainer()->getParameter('container.build_hash'));
        self::assertSame(['throttled'], $this->guess(1));
    }

    public function testLoginThrottlingOnTheApplicationsOwnLimiters(): void
    {
        $this->boot(
            'user: {policy: sliding_window, limit: 1, interval: "1 hour"}, ip: {policy: sliding_window, limit: 9, interval: "1 hour"}',
            rest: self::security('limiter: login')
                . '
services:
    login:
        class: Symfony\Component\Security\Http\RateLimiter\DefaultLoginRateLimiter
        arguments: {$localFactory: "@limiter.user", $globalFactory: "@limiter.ip", $secret: "%kernel.secret%"}',
        );
        self::assertSame(['wrong', 'throttled'], $this->guess(2));
        self::assertSame('welcome', $this->logIn('bob', 'right'));
    }

    public function testAShadowThrottlesNoLogin(): void
    {
        $this->boot('', 'limiters: {_login_local_main: {shadow: true}}', rest: self::security());
        self::assertSame(['wrong', 'wrong', 'wrong', 'wrong'], $this->guess(4));
        self::assertSame(2, $this->kernel->service(Store::class)->stats()['limits']['_login_local_main']['wouldDeny']);
    }

    public function testLoginsWorkAndAreThrottledWhileRedisIsAway(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $redis->kill();
        $this->boot('', 'prefix: ' . Scratch::name(), rest: self::security(), url: $redis->url());
        self::assertSame(['wrong', 'welcome'], [...$this->guess(1, 'bob'), $this->logIn('bob', 'right')]);
        self::assertSame(['wrong', 'wrong', 'throttled'], $this->guess(3));
    }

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
        $this->boot(self::PACED, framework: 'messenger: {
            transports: {jobs: {dsn: "in-memory://", rate_limiter: paced}},
            routing: {stdClass: jobs},
            buses: {bus: {default_middleware: allow_no_handlers}}}');
        foreach (range(1, 4) as $number) {
            $this->kernel->service('bus')->dispatch(new stdClass());
        }
        $seconds = self::secondsTaken(fn() => $this->console('messenger:consume', [
            'receivers' => ['jobs'],
            '--limit' => 4,
            '--no-reset' => true,
        ]));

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
        self::assertStringContainsString('lockout_seconds', $this->console('config:dump-reference', [
            'name' => 'weir',
        ]));
    }

    private function console(string $command, array $arguments = []): string
    {
        $console = new Application($this->kernel);
        $console->setAutoExit(false);
        $status = $console->run(new ArrayInput(['command' => $command] + $arguments), $output = new BufferedOutput());
        self::assertSame(0, $status, $text = $output->fetch());

        return $text;
    }
}
