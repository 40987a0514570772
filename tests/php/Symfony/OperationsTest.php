<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use Symfony\Component\DependencyInjection\Exception\LogicException;
use Symfony\Component\HttpFoundation\Request;
use Weir\Internal;
use Weir\Store;
use Weir\StoreException;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Symfony\App\ApiController;
use Weir\Tests\Symfony\App\TokenAuthenticator;

/** Finding and freeing a client, and what reaches the logger. */
final class OperationsTest extends SymfonyTestCase
{
    private const API = 'api: {policy: fixed_window, limit: 1, interval: "1 hour"}';
    private const CONTROLLER =
        'services: {' . ApiController::class . ': {autowire: true, tags: [controller.service_arguments]}}';
    private const LOCKOUT = 'limiters: {_login_local_main: {lockout_seconds: 86400}}';
    private const ADA = 'address 203.0.113.7 as ada';

    private function denied(string $text = ''): array
    {
        return json_decode($this->console("weir:denied --json {$text}"), associative: true)['denied'];
    }

    public static function deployments(): iterable
    {
        return self::product(['redis', 'cluster', 'local']);
    }

    #[DataProvider('deployments')]
    public function testALockedOutUserIsListedOnAnotherHostAndFreedForAll(string $kind): void
    {
        $cluster = $kind === 'cluster' ? new Cluster() : null;
        $url = $kind === 'local' ? 'local://' : $cluster?->store()->describe()['url'] ?? Redis::shared()->url();
        $hosts = $kind === 'local' ? array_fill(0, 3, new Host('2M')) : Host::several(3);
        $weir = self::LOCKOUT . ', timeout_seconds: 10, prefix: ' . Scratch::name();
        $kernels = [];
        foreach ($hosts as $host) {
            $kernels[] = $this->boot('', $weir, rest: self::security('max_attempts: 2, interval: 1 hour'), url: $url);
            $host->run(fn() => $this->kernel->service(Store::class));
        }
        $logins = fn() => array_map(function ($kernel) {
            $this->kernel = $kernel;

            return $this->logIn('ada', 'right');
        }, $kernels);

        $this->kernel = $kernels[0];
        self::assertSame(['wrong', 'wrong', 'throttled'], $this->guess(3));
        $this->kernel = $kernels[1];
        [$entry] = $this->denied('Ada');
        self::assertSame([self::ADA, '_login_local_main', true], [
            $entry['label'],
            $entry['name'],
            $entry['lockedOut'],
        ]);
        self::assertSame(['throttled', 'throttled', 'throttled'], $logins());

        $this->kernel = $kernels[1];
        self::assertStringContainsString('Limits reset: 1', $this->console('weir:reset --force "' . self::ADA . '"'));
        self::assertSame(['welcome', 'welcome', 'welcome'], $logins());
        self::assertSame([], $this->denied());
    }

    public function testAChangeIsShownAndAskedFor(): void
    {
        $this->boot('', self::LOCKOUT, rest: self::security());
        $this->guess(11);
        $unblock = 'weir:unblock "' . self::ADA . '"';

        self::assertStringContainsString('Add --force', $this->console($unblock, 2));
        self::assertStringContainsString('Add --force', $this->console("{$unblock} --json", 2, 'yes'));
        $asked = $this->console($unblock, 1, 'no');
        self::assertMatchesRegularExpression('/locked out for 24 h +_login_local_main +address/', $asked);
        self::assertMatchesRegularExpression('/must wait \d+ s +_login_global_main +address/', $asked);
        self::assertContains(true, array_column($this->denied(), 'lockedOut'));

        self::assertMatchesRegularExpression('/Lock-outs lifted: 1\n.*weir:reset frees it/', $this->console(
            $unblock,
            answer: 'yes',
        ));
        self::assertSame([false, false], array_column($this->denied(), 'lockedOut'));
        $reset = $this->console('weir:reset "' . self::ADA . '" --name=_login_global_main --force');
        self::assertStringNotContainsString('_login_local_main', $reset);
        self::assertSame(['_login_local_main'], array_column($this->denied(), 'name'));
        self::assertSame(['welcome', 'throttled'], [$this->logIn('bob', 'right'), $this->logIn('ada', 'right')]);
    }

