<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use Symfony\Bundle\FrameworkBundle\Console\Application;
use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\NativeClock;
use Symfony\Component\Console\Input\StringInput;
use Symfony\Component\Console\Output\BufferedOutput;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\RateLimiter\LimiterInterface;
use Weir\Tests\Support\WeirTestCase;
use Weir\Tests\Symfony\App\Kernel;
use Weir\Tests\Symfony\App\Limiters;

abstract class SymfonyTestCase extends WeirTestCase
{
    protected Kernel $kernel;

    protected function tearDown(): void
    {
        Clock::set(new NativeClock());
        Time::$now = null;
    }

    /** Each argument is YAML: the inside of `framework.rate_limiter`, more of `weir` and `framework`, and the rest. */
    protected function boot(
        string $limiters,
        string $weir = '',
        string $framework = '',
        string $rest = '',
        string $url = 'memory://',
    ): Kernel {
        $prefix = str_contains($weir, 'prefix:') ? '' : "prefix: 'weir:%kernel.environment%:', ";
        $weir = "weir: {url: '{$url}', {$prefix}{$weir}}";

        return $this->kernel = Kernel::booted(
            "framework: {rate_limiter: {{$limiters}}, {$framework}}\n{$weir}\n{$rest}",
        );
    }

    protected function create(string $name, ?string $key = 'key'): LimiterInterface
    {
        return $this->kernel->service(Limiters::class)->create($name, $key);
    }

    protected function accepted(string $name, int $calls, ?string $key = 'key'): int
    {
        return count(array_filter(range(1, $calls), fn() => $this->create($name, $key)->consume()->isAccepted()));
    }

    protected static function security(string $throttling = 'max_attempts: 2'): string
    {
        return "
security:
    password_hashers: {Symfony\Component\Security\Core\User\InMemoryUser: plaintext}
    providers: {users: {memory: {users: {ada: {password: right}, bob: {password: right}}}}}
    firewalls:
        main: {stateless: true, json_login: {check_path: /private}, login_throttling: {{$throttling}}}
";
    }

    protected function logIn(string $user, string $password, string $address = '203.0.113.7'): string
    {
        $answer = $this->answerToLogin($user, $password, $address);

        return match (true) {
            str_contains($answer, 'Too many failed login attempts, please try again in') => 'throttled',
            str_contains($answer, 'Invalid credentials') => 'wrong',
            default => $answer,
        };
    }

    protected function answerToLogin(string $user, string $password, string $address = '203.0.113.7'): string
    {
        $server = ['REMOTE_ADDR' => $address, 'CONTENT_TYPE' => 'application/json'];
        $body = json_encode(['username' => $user, 'password' => $password]);

        return $this->kernel
            ->handle(Request::create('/private', 'POST', server: $server, content: $body))
            ->getContent();
    }

    /** @return list<string> */
    protected function guess(int $times, string $user = 'ada'): array
    {
        return array_map(fn() => $this->logIn($user, 'guess'), range(1, $times));
    }

    /** @param string|null $answer What is typed at a question. With none, there is no terminal. */
    protected function console(string $line, int $status = 0, ?string $answer = null): string
    {
        $console = new Application($this->kernel);
        $console->setAutoExit(false);
        $input = new StringInput($line);
        $input->setInteractive($answer !== null);
        $input->setStream(fopen('data://text/plain,' . rawurlencode("{$answer}\n"), 'r'));
        $ended = $console->run($input, $output = new BufferedOutput());
        self::assertSame($status, $ended, $text = $output->fetch());

        return $text;
    }
}

Time::install();
