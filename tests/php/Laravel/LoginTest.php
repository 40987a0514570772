<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Auth\Events\Failed;
use Illuminate\Auth\Events\Login;
use Illuminate\Http\Request;
use Illuminate\Http\UploadedFile;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\TestWith;
use Symfony\Component\HttpKernel\Exception\HttpException;
use Weir\Laravel\Events\RateLimitExceeded;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\LoginSite;
use Weir\Tests\Support\LoginTestCase;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Redis;

/** ParallelLoginTest has the same recipe under PHP-FPM. */
final class LoginTest extends LoginTestCase
{
    #[TestWith(['/attempt', false])]
    #[TestWith(['/attempt', true])]
    #[TestWith(['/second-factor', true])]
    #[TestWith(['/callback', true])]
    #[TestWith(['/quiet', true])]
    public function testRightPasswordsNeverCountAndFiveWrongOnesLockOut(string $path, bool $replacesThrottle): void
    {
        $this->reboot(['weir.replace_throttle' => $replacesThrottle, 'weir.replace_rate_limiter' => $replacesThrottle]);
        $this->addLogin();
        $passwords = [...array_fill(0, 7, self::RIGHT), ...array_merge(...array_fill(0, 4, ['guess', self::RIGHT]))];
        foreach ([...$passwords, 'guess'] as $password) {
            $this->logIn($password, path: $path)->assertStatus(hash_equals(self::RIGHT, $password) ? 200 : 401);
        }

        $this->logIn(self::RIGHT, path: $path)->assertStatus(429)->assertHeader('Retry-After', 900);
        $this->logIn(self::RIGHT, address: '203.0.113.8', path: $path)->assertOk();
        $this->logIn(self::RIGHT, 'bob@example.com', path: $path)->assertOk();
        $this->travel(899)->seconds();
        $this->logIn(self::RIGHT, path: $path)->assertStatus(429)->assertHeader('Retry-After', 1);
        $this->travel(1)->seconds();
        $this->logIn(self::RIGHT, path: $path)->assertOk()->assertHeader('X-RateLimit-Remaining', 5);
    }

    public function testTheAttemptThatStartsALockOutIsOneDenialInTheCounters(): void
    {
        self::assertSame([401 => 5, 429 => 1], $this->guess(6));
        self::assertTrue(Weir::decision()->startedLockout);
        $stats = $this->app->make(Store::class)->stats();
        self::assertSame([5, 1], [$stats['admitted'], $stats['denied']]);
    }

    public function testEverySpellingOfANameAndEveryAddressOfANetworkShareOneCount(): void
    {
        $spellings = ['ADA', 'áda', "a\u{301}da", " \u{a0}ada", "a\u{200b}d\u{ad}a\0", 'ⓐda', 'Ａda', "ad\xffa"];
        $statuses = [];
        foreach ($spellings as $place => $name) {
            $statuses[] = $this->logIn('guess', "{$name}@example.com ", "2001:db8::{$place}")->status();
        }

        // The last is no spelling of the name, only bad input.
        self::assertSame([401, 401, 401, 401, 401, 429, 429, 401], $statuses);
    }

    public function testWhatIsNotTextSharesOneCountAndANumberCountsAsItsDigits(): void
    {
        $statuses = fn(array $names) => array_map(fn($name) => $this->logIn('guess', $name)->status(), $names);

        self::assertSame([401, 401, 401, 401, 401, 429], $statuses([[self::ADA], ['a' => 1], [[2]], null, '', ['b']]));
        self::assertSame([401, 401, 401, 401, 401, 429], $statuses([42, '42', 42, '42', 42, '42']));
        self::assertSame([429], $statuses([str_repeat('é', 2_000_000)]));
    }

    public function testWhatADatabaseIgnoresGivesNoEndlessSpellings(): void
    {
        $statuses = fn(array $names) => array_map(fn($name) => $this->logIn(
            'guess',
            "{$name}@example.com",
        )->status(), $names);
        $marked = ['ada', "a\u{488}da", "a\u{903}da", "a\u{ff9f}da", "\u{363}da", "a\u{488}\u{488}da"];
        $padded = array_map(
            static fn($at) => substr_replace('barbara', str_repeat("\u{640}", 300), $at, 0),
            range(1, 6),
        );

        self::assertSame([401, 401, 401, 401, 401, 429], $statuses($marked));
        self::assertSame([401, 401, 401, 401, 401, 429], $statuses($padded));
    }

    #[TestWith(['byLogin'])]
    #[TestWith(['by'])]
    public function testAnUploadThatHasTheFieldsNameGivesNoMoreGuesses(string $method): void
    {
        RateLimiter::for('login', static fn(Request $request) => Limit::perMinute(2)->{$method}($request->email));
        $path = $this->route('weir:login');
        $send = fn($file) => $this->call('POST', $path, ['email' => self::ADA], files: ['email' => $file])->status();

        self::assertSame(
            [200, 200, 429],
            array_map($send, array_map(UploadedFile::fake()->create(...), ['a', 'b', 'c'])),
        );
    }