    public function testALabelMustBeExact(): void
    {
        $this->boot('', rest: self::security());
        $this->guess(3);
        self::assertStringContainsString('No entry has that label', $this->console('weir:reset --force ada', 1));
        $this->console('weir:reset --force "' . self::ADA . '" --name=api', 1);
        self::assertSame(['throttled'], $this->guess(1));
    }

    public function testWhatAClientTypedStaysText(): void
    {
        $this->boot('', rest: self::security());
        $this->guess(3, "<error>eve</error>\e[2J\u{9b}\n\\");
        $table = $this->console('weir:denied --no-ansi');
        self::assertStringContainsString('as <error>eve</error>\x1b[2j\xc2\x9b\x0a\\' . "\n", $table);
        self::assertDoesNotMatchRegularExpression('/[\e\x{9b}]/u', $table);
    }

    public function testEveryLabelIsFreedByTypingItAsItIsShown(): void
    {
        $this->boot('', rest: self::security('max_attempts: 1'));
        $names = ["a\0b", 'a\x00b', "ada\u{200b}", 'ada ', 'a\<b>', '<<fg=x>>', str_repeat('é', 100)];
        foreach ($names as $host => $name) {
            array_map(fn() => $this->logIn($name, 'guess', "203.0.113.{$host}"), [1, 2]);
        }
        self::assertSame(7, preg_match_all('/ (address .*?)\s*$/m', $this->console('weir:denied'), $shown));
        foreach ($shown[1] as $label) {
            self::assertStringContainsString(
                'reset: 1',
                $this->console("weir:reset --force '" . addslashes($label) . "'"),
            );
        }
        self::assertSame([], $this->denied());
    }

    public function testDenialsGoByTheUserOrElseTheAddress(): void
    {
        $security = str_replace('json_login:', 'http_basic: ~, json_login:', self::security());
        $this->boot(self::API, rest: $security . self::CONTROLLER);
        $get = fn(array $server) => $this->kernel->handle(Request::create('/api', server: $server))->getStatusCode();
        $peer = ['REMOTE_ADDR' => '203.0.113.7'];
        self::assertSame([200, 429], [$get($peer), $get($peer)]);
        self::assertSame(429, $get($peer + ['PHP_AUTH_USER' => 'bob', 'PHP_AUTH_PW' => 'right']));
        self::assertSame(1, $this->accepted('api', 2, 'an API key'));

        $labels = ['address 203.0.113.7', 'no request', 'user bob'];
        self::assertEqualsCanonicalizing($labels, array_column($this->denied(), 'label'));
        $labels[2] = 'user ' . Internal::seal('bob', 'secret');
        self::assertEqualsCanonicalizing($labels, array_column($this->kernel->service(Store::class)->top(), 'label'));
    }

    public function testADenialOpensNoSession(): void
    {
        $security = str_replace('stateless: true', 'lazy: true', self::security());
        $session = 'session: {storage_factory_id: session.storage.factory.mock_file}';
        $this->boot(self::API, framework: $session, rest: $security . self::CONTROLLER);
        foreach ([200, 429] as $status) {
            $request = Request::create('/api', cookies: ['MOCKSESSID' => 'abc']);
            self::assertSame($status, $this->kernel->handle($request)->getStatusCode());
            self::assertFalse($request->getSession()->isStarted());
        }
        self::assertSame([], glob("{$this->kernel->getCacheDir()}/sessions/*"));
        self::assertSame(['address 127.0.0.1'], array_column($this->denied(), 'label'));
    }

    private function bootWithTokens(string $firewall): void
    {
        $authenticator = TokenAuthenticator::class;
        $this->boot(self::API, framework: 'session: {storage_factory_id: session.storage.factory.mock_file}', rest: "
security:
    providers: {users: {memory: {users: {ada: ~, sk_live_good: ~}}}}
    firewalls: {main: {{$firewall}, custom_authenticators: [{$authenticator}], login_throttling: {max_attempts: 1}}}
"
            . str_replace('services: {', "services: {{$authenticator}: ~, ", self::CONTROLLER));
    }

    private function withToken(string $token, string $place = 'header'): int
    {
        return $this->kernel->handle(match ($place) {
            'header' => Request::create('/api', server: ['HTTP_AUTHORIZATION' => "Bearer {$token}"]),
            'query' => Request::create("/api?token={$token}"),
            'cookie' => Request::create('/api', cookies: ['token' => $token]),
        })->getStatusCode();
    }

