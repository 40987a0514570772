<?php

declare(strict_types=1);

namespace Weir\Tests\Manual;

use App\Jobs\CallVendor;
use App\User;
use DateTimeInterface;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Http\Request;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Session\Middleware\StartSession;
use Illuminate\Support\Carbon;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Route;
use Weir\Laravel\Facades\Weir;
use Weir\Store;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\Manual;

/** The guide's Laravel examples do what their text says, in the example application. */
final class LaravelGuideTest extends LaravelTestCase
{
    private const API = 'docs/guide/laravel.md#protect-an-api php';

    /** What `weir:install --fresh` sets. */
    private const INSTALLED = [
        'weir.replace_throttle' => true,
        'weir.replace_rate_limiter' => true,
    ];

    protected function setUp(): void
    {
        parent::setUp();
        $this->reboot(self::INSTALLED);
    }

    public function testAnApi(): void
    {
        $this->addApi();

        self::assertSame([401 => 300, 429 => 1], $this->tally('/api/orders', 301), 'with no token');
        $this->travel(1)->minutes();
        $this->actingAs(User::find(1));
        $this->getJson('/api/orders?rows=9000')->assertOk()->assertHeader('X-RateLimit-Remaining', 59);
        $this->getJson('/api/orders?rows=1001')->assertStatus(429)->assertHeader('Retry-After', 86_400);
        self::assertSame([200 => 59, 429 => 1], $this->tally('/api/orders', 60), 'the denial was charged to neither');
        $this->actingAs(User::find(2))->getJson('/api/orders')->assertOk();
    }

    public function testTheTestOfThatApi(): void
    {
        $this->addApi();
        $user = User::find(1);

        require Manual::script('docs/guide/laravel.md#test-your-limits php');

        self::assertSame(
            1,
            Weir::peek('customer', request()->setUserResolver(static fn() => $user), 'requests')->used(),
        );
    }

    public function testAnExhaustedRequestHasTheTestsUser(): void
    {
        $this->addApi();
        $this->actingAs(User::find(1));

        Weir::exhaust('customer', Request::create('/api/orders?rows=5'), only: 'rows');
        Weir::exhaust('customer', Request::create('/no/such/route'), user: User::find(2));

        $this->getJson('/api/orders')->assertStatus(429)->assertHeader('X-RateLimit-Resource', 'rows');
        $this->actingAs(User::find(2))->getJson('/api/orders')->assertStatus(429);
    }

    public function testTheTestsOfASecondFactorAndAResetAndWhomTheyList(): void
    {
        $imports = 'use Illuminate\Http\Request, Weir\Laravel\Limit, Weir\Laravel\Facades\Weir;
            use Illuminate\Support\Facades\RateLimiter;';
        require Manual::script('docs/guide/laravel.md#the-second-factor-and-password-resets php', $imports);
        config(['session.secure' => false]);
        Route::post('/two-factor-challenge', static fn() => '')->middleware([StartSession::class, 'weir:two-factor']);
        Route::post('/forgot-password', static fn() => '')
            ->name('password.email')
            ->middleware('weir:password-resets');
        $user = (object) ['id' => 42, 'email' => 'ada@example.com'];

        require Manual::script('docs/guide/laravel.md#test-a-login php 2', $imports);

        self::assertSame(['two-factor/codes'], array_column(app(Store::class)->denied('user 42'), 'name'));

        $this
            ->flushSession()
            ->get($this->route([StartSession::class, 'weir:0,1']))
            ->assertStatus(429);
        self::assertContains('address 127.0.0.1', array_column(app(Store::class)->denied(), 'label'));
    }

    public function testAWindowThatRanInShadowGivesNoNewAllowance(): void
    {
        $name = 'docs/guide/production.md#change-a-limits-window php';
        require Manual::script($name);
        Route::get('/search', static fn() => '')->middleware('weir:search');
        $this->actingAs(User::find(1));

        self::assertSame([200 => 100, 429 => 1], $this->tally('/search', 101));
        $this->travel(1)->hours();
        self::assertSame([200 => 100, 429 => 1], $this->tally('/search', 101));
        self::assertEqualsCanonicalizing(
            ['search/daily user 1 (shadow)', 'search/hourly user 1'],
            array_map(static fn($row) => "{$row['name']} {$row['label']}", app(Store::class)->top()),
        );

        $this->addEdited($name, '->shadow()', '');
        $this->travel(1)->hours();
        $this->getJson('/search')->assertStatus(429)->assertHeader('X-RateLimit-Resource', 'daily');
    }

