<?php

// A Symfony application in the working directory, with each policy, a vendor's cap, bookings, a lock-out and logins.

declare(strict_types=1);

use Symfony\Component\HttpFoundation\Request;
use Weir\Tests\Symfony\App\Kernel;
use Weir\Tests\Symfony\App\Limiters;

require __DIR__ . '/common.php';

$prefix = getenv('PREFIX') === false ? '' : "prefix: '" . getenv('PREFIX') . "'";
file_put_contents('app.yaml', <<<YAML
    framework:
        secret: secret
        rate_limiter:
            fixed: {policy: fixed_window, limit: 10, interval: 2 months}
            sliding: {policy: sliding_window, limit: 10, interval: 1 day}
            counter: {policy: sliding_window, limit: 10, interval: 1 day}
            bucket: {policy: token_bucket, limit: 10, rate: {interval: 1 day, amount: 3}}
            cap: {policy: token_bucket, limit: 10, rate: {interval: 1 day, amount: 10}}
            locked: {policy: token_bucket, limit: 3, rate: {interval: 1 second, amount: 50}}
            part: {policy: fixed_window, limit: 10, interval: 1 day}
            compound: {policy: compound, limiters: [part]}
    security:
        password_hashers: {Symfony\Component\Security\Core\User\InMemoryUser: plaintext}
        providers: {users: {memory: {users: {ada: {password: right}, bob: {password: right}}}}}
        firewalls:
            main:
                stateless: true
                json_login: {check_path: /private}
                login_throttling: {max_attempts: 3, interval: 1 day}
    weir:
        url: '%env(STORE)%'
        timeout_seconds: 30
        limiters: {counter: {algorithm: sliding_window_counter}, locked: {lockout_seconds: 3600}}
        {$prefix}
    YAML);

$kernel = new Kernel(getcwd());
$kernel->boot();
$limiter = static fn(string $name, ?string $key) => $kernel->service(Limiters::class)->create($name, $key);
$guess = static function (string $user, string $address) use ($kernel): bool {
    $server = ['CONTENT_TYPE' => 'application/json', 'REMOTE_ADDR' => $address];
    $body = json_encode(['username' => $user, 'password' => 'guess']);
    $answer = $kernel->handle(Request::create('/private', 'POST', server: $server, content: $body))->getContent();

    return match (true) {
        str_contains($answer, 'Invalid') => true,
        str_contains($answer, 'Too many') => false,
    };
};

// Each is a call, and how often the release makes it.
$calls = [];
foreach (['fixed', 'sliding', 'counter', 'bucket', 'cap', 'locked', 'compound'] as $name) {
    foreach (['a key' => 'ada', 'no key' => null, 'an address' => '2001:db8::1'] as $shape => $key) {
        $calls["{$name}, {$shape}"] = [static fn() => $limiter($name, $key)->consume()->isAccepted(), 4];
    }
}
$names = static function () use ($guess): bool {
    static $number = 0;

    return $guess("user {$_SERVER['argv'][1]} " . ++$number, '192.0.2.9');
};
$calls += [
    'login, one guess' => [static fn() => $guess('Ada', '192.0.2.1'), 1],
    'login, throttled' => [static fn() => $guess('bob', '192.0.2.2'), 4],
    'login, from IPv6' => [static fn() => $guess('ada', '2001:db8::1'), 2],
    'login, many names' => [$names, 11],
];
$booked = ['fixed', 'sliding', 'bucket', 'cap'];

play([
    'write' => static function () use ($calls, $limiter, $booked): void {
        array_walk($calls, static fn(array $call) => admitted(...$call));
        foreach ($booked as $name) {
            $limiter($name, 'booked')->consume(10);
            $limiter($name, 'booked')->reserve(2);
        }
    },
    'ask' => static function () use ($calls, $limiter, $booked): iterable {
        foreach ($calls as $title => [$call]) {
            yield "{$title}, left" => admitted($call);
        }
        foreach ($booked as $name) {
            $wait = $limiter($name, 'booked')->reserve()->getWaitDuration();
            yield "{$name}, minutes until the next booking" => round($wait / 60);
        }
    },
]);
