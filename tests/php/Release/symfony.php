<?php

// Runs steps in a Symfony application on one side of a deploy. Arguments: that side's source, the folder, the steps.

declare(strict_types=1);

use Symfony\Component\HttpFoundation\Request;
use Weir\Tests\Symfony\App\Kernel;
use Weir\Tests\Symfony\App\Limiters;

[, $source, $folder, $steps] = $argv;
require dirname(__DIR__, 2) . '/autoload.php';
spl_autoload_register(static function (string $class) use ($source): void {
    if (str_starts_with($class, 'Weir\\Symfony\\')) {
        require "{$source}/php/symfony/src/" . strtr(substr($class, strlen('Weir\\Symfony\\')), '\\', '/') . '.php';
    }
}, prepend: true);

$kernel = new Kernel($folder);
$kernel->boot();
$limiter = static fn(string $name, string $key) => $kernel->service(Limiters::class)->create($name, $key);
$actions = [
    'spend' => static fn(string $name, string $key, int $calls) => count(array_filter(
        range(1, $calls),
        static fn() => $limiter($name, $key)->consume()->isAccepted(),
    )),
    'book' => static fn(string $name, string $key) => $limiter($name, $key)->reserve()->getWaitDuration(),
    'logIn' => static function (string $user, string $password) use ($kernel): string {
        $body = json_encode(['username' => $user, 'password' => $password]);
        $request = Request::create('/private', 'POST', server: ['CONTENT_TYPE' => 'application/json'], content: $body);
        $answer = $kernel->handle($request)->getContent();

        return match (true) {
            str_contains($answer, 'Too many') => 'throttled',
            str_contains($answer, 'Invalid') => 'wrong',
            default => $answer,
        };
    },
    'free' => static fn(string $label) => $kernel->service(Weir\Store::class)->resetLabel($label),
];

echo
    json_encode(array_map(static fn(array $step) => $actions[$step[0]](...array_slice($step, 1)), json_decode($steps)))
;
