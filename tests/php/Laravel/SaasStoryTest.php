<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Carbon\CarbonImmutable;
use Closure;
use Illuminate\Log\Events\MessageLogged;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Sleep;
use Illuminate\Testing\TestResponse;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\Laravel\Facades\Weir;
use Weir\Store;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Four months of examples/saas, for 31 customers: one who first pays on each day of January. */
final class SaasStoryTest extends LaravelTestCase
{
    private const PRO = 5_000_000;
    private const ENTERPRISE = 1_000_000_000;

    private string $url;
    private string $prefix;
    /** @var list<Host> */
    private array $hosts;
    /** @var list<Store> One for each host. They take the calls in turn. */
    private array $stores;
    /** @var array<int, User> By the day on which they pay. */
    private array $customers = [];
    private array $notices = [];

    #[TestWith(['redis'])]
    #[TestWith(['local'])]
    public function testACustomerFromTheFreePlanToErasure(string $kind): void
    {
        $this->open($kind);

        $this->each(months: 0, seconds: -60, step: function (User $user): void {
            $this->spend($user, 999);
            $this->chat($user)->assertStatus(429)->assertHeader('X-RateLimit-Resource', 'quota');
            $this->assertQuota($user, 999, 1000, CarbonImmutable::parse('2027-02-01 Europe/Berlin'));
        });
        $this->each(months: 0, seconds: 0, step: function (User $user, Closure $billingDay): void {
            $this->command("saas:pay {$user->id} pro");
            $this->assertQuota($user, 0, self::PRO, $billingDay(1));
            $this->spend($user, 3_999_996);
            $this->chat($user)->assertOk();
            self::assertSame(0, $this->noticesOf($user), 'just under 80%');
        });
        $this->rebootAHost();
        $this->each(months: 0, seconds: 86_400, step: function (User $user): void {
            $this->chat($user)->assertOk();
            $this->chat($user)->assertOk();
            self::assertSame(1, $this->noticesOf($user));
            $this->spend($user, 999_998);
        });

        // The 1st of February has passed, and has renewed nothing.
        $this->each(months: 1, seconds: -120, step: function (User $user, Closure $billingDay): void {
            $this->chat($user)->assertStatus(429)->assertHeader('Retry-After', 120);
            $this->command("saas:grant {$user->id} 2");
            $this->chat($user)->assertOk();
            $this->chat($user)->assertStatus(429);
            $this->assertQuota($user, self::PRO + 2, self::PRO + 2, $billingDay(1));
        });
        $this->each(months: 1, seconds: 0, step: function (User $user, Closure $billingDay): void {
            $this->command("saas:pay {$user->id} pro");
            $this->assertQuota($user, 0, self::PRO, $billingDay(2));
            $this->spend($user, 4_500_000);
            $this->chat($user)->assertOk();
            self::assertSame(2, $this->noticesOf($user), 'one in each period');
            $this->command("saas:pay {$user->id} enterprise");
            $this->assertQuota($user, 4_500_002, self::ENTERPRISE, $billingDay(2));
            $this->command("weir:block ai --user={$user->id} --seconds=864000");
        });
        $this->rebootAHost();
        $this->each(months: 1, seconds: 86_400, step: function (User $user, Closure $billingDay): void {
            $this->chat($user)->assertStatus(429);
            $this->assertQuota($user, 4_500_002, self::ENTERPRISE, $billingDay(2), isLockedOut: true);
            $this->command("weir:reset --label='user {$user->id}' --force");
            $this->chat($user)->assertOk();
            $this->assertQuota($user, 4_500_004, self::ENTERPRISE, $billingDay(2));
        });

        $this->each(months: 3, seconds: -1, step: function (User $user, Closure $billingDay): void {
            $this->spend($user, self::ENTERPRISE);
            $this->chat($user)->assertStatus(429);
            $this->assertQuota($user, self::ENTERPRISE, self::ENTERPRISE, $billingDay(3));
            $isKnown = static fn(string $list) => isset(
                array_column(app(Store::class)->{$list}(), null, 'label')["user {$user->id}"],
            );
            $this->chat($user)->assertStatus(429);
            self::assertSame([true, true], [$isKnown('denied'), $isKnown('top')]);

            Artisan::call("saas:erase {$user->id}");
            self::assertSame([false, false, null], [$isKnown('denied'), $isKnown('top'), $user->fresh()]);
            self::assertSame([0, 0, 0], array_column(Weir::usage('ai', $user), 'used'));
        });
    }

