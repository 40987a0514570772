<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\NativeClock;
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
        $weir = "weir: {url: '{$url}', {$weir}}";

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
}

Time::install();
