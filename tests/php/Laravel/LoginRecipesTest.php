<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Illuminate\Support\Facades\Route;
use Weir\Tests\Support\LoginSite;
use Weir\Tests\Support\LoginTestCase;
use Weir\Tests\Support\Manual;

/** The guide's other recipes around a login, as typed. */
final class LoginRecipesTest extends LoginTestCase
{
    public function testALoginWithHashCheck(): void
    {
        $users = 'class User {
            static function firstWhere($column, $email) {
                return \Illuminate\Support\Facades\Auth::getProvider()->retrieveByCredentials([$column => $email]);
            }
        }';
        require
            Manual::script(
                'docs/guide/laravel.md#a-login-that-checks-the-hash-itself php',
                'namespace Guide;' . self::IMPORTS . $users,
            );

        foreach ([...array_fill(0, 7, self::RIGHT), ...array_fill(0, 4, 'guess'), self::RIGHT, 'guess'] as $password) {
            $this->logIn($password, path: '/token')->assertStatus(hash_equals(self::RIGHT, $password) ? 200 : 401);
        }
        $this->logIn(self::RIGHT, path: '/token')->assertStatus(429)->assertHeader('Retry-After', 900);
    }

    public function testTheSecondFactorIsLimitedForTheAccountFromEveryAddress(): void
    {
        require Manual::script('docs/guide/laravel.md#the-second-factor-and-password-resets php', self::IMPORTS);
        $send = fn(string $code, int $account, int $host) => $this->withSession([
            'login.id' => $account,
        ])->withServerVariables(['REMOTE_ADDR' => "203.0.113.{$host}"])->postJson('/code', compact('code'));

        foreach (range(1, 7) as $device) {
            $send(LoginSite::CODE, 1, $device)->assertOk();
        }
        foreach (range(1, 5) as $host) {
            $send('000000', 1, $host)->assertStatus(401);
        }
        $send(LoginSite::CODE, 1, 9)->assertStatus(429)->assertHeader('Retry-After', 900);
        $send(LoginSite::CODE, 3, 9)->assertOk();
    }

    public function testPasswordResetsAreLimitedAndOtherRoutesAreNot(): void
    {
        require Manual::script('docs/guide/laravel.md#the-second-factor-and-password-resets php', self::IMPORTS);
        foreach (['password.email', 'password.update', 'password.store', 'register'] as $name) {
            Route::post("/{$name}", static fn() => 'ok')
                ->name($name)
                ->middleware('weir:password-resets');
        }

        self::assertSame([200 => 10, 429 => 1], $this->guess(11, path: '/password.email'));
        $this->logIn('', path: '/password.update')->assertStatus(429);
        $this->logIn('', path: '/password.store')->assertStatus(429);
        $this->logIn('', path: '/register')->assertOk();
        $this->logIn('', address: '203.0.113.8', path: '/password.email')->assertOk();
        $this->logIn(self::RIGHT)->assertOk();
    }

    public function testTheGuidesTestOfALogin(): void
    {
        Route::post('/login', static fn() => 'ok')->middleware('throttle:login');
        $user = (object) ['email' => self::ADA];

        require Manual::script('docs/guide/laravel.md#test-a-login php');

        $this->logIn(self::RIGHT, address: '127.0.0.1')->assertHeader('Retry-After', 900);
        $this->logIn(self::RIGHT, 'bob@example.com', '127.0.0.1')->assertOk();
    }

    public function testABanThatGrows(): void
    {
        require Manual::script('docs/guide/recipes.md#protect-a-login-with-a-ban-that-grows php 2');

        foreach ([900, 1800, 3600] as $ban) {
            $this->logIn(self::RIGHT)->assertOk();
            self::assertSame([401 => 5, 429 => 3], $this->guess(8));
            $this->logIn('guess')->assertHeader('Retry-After', $ban);
            $this->logIn(self::RIGHT, 'bob@example.com')->assertOk();
            $this->travel($ban)->seconds();
        }
    }
}