    #[TestWith(['header'])]
    #[TestWith(['query'])]
    #[TestWith(['cookie'])]
    public function testAnApiTokenCannotBeReadFromTheStore(string $place): void
    {
        $this->bootWithTokens('stateless: true');
        $send = fn(string $token) => $this->withToken($token, $place);
        self::assertSame([200, 429, 429], array_map($send, ['sk_live_good', 'sk_live_good', 'for-ada']));
        // Bad tokens use up the address's count, which then refuses the good one too.
        self::assertSame(array_fill(0, 6, 401), array_map($send, [...array_fill(0, 5, 'sk_live_bad'), 'sk_live_good']));

        self::assertEqualsCanonicalizing(
            [
                'user sk_live_good: api',
                'user ada: api',
                'address 127.0.0.1: _login_local_main',
                'address 127.0.0.1: _login_global_main',
            ],
            array_map(static fn($entry) => "{$entry['label']}: {$entry['name']}", $this->denied()),
        );
        $store = $this->kernel->service(Store::class);
        self::assertStringNotContainsString('sk_live', json_encode([$store->top(), $store->denied()]));
        $this->console('weir:reset --force "address 127.0.0.1"');
        $this->console('weir:reset --force "user sk_live_good"');
        self::assertSame(200, $send('for-ada'));
    }

    public function testADenialWakesNoLazyFirewall(): void
    {
        $this->bootWithTokens('lazy: true');
        self::assertSame([200, 429, 429], array_map($this->withToken(...), ['for-ada', 'for-ada', 'sk_live_bad']));
        self::assertSame(0, $this->kernel->service(TokenAuthenticator::class)->runs);
    }

    public function testAUserFromTheSessionIsNamed(): void
    {
        $this->bootWithTokens('lazy: false');
        $this->kernel->handle($first = Request::create('/api?token=for-ada'));
        $later = Request::create('/api?by=ada', cookies: ['MOCKSESSID' => $first->getSession()->getId()]);
        self::assertSame(429, $this->kernel->handle($later)->getStatusCode());
        self::assertSame(['user ada'], array_column($this->denied(), 'label'));
    }

    public function testAFailureThatNamesNobodyIsListedByItsAddress(): void
    {
        $security = str_replace('json_login: {', 'form_login: {post_only: true, ', self::security());
        $this->boot(
            '',
            framework: 'session: {storage_factory_id: session.storage.factory.mock_file}',
            rest: str_replace('stateless: true', 'lazy: true', $security),
        );
        foreach (range(1, 3) as $try) {
            $this->kernel->handle(Request::create('/private', 'POST', ['_username' => '', '_password' => 'guess']));
        }
        self::assertSame(['address 127.0.0.1'], array_column($this->denied(), 'label'));
    }

    public function testTheListCanBeSwitchedOff(): void
    {
        $redis = new Redis();
        $this->boot(self::API, 'list_denials: false, timeout_seconds: 10', url: $redis->url());
        self::assertSame([1, 1], [$this->accepted('api', 2), $redis->call('DBSIZE')]);
    }

    public function testAnEmptyListSaysWhereItLookedAndAMissingSegmentIsAnError(): void
    {
        $this->boot(self::API, 'prefix: "shop:"', url: $url = Scratch::segment());
        $this->console('weir:status');
        foreach (['weir:denied', 'weir:reset --force x', 'weir:unblock --force x'] as $line) {
            self::assertMatchesRegularExpression('/has limited nothing yet/', $this->console($line, 1));
        }
        $this->accepted('api', 1);
        $empty = $this->console('weir:denied');
        self::assertMatchesRegularExpression(
            "#{$url}, under the prefix shop:, as the Unix user \\S+\nNobody is listed#",
            $empty,
        );
        self::assertStringContainsString('Limit api: 1 admitted, 0 denied', $this->console('weir:status'));
    }

    public function testOnRedisNoCommandLeavesASegment(): void
    {
        $this->boot(self::API, 'timeout_seconds: 10, prefix: ' . Scratch::name(), url: Redis::shared()->url());
        ($host = new Host('2M'))->run(fn() => $this->kernel->service(Store::class));
        array_map($this->console(...), ['weir:status', 'weir:denied', 'weir:reset --force x'], [0, 0, 1]);
        self::assertSame([], glob("{$host->directory}/*"));
    }