    #[TestWith([429, false, 60])]
    #[TestWith([500, false, 60])]
    #[TestWith([500, true, 900])]
    #[TestWith([422, false, 900])]
    public function testALoginThatIsCutShortCountsButLocksNobodyOut(int $status, bool $hasFailed, int $wait): void
    {
        $path = $this->route('weir:login', static function () use ($status, $hasFailed): void {
            $hasFailed && event(new Failed('web', null, []));
            abort($status);
        });
        $this->guess(5, path: $path);

        $this->logIn(self::RIGHT)->assertStatus(429)->assertHeader('Retry-After', $wait);
    }

    #[TestWith(['weir:login', 'nothing', 'check'])]
    #[TestWith([[], 'limit', 'check'])]
    #[TestWith([[], 'nothing', 'limit and check'])]
    public function testASubRequestMayCheckThePassword(string|array $middleware, string $outer, string $inner): void
    {
        $do = static function (string $steps): void {
            abort_if(str_contains($steps, 'limit') && !Weir::attempt('login')->allowed, 429);
            abort_if(str_contains($steps, 'check') && !Auth::validate(request(['email', 'password'])), 401);
        };
        [$other, $check] = [$this->route([]), $this->route([], static fn() => $do($inner))];
        $path = $this->route($middleware, static function (Request $request) use ($do, $outer, $other, $check) {
            $do($outer);
            app()->handle(Request::create($other));

            return app()->handle(Request::create($check, 'POST', $request->all()));
        });

        foreach (range(1, 6) as $_) {
            $this->logIn(self::RIGHT, path: $path)->assertOk();
        }
        self::assertSame([401 => 5, 429 => 1], $this->guess(6, path: $path));
        self::assertTrue(Weir::peek('login', Request::create(
            '/',
            'POST',
            ['email' => self::ADA],
            server: [
                'REMOTE_ADDR' => $inner === 'check' ? '203.0.113.7' : '127.0.0.1',
            ],
        ))->lockedOut);
    }

    public function testALoginEventMayNameAGuardThatIsNotConfigured(): void
    {
        $path = $this->route('weir:login', static fn() => event(
            new Login('own', (new LoginSite())->retrieveById(1), true),
        ));

        self::assertSame([200 => 6], $this->guess(6, path: $path));
    }

    public function testARememberMeCookieEarnsNoRefundButATickedBoxIsNoCookie(): void
    {
        foreach (range(1, 6) as $_) {
            $this->logIn(self::RIGHT, path: '/callback', more: ['remember' => true])->assertOk();
        }
        $this->withCredentials()->withUnencryptedCookies(LoginSite::cookie());
        foreach (range(1, 5) as $_) {
            $this->logIn('guess', path: '/quiet')->assertStatus(401)->assertJsonPath('message', 'remembered');
        }

        $this->logIn('guess', path: '/quiet')->assertStatus(429)->assertHeader('Retry-After', 900);
    }

    #[TestWith([[self::RIGHT, 'guess']])]
    #[TestWith([['guess', self::RIGHT]])]
    public function testARequestThatAlsoFailedEarnsNoRefund(array $passwords): void
    {
        $path = $this->route('weir:login', static function () use ($passwords): void {
            array_map(static fn($password) => Auth::attempt([
                'email' => self::ADA,
                'password' => $password,
            ]), $passwords);
        });

        self::assertSame([200 => 5, 429 => 1], $this->guess(6, path: $path));
    }

    public function testALoginInAnotherRequestFreesNobody(): void
    {
        require Manual::script('docs/guide/laravel.md#the-second-factor-and-password-resets php', self::IMPORTS);
        $this->guess(6);

        $this
            ->withSession(['login.id' => 2])
            ->postJson('/code', ['code' => LoginSite::CODE, 'email' => self::ADA])
            ->assertOk();
        $this->logIn(self::RIGHT)->assertStatus(429);
    }

