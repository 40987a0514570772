<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\Attributes\DataProvider;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** One application, with no prefix set, under 0.2's bundle and extension and under this build's. 0.1 had no bundle. */
final class SymfonyTest extends WeirTestCase
{
    private const CONFIGURATION = '
framework:
    rate_limiter:
        fixed: {policy: fixed_window, limit: 10, interval: 2 months}
        sliding: {policy: sliding_window, limit: 10, interval: 1 day}
        counter: {policy: sliding_window, limit: 10, interval: 9 years}
        bucket: {policy: token_bucket, limit: 10, rate: {interval: 1 day, amount: 3}}
        cap: {policy: token_bucket, limit: 10, rate: {interval: 1 day, amount: 10}}
        locked: {policy: token_bucket, limit: 10, rate: {interval: 1 second, amount: 50}}
        part: {policy: fixed_window, limit: 10, interval: 1 day}
        compound: {policy: compound, limiters: [part]}
security:
    password_hashers: {Symfony\Component\Security\Core\User\InMemoryUser: plaintext}
    providers: {users: {memory: {users: {ada: {password: right}, bob: {password: right}, eve: {password: right}}}}}
    firewalls:
        main: {stateless: true, json_login: {check_path: /private}, login_throttling: {max_attempts: 3, interval: 1 day}}
weir:
    url: "%env(STORE)%"
    timeout_seconds: 10
    limiters: {counter: {algorithm: sliding_window_counter}, locked: {lockout_seconds: 3600}}
';

    private Deploy $deploy;
    private ?Redis $redis;

    public static function sharedStores(): iterable
    {
        return self::product(['local', 'redis']);
    }

    private function start(string $store): void
    {
        $this->deploy = new Deploy();
        $this->redis = $store === 'redis' ? new Redis() : null;
    }

    private function on(string $side, array ...$steps): array
    {
        static $folders = [];
        $folder = $folders[$side] ??= Scratch::folder();
        file_put_contents("{$folder}/app.yaml", self::CONFIGURATION);
        $environment = ['WEIR_FRAMEWORK' => 'symfony', 'STORE' => $this->redis?->url() ?? 'local://'];
        $output = Process::run(
            [PHP_BINARY, __DIR__ . '/symfony.php', Deploy::source($side), $folder, json_encode($steps)],
            $environment + $this->deploy->environment($side),
        );

        return json_decode($output) ?? self::fail($output);
    }

    #[DataProvider('sharedStores')]
    public function testBothSidesTogetherAdmitOnlyTheLimit(string $store): void
    {
        $this->start($store);
        $names = ['fixed', 'sliding', 'counter', 'bucket', 'cap', 'compound'];
        $spend = fn(string $side, int $calls) => array_combine($names, $this->on($side, ...array_map(
            static fn(string $name) => ['spend', $name, 'key', $calls],
            $names,
        )));
        foreach ([['0.2', 4, 4], ['new', 3, 3], ['0.2', 2, 2], ['new', 9, 1], ['0.2', 9, 0]] as [
            $side,
            $calls,
            $admitted,
        ]) {
            self::assertSame(array_fill_keys($names, $admitted), $spend($side, $calls), $side);
        }
    }

    #[DataProvider('sharedStores')]
    public function testACapKeepsItsLockoutAndItsBookings(string $store): void
    {
        $this->start($store);
        $this->on('0.2', ['spend', 'locked', 'key', 1000], ['spend', 'cap', 'key', 10], ['book', 'cap', 'key']);
        [$admitted, $wait] = $this->on('new', ['spend', 'locked', 'key', 1], ['book', 'cap', 'key']);
        self::assertSame(0, $admitted);
        self::assertEqualsWithDelta(2 * 8640, $wait, 60);
        self::assertEqualsWithDelta(3 * 8640, $this->on('0.2', ['book', 'cap', 'key'])[0], 60);
    }

    #[DataProvider('sharedStores')]
    public function testItsLoginCountsStillHoldButAreNeitherChargedNorCleared(string $store): void
    {
        $this->start($store);
        $guesses = static fn(string $user, int $times) => array_fill(0, $times, ['logIn', $user, 'guess']);
        $right = static fn(string $user) => ['logIn', $user, 'right'];
        $this->on('0.2', ...$guesses('ada', 3), ...$guesses('bob', 1), ...$guesses('eve', 2));

        self::assertSame(['throttled'], $this->on('new', $right('ada')));
        self::assertSame(['wrong', 'wrong', 'throttled'], $this->on('new', ...$guesses('bob', 3)));
        self::assertSame(['welcome'], $this->on('new', $right('eve')));
        self::assertSame(['wrong', 'wrong'], $this->on('0.2', ...$guesses('bob', 2)));
        self::assertSame(['wrong', 'throttled'], $this->on('0.2', ...$guesses('eve', 2)));

        self::assertSame([1, 'welcome'], $this->on('new', ['free', 'address 127.0.0.1 as ada'], $right('ada')));
    }
}
