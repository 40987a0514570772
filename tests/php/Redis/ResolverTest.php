<?php

declare(strict_types=1);

namespace Weir\Tests\Redis;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Fork;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Resolver;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** A resolver that is slow or silent. Each story runs in a process that has no other network. */
final class ResolverTest extends WeirTestCase
{
    private static function degrades(Store $store): bool
    {
        return (new SlidingWindowLimiter($store, 1_000_000, 3600))->attempt('key')->degraded;
    }

    public function testALookupTakesNoneOfTheTimeForConnecting(): void
    {
        self::assertSame(['degraded' => false, 'lookups' => 1], Resolver::isolate(self::class . '::connectSlowly'));
    }

    public static function connectSlowly(): array
    {
        [$resolver, $redis] = [new Resolver(), new Redis(password: 'secret')];
        Scratch::atExit($resolver->stop(...));
        $resolver->answerAfter(1.2);
        $degraded = self::degrades(new Store("redis://:secret@redis.test:{$redis->port}", timeoutSeconds: 10));

        return ['degraded' => $degraded, 'lookups' => $resolver->lookups()];
    }

    #[TestWith([0])]
    #[TestWith([3.1])]
    public function testOneWorkerWaitsForASilentResolverWhileTheBreakerIsOpen(float $idleSeconds): void
    {
        self::assertSame(
            ['waiting' => 1, 'recovered' => 5],
            Resolver::isolate(self::class . '::meetSilence', $idleSeconds),
        );
    }

    /** After three idle seconds, a breaker that is open lets every call try. */
    public static function meetSilence(float $idleSeconds): array
    {
        [$resolver, $redis] = [new Resolver(), new Redis()];
        Scratch::atExit($resolver->stop(...));
        $store = new Store("redis://redis.test:{$redis->port}", timeoutSeconds: 10, connectTimeoutSeconds: 10);
        $redis->kill();
        self::degrades($store);
        $redis->start();
        $resolver->answerAfter(60);
        usleep((int) ($idleSeconds * 1e6));

        $worker = static fn() => new Fork(static function () use ($store): bool {
            $spent = new SlidingWindowLimiter($store, 1, 3600);
            Scratch::waitUntil('Redis', static function () use ($store, $spent): bool {
                $spent->attempt('key')->report('a client ' . getmypid());

                return !self::degrades($store);
            });

            return true;
        });
        $workers = [$worker()];
        Scratch::waitUntil('a probe', static fn() => $resolver->lookups() > 1);
        usleep(200_000);
        $workers = [...$workers, ...array_map($worker, range(1, 4))];
        usleep(1_500_000);
        $waiting = $resolver->lookups() - 1;
        $resolver->answerAfter(0);

        return [
            'waiting' => $waiting,
            'recovered' => count(array_filter($workers, static fn($fork) => $fork->result())),
        ];
    }
}
