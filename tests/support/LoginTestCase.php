<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Illuminate\Support\Sleep;
use Illuminate\Testing\TestResponse;

/** An application with the guide's recipe for a login, as typed. */
abstract class LoginTestCase extends LaravelTestCase
{
    protected const RECIPE = 'docs/guide/laravel.md#protect-a-login php';
    protected const IMPORTS = 'use Illuminate\Http\Request, Weir\Laravel\Limit, Weir\Laravel\Facades\Weir;
        use Illuminate\Support\Facades\{Hash, RateLimiter, Route};';
    protected const RIGHT = LoginSite::PASSWORD;
    protected const ADA = 'ada@example.com';

    protected function setUp(): void
    {
        parent::setUp();
        // The guard would pad each wrong password to 0.2 s.
        Sleep::fake();
        $this->addLogin();
    }

    protected function tearDown(): void
    {
        Sleep::fake(false);
        parent::tearDown();
    }

    protected function addLogin(): void
    {
        LoginSite::boot();
        require Manual::script(self::RECIPE);
    }

    /** Each from a new browser, which nobody is signed in to. */
    protected function logIn(
        string $password,
        mixed $email = self::ADA,
        string $address = '203.0.113.7',
        string $path = '/attempt',
        array $more = [],
    ): TestResponse {
        $this->flushSession()->app['auth']->forgetGuards();

        return $this->withServerVariables(['REMOTE_ADDR' => $address])->post(
            $path,
            compact('email', 'password') + $more,
        );
    }

    /** @return array<int, int> How many of these wrong passwords got each status. */
    protected function guess(int $times, string $email = self::ADA, string $path = '/attempt'): array
    {
        return array_count_values(array_map(
            fn() => $this->logIn('guess', $email, path: $path)->status(),
            range(1, $times),
        ));
    }
}