    private function open(string $kind): void
    {
        $this->url = $kind === 'redis' ? Redis::shared()->url() : 'local://';
        $this->prefix = Scratch::name() . ':';
        $this->hosts = Host::several($kind === 'redis' ? 2 : 1);
        $this->startPhp();
        Sleep::fake();
        $this->beforeApplicationDestroyed(static fn() => Sleep::fake(false));
        Event::listen(fn(MessageLogged $logged) => $this->notices[] = $logged->message);
        // Never committed, as other tests share the database.
        User::resolveConnection()->beginTransaction();
        $this->beforeApplicationDestroyed(static fn() => User::resolveConnection()->rollBack());
        foreach (range(1, 31) as $day) {
            $row = ['email' => "{$day}@example.com", 'password' => '', 'api_token' => "token-{$day}", 'plan' => 'free'];
            $this->customers[$day] = User::create($row);
        }
    }

    private function startPhp(): void
    {
        $clock = static fn() => (float) now()->format('U.u');
        $store = fn(Host $host) => $host->store($this->url, $this->prefix, $clock, 10, 10, denialCacheSeconds: 0);
        $this->stores = array_map($store, $this->hosts);
    }

    private function rebootAHost(): void
    {
        $this->hosts[0]->reboot();
        $this->startPhp();
    }

    /** Takes each customer to so long after their first payment. */
    private function each(int $months, int $seconds, Closure $step): void
    {
        foreach ($this->customers as $day => $user) {
            $billingDay = static fn(int $months) => CarbonImmutable::parse(
                "2027-01-{$day} 09:30 Europe/Berlin",
            )->addMonthsNoOverflow($months)->utc();
            $this->travelTo($billingDay($months)->addSeconds($seconds));
            $this->withServerVariables(['REMOTE_ADDR' => "203.0.113.{$day}"]);
            $step($user, $billingDay);
        }
    }

    private function moveToTheNextHost(): void
    {
        $this->stores[] = $store = array_shift($this->stores);
        $this->app->instance(Store::class, $store);
        $this->app['auth']->forgetGuards();
    }

    private function spend(User $user, int $tokens): void
    {
        $this->moveToTheNextHost();
        Weir::charge('ai', $tokens, $user->refresh(), only: 'quota');
    }

    /** It costs two tokens. */
    private function chat(User $user): TestResponse
    {
        $this->moveToTheNextHost();
        $response = $this->withToken($user->api_token)->postJson('/api/chat', ['prompt' => 'hello', 'max_tokens' => 1]);
        $response->baseResponse->isOk() && $response->streamedContent();

        return $response;
    }

    private function command(string $line): void
    {
        $this->moveToTheNextHost();
        self::assertSame(0, Artisan::call($line), Artisan::output());
    }

    private function assertQuota(
        User $user,
        int $used,
        int $limit,
        CarbonImmutable $end,
        bool $isLockedOut = false,
    ): void {
        $this->moveToTheNextHost();
        self::assertSame(
            [
                'name' => 'quota',
                'limit' => $limit,
                'used' => $used,
                'remaining' => $isLockedOut ? 0 : $limit - $used,
                'resetsAt' => $end->toJSON(),
                'lockedOut' => $isLockedOut,
            ],
            $this->withToken($user->api_token)->getJson('/api/usage')->json('quota'),
            $user->email,
        );
    }

    private function noticesOf(User $user): int
    {
        return count(preg_grep("/^User {$user->id} has used/", $this->notices));
    }
}
