<?php

declare(strict_types=1);

namespace Weir\Bench;

use Closure;
use DateTimeImmutable;
use Illuminate\Redis\Connections\PhpRedisConnection;
use Illuminate\Redis\Limiters\ConcurrencyLimiter as Funnel;
use Illuminate\Support\Str;
use RuntimeException;
use Weir\CalendarLimiter;
use Weir\ConcurrencyLimiter;
use Weir\FixedWindowLimiter;
use Weir\Limiter;
use Weir\OnFailure;
use Weir\Period;
use Weir\Store;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** What calendar quotas and concurrency slots cost. */
final class Metering
{
    private const FIXED = 'Weir fixed window';
    private const FUNNEL = 'Redis::funnel';

    public static function run(Report $report): void
    {
        // It has to outlast the section, since the slots that are still held are released when PHP ends.
        $server = Redis::shared();
        $stores = ['Redis' => [Workload::store($server), 5], 'local://' => [new Store(Scratch::segment()), 200]];
        foreach ($stores as $name => [$store, $clients]) {
            $samples = Workload::race(Workload::attempts(self::quotas($store)), $clients);
            $report->table("A calendar month, on {$name}", 'µs a call', $samples, self::FIXED);
        }
        self::memory($report, $server);
        self::slots($report, $server);
    }

    /** @return array<string, Limiter> */
    private static function quotas(Store $store): array
    {
        $anchor = new DateTimeImmutable('2026-01-31 09:30');

        return [
            self::FIXED => new FixedWindowLimiter($store, Workload::LIMIT, 30 * 86_400, onFailure: OnFailure::Throw),
            'Weir calendar' => new CalendarLimiter(
                $store,
                Workload::LIMIT,
                Period::Month,
                'Europe/Berlin',
                $anchor,
                onFailure: OnFailure::Throw,
            ),
        ];
    }

    private static function memory(Report $report, Redis $server): void
    {
        $bytes = [];
        foreach (self::quotas(Workload::store($server, prefix: 'weir:')) as $name => $limiter) {
            $server->call('FLUSHALL');
            Workload::time($limiter->allow(...), Workload::keys(1));
            $bytes["{$name}, on Redis"] = $server->call('MEMORY', 'USAGE', $server->call('RANDOMKEY'));
        }
        foreach (self::quotas($store = new Store(Scratch::segment())) as $name => $limiter) {
            $before = $store->stats()['bytesUsed'];
            Workload::time($limiter->allow(...), Workload::keys(1000));
            $bytes["{$name}, on local://"] = ($store->stats()['bytesUsed'] - $before) / 1000;
        }
        $report->table(
            "A quota's memory for a key of 15 bytes",
            'bytes',
            Sample::once($bytes),
            self::FIXED . ', on Redis',
        );
    }

    private static function slots(Report $report, Redis $server): void
    {
        $contenders = [];
        foreach (['Weir' => self::weir(...), self::FUNNEL => self::funnel(...)] as $name => $make) {
            foreach (['3 holders' => 3, '1,000 holders' => 1000] as $label => $count) {
                $contenders["{$name}, {$label}"] = self::turns($server, $make($server, $count), $count);
            }
        }
        $samples = Sample::race($contenders);
        $report->table(
            'Releasing and acquiring a slot on Redis',
            'µs for both',
            $samples,
            self::FUNNEL . ', 3 holders',
        );
        $growth = Report::number($samples['Weir, 1,000 holders']->against($samples['Weir, 3 holders']));
        $report->note("Each step was one round trip. With 1,000 holders Weir took {$growth}x as long as with 3.");
    }

    /** Every slot is held. A turn releases one holder, chosen at random, and acquires its slot anew. */
    private static function turns(Redis $server, Closure $acquire, int $slots): Closure
    {
        $releases = array_map(static fn(): ?Closure => $acquire(), range(1, $slots));
        $acquire() === null || throw new RuntimeException('One too many was admitted.');
        $turn = static function () use (&$releases, $acquire): bool {
            $releases[$holder = array_rand($releases)]();

            return ($releases[$holder] = $acquire()) !== null;
        };
        // Redis learns the script that releases.
        $turn();

        return static function () use ($server, $turn): float {
            $before = self::scripts($server);
            $micros = Workload::time($turn, [''], passes: 100);

            return (self::scripts($server) - $before) === 200
                ? $micros
                : throw new RuntimeException('A release and an acquisition must be one round trip each.');
        };
    }

    private static function scripts(Redis $server): int
    {
        return (
            $server->scriptCalls() + sscanf($server->info('cmdstat_eval', 'commandstats') ?? 'calls=0', 'calls=%d')[0]
        );
    }

    /** @return Closure(): ?Closure Acquires a slot, and returns what releases it. */
    private static function weir(Redis $server, int $slots): Closure
    {
        $limiter = new ConcurrencyLimiter(Workload::store($server), $slots, 3600, onFailure: OnFailure::Throw);

        return static fn(): ?Closure => (
            ($decision = $limiter->attempt('key'))->allowed ? $decision->release(...) : null
        );
    }

    /** Laravel's own two steps, which it offers only around a callback. */
    private static function funnel(Redis $server, int $slots): Closure
    {
        $connection = new PhpRedisConnection(SortedSetLimiter::connect($server->port));
        $funnel = new class($connection, Scratch::name(), $slots, 3600) extends Funnel {
            public function hold(): ?Closure
            {
                $slot = $this->acquire($id = Str::random(20));

                return is_string($slot) ? fn() => $this->release($slot, $id) : null;
            }
        };

        return $funnel->hold(...);
    }
}