    public function testAStoreThatCannotBeUsedFailsEachCommand(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $redis->kill();
        $this->boot(self::API, url: $redis->url());
        foreach (['weir:denied', 'weir:status', 'weir:reset --force x', 'weir:unblock --force x'] as $line) {
            self::assertSame(1, preg_match_all('/^\w+: Redis at/m', $this->console($line, 1)));
        }
        $this->boot(self::API, url: 'mysql://127.0.0.1');
        self::assertStringContainsString('weir:denied', $this->console('list weir'));
        self::assertArrayHasKey('error', json_decode($this->console('weir:status --json', 2), associative: true));
    }

    public function testAMissingPrefixFailsTheBuildWithALineThatKeepsTheCounts(): void
    {
        $this->boot(self::API, 'prefix: "weir:prod:"', url: $url = Scratch::segment());
        self::assertSame(1, $this->accepted('api', 2));

        $refusal = self::assertThrows(
            LogicException::class,
            'weir.prefix is not set',
            fn() => $this->boot(self::API, 'prefix: ~'),
        );
        $this->boot(self::API, strstr($refusal->getMessage(), "prefix: 'weir:"), url: $url);
        self::assertSame(0, $this->accepted('api', 2));
    }

    public function testAnOutageAndAWrongPasswordAreEachLoggedOnce(): void
    {
        $this->captureLog();
        [$away, $locked] = [new Redis(), new Redis(password: 'right')];
        $away->kill();
        foreach (['could not answer' => $away, 'WRONGPASS' => $locked] as $cause => $redis) {
            $this->boot(self::API, 'password: hunter2, timeout_seconds: 10', url: $redis->url());
            self::assertSame(1, $this->accepted('api', 5));
            $errors = $this->kernel->service('logger')->errors;
            self::assertCount(1, $errors);
            self::assertStringContainsString($cause, $errors[0]);
            self::assertStringNotContainsString('hunter2', $errors[0]);
        }
    }

    public function testALoggerThatFailsChangesNoAnswer(): void
    {
        $this->captureLog();
        $redis = new Redis(password: 'right');
        $this->boot(self::API, 'on_failure: throw, timeout_seconds: 10', url: $redis->url());
        $this->kernel->service('logger')->isFull = true;
        self::assertThrows(StoreException::class, '', fn() => $this->accepted('api', 1));
        self::assertSame(1, $this->logged('No space left'));
    }

    public function testAPasswordOrAPrefixMayBeDigitsButNotAVariableThatIsMissing(): void
    {
        $redis = new Redis(password: '12345');
        $this->boot(
            self::API,
            'password: 12345, prefix: 2024, on_failure: throw, timeout_seconds: 10',
            url: $redis->url(),
        );
        self::assertSame([1, true], [$this->accepted('api', 1), $redis->call('KEYS', '2024*') !== []]);

        foreach (['weir.prefix' => 'prefix: "%env(default::UNSET)%"', '$tls' => 'tls: true'] as $cause => $setting) {
            $this->boot(self::API, $setting, url: $redis->url());
            self::assertStringContainsString($cause, $this->console('weir:status', 2));
        }
    }

    public static function processors(): iterable
    {
        return [['int:'], ['float:'], [''], ['default::']];
    }

    #[DataProvider('processors')]
    public function testNumbersAndSwitchesComeFromTheEnvironmentInAnyForm(string $processor): void
    {
        $_ENV = ['SECONDS' => '900', 'SWITCH' => ' Off ', 'BLANK' => ''] + $_ENV;
        $seconds = "'%env({$processor}SECONDS)%'";
        $this->boot(self::API, "timeout_seconds: {$seconds}, proxy: '%env(SWITCH)%', denial_cache_seconds: '%env(BLANK)%',
            limiters: {api: {lockout_seconds: {$seconds}, lease_seconds: '%env(default::UNSET)%', shadow: '%env(SWITCH)%'}}");
        self::assertSame(1, $this->accepted('api', 2));
        self::assertTrue($this->denied()[0]['lockedOut']);
    }
}