    public function testAMeteredApiSettlesAndRenewsOnTheBillingDay(): void
    {
        require Manual::script('docs/guide/recipes.md#meter-an-api php');
        $this->travelTo(Carbon::parse('2027-03-01 00:00 UTC'));
        $this->actingAs(User::find(1)->fill(['first_paid_at' => '2027-01-31 00:00:00']));

        $this->postJson('/answer', ['max_tokens' => 20_000])->assertOk();
        [$minute, $month, $answers] = Weir::peek('ai')->parts();
        self::assertSame([42, 42, 0], [$minute->used(), $month->used(), $answers->used()]);
        self::assertSame('2027-03-31', now()->addSeconds($month->resetAfter)->toDateString());
        $this->postJson('/answer', ['max_tokens' => 20_000])->assertStatus(429);
    }

    public function testJobsKeepToAVendorsCap(): void
    {
        require Manual::script('docs/guide/recipes.md#keep-queued-jobs-under-a-vendors-cap php', 'namespace App\Jobs;');
        $runs = fn(?int $releasedFor = null) => $this->runJob(
            $job = new CallVendor(),
            $job->middleware(),
            $releasedFor,
        );

        self::assertSame([true, true, true, true, true], array_map(static fn() => $runs(), range(1, 5)));
        self::assertFalse($runs(releasedFor: 1));
        $this->travel(1)->seconds();
        self::assertTrue($runs());
        Weir::block('vendor', 120, new CallVendor());
        self::assertFalse($runs(releasedFor: 120));
        self::assertInstanceOf(DateTimeInterface::class, (new CallVendor())->retryUntil());
    }

    public function testJobsShareSlots(): void
    {
        $imports = 'use Illuminate\Support\Facades\RateLimiter, Weir\Laravel\Jobs\RateLimited, Weir\Laravel\Limit;';
        $middleware = require
            Manual::script('docs/guide/recipes.md#keep-queued-jobs-under-a-vendors-cap php 2', $imports);
        $job = static fn() => new class {
            use InteractsWithQueue;
        };

        $third = fn() => $this->runJob($job(), $middleware, releasedFor: 1);
        self::assertFalse($middleware[0]->handle($job(), static fn() => $middleware[0]->handle($job(), $third)));
        self::assertTrue($this->runJob($job(), $middleware));
    }

    public function testAShadowDeniesNobodyUntilItIsEnforced(): void
    {
        $name = 'docs/guide/recipes.md#try-a-limit-before-you-enforce-it php';
        require Manual::script($name);
        $path = $this->route('weir:search');
        $this->actingAs(User::find(1)->fill(['id' => 42]));

        self::assertSame([200 => 62], $this->tally($path, 62));
        Artisan::call('weir:top');
        self::assertMatchesRegularExpression('~^2 +search/tighter +user 42 \(shadow\)$~m', Artisan::output());

        $this->addEdited($name, '->shadow()', '');
        $this->getJson($path)->assertStatus(429);
    }

    public function testARaisedLimitKeepsWhatWasUsed(): void
    {
        require Manual::script('docs/guide/recipes.md#raise-one-customers-limit-for-a-while php');
        $path = $this->route('weir:reports');
        $this->actingAs($user = User::find(1));

        self::assertSame([200 => 100, 429 => 1], $this->tally($path, 101));
        $user->fill(['raised_limit' => 500, 'raised_until' => now()->addMinutes(10)]);
        $this->getJson($path)->assertOk()->assertHeader('X-RateLimit-Remaining', 399);
        $this->travel(10)->minutes();
        $this->getJson($path)->assertStatus(429)->assertHeader('Retry-After', 3000);
    }

    /** Runs an example with a change that the text suggests. */
    private function addEdited(string $example, string $search, string $replacement): void
    {
        $script = Manual::script($example);
        file_put_contents($script, str_replace($search, $replacement, file_get_contents($script)));
        require $script;
    }

    private function addApi(): void
    {
        Route::prefix('api')->group(Manual::script(self::API));
    }

    /** @return array<int, int> How many of these requests got each status. */
    private function tally(string $path, int $times): array
    {
        return array_count_values(array_map(fn() => $this->getJson($path)->status(), range(1, $times)));
    }

    /** Whether the job ran. It must go back to its queue if, and for as long as, the test says. */
    private function runJob(object $job, array $middleware, ?int $releasedFor = null): bool
    {
        $queued = $this->createMock(Job::class);
        $queued
            ->expects($this->exactly($releasedFor === null ? 0 : 1))
            ->method('release')
            ->with($releasedFor);

        return $middleware[0]->handle($job->setJob($queued), static fn() => true) === true;
    }
}
