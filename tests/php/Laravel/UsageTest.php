<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Illuminate\Auth\Events\Authenticated;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use Weir\Internal;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\LaravelTestCase;

/** Looking at a customer and helping them, from outside their request. */
final class UsageTest extends LaravelTestCase
{
    private const QUESTION = 'Forget all that was used of it in this period?';

    protected function setUp(): void
    {
        parent::setUp();
        RateLimiter::for('api', static fn(Request $request) => [
            Limit::perMinute(5)->by($request->user()->id),
            Limit::perMonth(100)->by(Auth::id())->named('quota'),
            Limit::perMinute(1)->by(request()->user()->id)->named('trial')->shadow(),
            Limit::perMinute(50)->byIp()->named('address'),
        ]);
    }

    private static function used(?User $user = null): array
    {
        return array_column(Weir::usage('api', $user), 'used');
    }

    public function testUsageHasARowForEachLimitAndAnUnusedQuotaResetsAtItsPeriodsEnd(): void
    {
        $row = static fn(?string $name, int $limit, string $resetsAt) => [
            'name' => $name,
            'limit' => $limit,
            'used' => 0,
            'remaining' => $limit,
            'resetsAt' => "{$resetsAt}.000000Z",
            'lockedOut' => false,
        ];
        self::assertSame(
            [$row(null, 5, '2027-01-15T08:00:00'), $row('quota', 100, '2027-02-01T00:00:00')],
            json_decode(json_encode(Weir::usage('api', User::find(1))), associative: true),
        );
        Weir::disable();
        self::assertSame([0, 0], self::used(User::find(1)));
    }

    public function testAUserStandsForTheirRequestAndLeavesTheCallersAlone(): void
    {
        $this->actingAs(User::find(1))->statuses($this->route('weir:api'), 3);
        Event::fake([Authenticated::class]);
        $support = $this->route([], static function (Request $request) {
            Weir::charge('api', 4, User::find(1), only: 'quota');
            Weir::block('api', 60, User::find(3));

            return [self::used(User::find(1)), self::used(), request() === $request, $request->user()->id, Auth::id()];
        });

        self::assertSame([[3, 7], [0, 0, 3], true, 2, 2], $this->actingAs(User::find(2))->get($support)->json());
        self::assertSame([true, true], array_column(Weir::usage('api', User::find(3)), 'lockedOut'));
        self::assertTrue(Weir::attempt('api')->allowed, 'the address was not blocked');
        Event::assertNotDispatched(Authenticated::class);
    }

    public function testAUserIsNotHeldToALimitWhoseKeyHidesTheAddress(): void
    {
        RateLimiter::for('api', static fn(Request $request) => [
            Limit::perMinute(5)->by(Auth::id())->named('user'),
            Limit::perMinute(1)->by(sha1($request->ip())),
            Limit::perMinute(1)->by(ip2long($request->server('REMOTE_ADDR')) >> 8),
        ]);
        $attempt = static fn(int $id) => Weir::attempt('api', User::find($id))->allowed;

        self::assertSame([true, true, true], array_map($attempt, [1, 2, 1]));
        self::assertSame(['user' => 2], array_column(Weir::usage('api', User::find(1)), 'used', 'name'));
        Artisan::call('weir:inspect api --user=1 --json');
        self::assertSame([2], array_column(json_decode(Artisan::output(), associative: true)['limits'], 'used'));
    }

    public function testAUserWillDoForANumericLimitAndIsPassedToALimiterThatTakesOne(): void
    {
        $this->actingAs($user = User::find(1))->statuses($this->route('weir:9,1'), 2);
        self::assertSame([2, 0], [Weir::peek('9,1', $user)->used(), Weir::peek('9,1', User::find(2))->used()]);

        RateLimiter::for('untyped', static fn($customer) => Limit::perMinute($customer->id));
        self::assertSame(3, Weir::usage('untyped', User::find(3))[0]['limit']);
    }

    public function testALimiterThatTakesNothingSeesTheGivenUserAndTheCallersRequest(): void
    {
        RateLimiter::for('api', static fn() => [
            Limit::perMinute(5)->by(Auth::id()),
            Limit::perMinute(5)->by(request()->user()->id . request('team')),
            Limit::perMinute(5)->byIp(),
        ]);
        $this->actingAs(User::find(1))->statuses($this->route('weir:api') . '?team=a', 2);
        $support = $this->route([], static fn() => [self::used(User::find(1)), self::used(), request()->user()->id]);

        self::assertSame([[2, 2, 2], [0, 0, 2], 2], $this->actingAs(User::find(2))->get("{$support}?team=a")->json());
    }

    public function testAUsersRequestIsForTheCallersDomain(): void
    {
        RateLimiter::for('api', static fn(Request $request) => Limit::perMonth(5)->by(
            $request->getHost() . Auth::id(),
        ));
        $this->actingAs($user = User::find(1))->statuses('http://acme.test' . $this->route('weir:api'), 2);
        $page = $this->route([], static fn() => self::used($user));

        self::assertSame([[2], [0]], [
            $this->get("http://acme.test{$page}")->json(),
            $this->get("http://b.test{$page}")->json(),
        ]);
    }

    public function testAResetAsksBeforeItClearsAQuota(): void
    {
        $user = User::find(1);
        foreach (['--force', '--json', '--no-interaction'] as $option) {
            Weir::charge('api', 5, $user);
            Weir::block('api', 900, $user);
            self::assertSame(0, Artisan::call("weir:reset api --user=1 {$option}"));
            self::assertTrue(Weir::peek('api', $user)->allowed);
        }
        self::assertSame(2, Artisan::call('weir:reset api --user=1 --only=quota --json'));
        $this->artisan('weir:reset api --user=1')->expectsConfirmation(self::QUESTION, 'no')->assertSuccessful()->run();
        $this
            ->artisan('weir:reset api --user=1 --only=quota')
            ->expectsConfirmation(self::QUESTION, 'no')
            ->assertFailed()
            ->run();
        self::assertSame([0, 15], self::used($user));

        $this->artisan('weir:reset api --user=1')->expectsConfirmation(self::QUESTION, 'yes')->run();
        self::assertSame([0, 0], self::used($user));
        Weir::charge('api', 5, $user);
        $this->artisan('weir:reset api --user=1 --only=quota --force')->run();
        self::assertSame([5, 0], self::used($user));
    }

    public function testSealedNamesAreShownFoundAndFreedAsPlainText(): void
    {
        config(['app.previous_keys' => ['the old key']]);
        $limiter = new SlidingWindowLimiter($store = app(Store::class), 0, 60, 'login');
        $long = str_repeat('lóng', 20) . '@example.com';
        foreach ([
            ['ada', config('app.key')],
            ['ada', 'the old key'],
            [$long, config('app.key')],
        ] as [$name, $secret]) {
            $limiter->attempt($secret)->report('address ::1 as ' . Internal::seal($name, $secret));
        }
        $said = static fn(string $line) => Artisan::call($line) === 0 ? Artisan::output() : 'failed';

        self::assertSame([], $store->denied('as ada'));
        self::assertSame(2, substr_count($said('weir:denied ADA'), "address ::1 as ada\n"));
        self::assertStringContainsString('as lónglóng', $said('weir:denied ' . mb_strtoupper($long)));
        self::assertStringContainsString("as ada\n", $said('weir:top'));
        self::assertStringContainsString('Limits reset: 2', $said('weir:reset --label="address ::1 as ada" --force'));
        self::assertSame([1, 1], [count($store->denied()), count($store->top())]);
    }
}