    #[TestWith(['byLogin'])]
    #[TestWith(['after'])]
    #[TestWith(['after, with a computed window'])]
    public function testAttemptsInFlightStartNoLockOutAndARefundEndsNone(string $kind): void
    {
        $isWrong = static fn($response) => $response->getStatusCode() === 401;
        $windows = 60;
        RateLimiter::for('login', static function () use ($kind, $isWrong, &$windows) {
            return (match ($kind) {
                'byLogin' => Limit::perMinute(5)->byLogin(self::ADA),
                'after' => Limit::perMinute(5)->after($isWrong),
                default => Limit::perSecond(5, $windows++)->after($isWrong),
            })->lockout(900);
        });
        // Each request sends the next before it checks its own password.
        $statuses = [];
        $path = $this->route('weir:login', static function (Request $request) use (&$statuses): void {
            if ($request->integer('more') > 0) {
                $next = Request::create($request->path(), 'POST', ['more' => $request->integer('more') - 1]);
                $statuses[] = Route::dispatch($next)->getStatusCode();
            }
            $request->boolean('blocks') && Weir::block('login', 30);
            abort_unless(Auth::validate(['email' => self::ADA, 'password' => $request->password ?? self::RIGHT]), 401);
        });

        $this->postJson($path, ['more' => 5])->assertOk();
        self::assertSame([429, 200, 200, 200, 200], $statuses);
        $this->postJson($path, ['blocks' => true])->assertOk();
        $this->postJson($path)->assertStatus(429)->assertHeader('Retry-After', 30);
        $this->travel(30)->seconds();
        self::assertSame([401 => 5, 429 => 1], $this->guess(6, path: $path));
        $this->postJson($path)->assertStatus(429)->assertHeader('Retry-After', 900);
    }

    public function testEveryKindOfLimitLocksOutForFailuresAndAShadowOnlyWatches(): void
    {
        $limits = [
            Limit::perMinute(5)->fixedWindow(),
            Limit::perMinute(5)->slidingWindowCounter(),
            Limit::perMinute(5)->tokenBucket(),
            Limit::perMinute(5, 2),
            Limit::perMinute(5)->lease(1),
            Limit::perMonth(5),
            Limit::perMinute(5)->shadow(),
        ];
        foreach ($limits as $place => $limit) {
            RateLimiter::for('login', static fn() => $limit->byLogin($place)->lockout(900));
            $rights = array_map(fn() => $this->logIn(self::RIGHT)->status(), range(1, 6));

            self::assertSame(array_fill(0, 6, 200), $rights, "limit {$place}");
            $isShadow = $place === array_key_last($limits);
            self::assertSame($isShadow ? [401 => 6] : [401 => 5, 429 => 1], $this->guess(6), "limit {$place}");
            self::assertSame(!$isShadow, Weir::decision()->startedLockout, "limit {$place}");
        }
    }

    public function testCountsAndLockOutsUnderTheLimitsOwnNameHold(): void
    {
        $this->deploy(['weir.url' => $url = Redis::shared()->url(), 'weir.prefix' => $prefix = uniqid()]);
        RateLimiter::for('api', static fn(Request $request) => Limit::perMinute(5)
            ->by($request->email)
            ->after(static fn() => true)
            ->lockout(900));
        $stored = new SlidingWindowLimiter(new Store($url, $prefix), 5, 60, 'api#1', lockoutSeconds: 900);
        $key = static fn(string $name) => substr(hash('sha256', "key:{$name}"), 0, 32);
        $stored->allow($key('used'), 3);
        $stored->block($key('locked'), 700);
        $path = $this->route('weir:api');

        self::assertSame([200 => 2, 429 => 1], $this->guess(3, 'used', $path));
        self::assertGreaterThan(600, $this->logIn('', 'locked', path: $path)->headers->get('Retry-After'));
    }

    public function testTheFacadeJudgesEachLoginOfARequestByItself(): void
    {
        $path = $this->route([], static function (Request $request): void {
            foreach ($request->logins as [$email, $password]) {
                abort_unless(Weir::attempt('login', Request::create('/', 'POST', compact('email')))->allowed, 429);
                Auth::validate(compact('email', 'password'));
            }
        });
        $send = fn(array ...$logins) => $this->postJson($path, compact('logins'))->status();
        $own = ['bob@example.com', self::RIGHT];

        self::assertSame(array_fill(0, 6, 200), array_map(static fn() => $send($own), range(1, 6)));
        self::assertSame(
            array_fill(0, 5, 200),
            array_map(static fn() => $send([self::ADA, 'guess'], $own), range(1, 5)),
        );
        $this->logIn(self::RIGHT, address: '127.0.0.1')->assertStatus(429)->assertHeader('Retry-After', 900);
    }

    public function testAnAfterThatNoMiddlewareAsksCountsEveryAttemptAsAFailure(): void
    {
        RateLimiter::for('api', static fn() => Limit::perMinute(1)
            ->after(static fn() => false)
            ->lockout(900));

        self::assertSame([0.0, 900.0], [Weir::attempt('api')->retryAfter, Weir::attempt('api')->retryAfter]);
    }

