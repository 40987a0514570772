<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\MockClock;
use Symfony\Component\HttpFoundation\Request;
use Weir\Internal;
use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

final class LoginTest extends SymfonyTestCase
{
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

    public function testNamesThatAreNotUtf8CountApart(): void
    {
        $this->boot('', rest: str_replace('json_login:', 'http_basic: ~, json_login:', self::security()));
        $fail = fn(string $user) => $this->kernel->handle(Request::create('/private', server: [
            'PHP_AUTH_USER' => $user,
            'PHP_AUTH_PW' => 'guess',
        ]));
        array_map($fail, ["jos\xe9", "jos\xe8", 'jos?', "JOS\xe9", "Jos\xe9"]);
        self::assertSame(
            ['address 127.0.0.1 as ' . Internal::seal("jos\xe9", 'secret')],
            array_column($this->kernel->service(Store::class)->denied(), 'label'),
        );
    }

    public function testAPasswordThatIsTypedAsTheNameCannotBeReadInRedis(): void
    {
        $redis = new Redis(['rdbcompression no']);
        $this->boot('', 'timeout_seconds: 10', rest: self::security('max_attempts: 5'), url: $redis->url());
        self::assertSame('throttled', $this->guess(6, 'correct-horse')[5]);

        $stored = implode(array_map(static fn($key) => $key . $redis->call('DUMP', $key), $redis->call('KEYS', '*')));
        self::assertStringContainsString('address 203.0.113.7 as ', $stored);
        self::assertStringNotContainsString('horse', $stored);
        self::assertStringContainsString('as correct-horse', $this->console('weir:denied horse'));
    }

    public function testLoginCountsOutliveANewBuild(): void
    {
        $this->boot('', rest: self::security(), url: $url = Scratch::segment());
        $build = $this->kernel->getContainer()->getParameter('container.build_hash');
        self::assertSame(['wrong', 'wrong'], $this->guess(2));
        $this->boot('other: {policy: no_limit}', rest: self::security(), url: $url);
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

    public static function secrets(): iterable
    {
        yield 'their own' => ['secret: shop', 'secret: blog'];
        yield 'empty' => ['secret: "%env(NO_SECRET)%"', 'secret: "%env(NO_SECRET)%", default_locale: fr'];
        yield 'not defined' => ['secret: "%env(UNDEFINED)%"', 'secret: "%env(UNDEFINED)%", default_locale: fr'];
    }

    #[DataProvider('secrets')]
    public function testALoginAtOneApplicationClearsNoGuessAtAnother(string $shopSecret, string $blogSecret): void
    {
        $_ENV['NO_SECRET'] = '';
        $url = Scratch::segment();
        $shop = $this->boot('', framework: $shopSecret, rest: self::security('max_attempts: 3'), url: $url);
        $blog = $this->boot('', framework: $blogSecret, rest: self::security('max_attempts: 3'), url: $url);
        $answers = [];
        foreach (range(1, 6) as $round) {
            $this->kernel = $shop;
            array_push($answers, ...$this->guess(2));
            $this->kernel = $blog;
            self::assertSame('welcome', $this->logIn('ada', 'right'));
        }
        self::assertSame(['wrong' => 3, 'throttled' => 9], array_count_values($answers));
    }

    public function testTheRefusalThatStartsALockoutNamesItsLength(): void
    {
        $this->boot(
            '',
            'limiters: {_login_local_main: {lockout_seconds: 86400}}',
            rest: self::security('max_attempts: 2, interval: 15 minutes'),
        );
        $this->guess(2);
        self::assertStringContainsString('try again in 1440 minutes', $this->answerToLogin('ada', 'right'));
        self::assertStringContainsString('try again in 1440 minutes', $this->answerToLogin('ada', 'right'));
    }

    public function testALockoutThatRunsIsNotPromisedAnew(): void
    {
        $this->boot('', 'clock: clock, limiters: {_login_local_main: {lockout_seconds: 3600}}', rest: self::security());
        Clock::set($clock = new MockClock());
        $this->guess(3);
        $clock->sleep(1800);
        self::assertStringContainsString('try again in 30 minutes', $this->answerToLogin('ada', 'right'));
    }

    public function testOneOfTheTwoLimitersMayStayOnSymfony(): void
    {
        $this->boot('', 'limiters: {_login_local_main: false}', rest: self::security());
        self::assertSame(['wrong', 'wrong', 'throttled'], $this->guess(3));
    }
}
