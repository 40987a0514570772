<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Illuminate\Auth\DatabaseUserProvider;
use Illuminate\Auth\Events\Failed;
use Illuminate\Auth\GenericUser;
use Illuminate\Auth\SessionGuard;
use Illuminate\Hashing\BcryptHasher;
use Illuminate\Http\Request;
use Illuminate\Session\Middleware\StartSession;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\Facades\Route;

/**
 * Accounts, and a route for each way in which applications check a password. The routes fire the events of Breeze and
 * Fortify, in their order. A wrong password gets 401.
 */
final class LoginSite extends DatabaseUserProvider
{
    public const PASSWORD = 'correct-horse';
    public const CODE = '123456';
    /** The second account is the guesser's own. Its name shares a count with the first. */
    public const ACCOUNTS = [1 => 'ada@example.com', 2 => 'áda@example.com', 3 => 'bob@example.com'];
    private const HASH = '$2y$04$hKJ36IyxR0J1qwAtEaD2FOE53becp9Tx.t0XCWr9M0LsbO.RAVqum';

    public function __construct()
    {
        $this->hasher = new BcryptHasher(['rounds' => 4]);
    }

    public static function boot(): void
    {
        config([
            'auth.defaults.guard' => 'web',
            'auth.guards.web' => ['driver' => 'session', 'provider' => 'accounts'],
            'auth.providers.accounts' => ['driver' => 'accounts'],
            'hashing' => ['driver' => 'bcrypt', 'bcrypt' => ['rounds' => 4]],
            'session.secure' => false,
        ]);
        Auth::provider('accounts', static fn() => new self());

        Route::middleware([StartSession::class, 'throttle:login'])->group(static function (): void {
            Route::post('/attempt', static function (Request $request): void {
                abort_unless(Auth::attempt($request->only('email', 'password'), $request->boolean('remember')), 401);
            });
            Route::post('/second-factor', static function (Request $request): void {
                $user = self::check($request) ?? self::fail();
                $request->session()->put('login.id', $user->id);
                event('Laravel\Fortify\Events\TwoFactorAuthenticationChallenged', [$user]);
            });
            // As under Fortify's authenticateUsing().
            Route::post('/callback', static function (Request $request): void {
                Auth::login(self::check($request) ?? self::fail(), $request->boolean('remember'));
            });
            // It reads any remember-me cookie, and fires nothing for a wrong password.
            Route::post('/quiet', static function (Request $request): void {
                $remembered = Auth::check() && Auth::viaRemember() ? 'remembered' : 'guest';
                Auth::login(self::check($request) ?? abort(401, $remembered));
            });
        });
        Route::post('/code', static function (Request $request): void {
            abort_unless($request->session()->has('login.id') && $request->code === self::CODE, 401);
            Auth::loginUsingId($request->session()->pull('login.id'));
        })->middleware([StartSession::class, 'throttle:two-factor']);
    }

    /** @return array<string, string> The guesser's own remember-me cookie. */
    public static function cookie(): array
    {
        return ['remember_web_' . sha1(SessionGuard::class) => '2|token|' . self::HASH];
    }

    public function retrieveById($identifier): ?GenericUser
    {
        $fields = ['id' => $identifier, 'password' => self::HASH, 'remember_token' => 'token'];

        return isset(self::ACCOUNTS[$identifier]) ? new GenericUser($fields) : null;
    }

    public function retrieveByToken($identifier, $token): ?GenericUser
    {
        return hash_equals('token', $token) ? $this->retrieveById($identifier) : null;
    }

    public function retrieveByCredentials(array $credentials): ?GenericUser
    {
        return $this->retrieveById((int) array_search($credentials['email'] ?? null, self::ACCOUNTS, strict: true));
    }

    private static function check(Request $request): ?GenericUser
    {
        $user = (new self())->retrieveByCredentials($request->only('email'));

        return password_verify($request->password, self::HASH) ? $user : null;
    }

    private static function fail(): never
    {
        event(new Failed('web', null, []));
        abort(401);
    }
}