    public function testAPasswordTypedAsTheNameCanBeNeitherReadNorGuessedFromTheStore(): void
    {
        $redis = new Redis(['rdbcompression no']);
        $labels = [];
        foreach (['one', 'another'] as $secret) {
            $key = 'base64:' . base64_encode(hash('sha256', $secret, binary: true));
            $this->deploy(['weir.url' => $redis->url(), 'weir.prefix' => 'shop:', 'app.key' => $key]);
            $this->addLogin();
            Event::listen(static function (RateLimitExceeded $event) use (&$labels): void {
                $labels[] = $event->label . print_r($event->limit, return: true);
            });
            // Under another key, the same name has another count.
            self::assertSame([401 => 5, 429 => 1], $this->guess(6, 'hunter2'));
        }
        $stored = array_map(static fn($key) => $key . $redis->call('DUMP', $key), $redis->call('KEYS', '*'));

        self::assertStringContainsString('address 203.0.113.7 as ', implode('', $stored));
        self::assertCount(2, array_unique($labels));
        self::assertStringNotContainsString('hunter2', implode('', [...$stored, ...$labels]));
    }

    #[TestWith([null])]
    #[TestWith(['shop:'])]
    public function testGuessesAndLockOutsOutlastANewApplicationKey(?string $prefix): void
    {
        $redis = new Redis();
        $settings = ['weir.url' => $redis->url(), 'weir.prefix' => $prefix];
        $this->deploy([...$settings, 'app.key' => $old = str_repeat('o', 32)]);
        $this->addLogin();
        $this->guess(6);
        $this->guess(3, 'bob@example.com');

        $this->deploy([...$settings, 'app.key' => str_repeat('n', 32), 'app.previous_keys' => [$old]]);
        $this->addLogin();
        self::assertGreaterThan(800, $this->logIn(self::RIGHT)->headers->get('Retry-After'));
        self::assertSame([401 => 2, 429 => 1], $this->guess(3, 'bob@example.com'));
        self::assertGreaterThan(800, $this->logIn(self::RIGHT, 'bob@example.com')->headers->get('Retry-After'));
    }

    public function testAFailureThatIsThrownPastTheMiddlewareCounts(): void
    {
        $this->withoutExceptionHandling();
        foreach (range(1, 6) as $_) {
            try {
                $this->logIn('guess');
            } catch (HttpException $refusal) {
                $last = $refusal;
            }
        }

        self::assertEquals([429, 900], [$last->getStatusCode(), $last->getHeaders()['Retry-After']]);
    }

    public function testTheStoredNamesStayAsTheyAre(): void
    {
        $redis = new Redis();
        $this->deploy([
            'weir.url' => $redis->url(),
            'weir.prefix' => 'shop:',
            'app.key' => $secret = str_repeat('k', 32),
        ]);
        $this->addLogin();
        $this->guess(1, 'Áda@example.com');
        $key = substr(hash_hmac('sha256', 'login:203.0.113.7|ada@example.com', $secret), 0, 32);

        self::assertEqualsCanonicalizing(
            ["shop:{:{$key}}1s:60@login/account", "shop:{:{$key}}1s:60@login/account#failed"],
            $redis->call('KEYS', '*login/account*'),
        );
    }

    public function testALockedOutCustomerIsFoundAndFreed(): void
    {
        $this->guess(6, 'Ada@example.com');
        $commands = Manual::block('docs/guide/production.md#free-a-blocked-customer sh');
        [$list, $reset] = explode("\n", str_replace('php artisan ', '', $commands));

        Artisan::call($list);
        self::assertMatchesRegularExpression(
            '~locked out for .* login/account +address 203.0.113.7 as ada@example.com~',
            Artisan::output(),
        );
        self::assertSame(0, Artisan::call("{$reset} --force"));
        self::assertSame([401 => 5, 429 => 1], $this->guess(6));
    }

    public function testACustomerIsFreedByNameAndAddressButNotByNameAlone(): void
    {
        $this->guess(6);
        $reset = 'weir:reset login --only=account --input=email=Ada@example.com --force';

        self::assertNotSame(0, Artisan::call($reset));
        self::assertStringContainsString('--ip', Artisan::output());
        self::assertSame(0, Artisan::call("{$reset} --ip=203.0.113.7"));
        $this->logIn(self::RIGHT)->assertOk();
    }

    public function testARightPasswordLeavesTheLimitOnItsAddress(): void
    {
        foreach (range(1, 29) as $account) {
            $this->logIn('guess', "{$account}@example.com")->assertStatus(401);
        }

        $this->logIn(self::RIGHT)->assertOk();
        $this->logIn('guess', 'next@example.com')->assertStatus(429);
    }

    public function testALongLivedWorkerGainsNoListeners(): void
    {
        $listeners = fn() => count($this->app['events']->getListeners(Failed::class));
        $before = $listeners();
        $this->guess(3);

        self::assertSame($before + 1, $listeners());
    }
}
