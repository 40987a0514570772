<?php

declare(strict_types=1);

namespace App;

use Illuminate\Foundation\Support\Providers\RouteServiceProvider;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use Weir\Laravel\Limit;

final class AppServiceProvider extends RouteServiceProvider
{
    /** The biller's, not the customer's: in another zone, a month could renew days before it is paid for. */
    private const BILLING_ZONE = 'Europe/Berlin';

    public function boot(): void
    {
        RateLimiter::for('ip', static fn(): Limit => Limit::perMinute(100)->byIp());

        // One atomic call: a request that either limit denies is charged to neither.
        RateLimiter::for('plan', static function (Request $request): array {
            /** @var User $user */
            $user = $request->user();
            $rows = $user->plan->rowsPerDay();

            return [
                Limit::perMinute($user->plan->perMinute())
                    ->tokenBucket(burst: $user->plan->burst())
                    ->by($user->id)
                    ->named('rate'),
                $rows === null
                    ? Limit::none()
                    : Limit::perDay($rows)->by($user->id)->named('rows')->cost($request->integer('rows')),
            ];
        });

        // The tokens are an estimate, which the answer settles. A 429 names the limit in X-RateLimit-Resource.
        RateLimiter::for('ai', static function (Request $request): array {
            /** @var User $user */
            $user = $request->user();
            $estimate = Chat::of($request)->mostTokens();

            return [
                Limit::perMinute($user->plan->tokensPerMinute())->by($user->id)->named('tokens')->cost($estimate),
                // The first payment starts a new count, and months then run from it. An upgrade keeps the count.
                Limit::perMonth($user->tokensThisMonth(), timezone: self::BILLING_ZONE, anchor: $user->first_paid_at)
                    ->by("{$user->id} {$user->first_paid_at?->getTimestamp()}")
                    ->named('quota')
                    ->cost($estimate),
                Limit::concurrent(3, holdSeconds: 120)->by($user->id)->named('streams'),
            ];
        });

        // Five wrong passwords lock one address out of one account.
        RateLimiter::for('login', static fn(Request $request): Limit => Limit::perMinute(5)
            ->byLogin($request->input('email'))
            ->named('account')
            ->lockout(300));

        $this->routes(static function (): void {
            Route::middleware(RequireMonitoringToken::class)->group(base_path('routes/monitoring.php'));
            Route::middleware('api')->prefix('api')->group(base_path('routes/api.php'));
        });
        if ($this->app->runningInConsole()) {
            require base_path('routes/console.php');
        }
    }
}
