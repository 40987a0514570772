<?php

declare(strict_types=1);

use App\Account;
use App\Chat;
use App\User;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Route;
use Symfony\Component\HttpFoundation\Response;
use Weir\Laravel\Facades\Weir;

// `weir.early` runs before `auth`, so guessing tokens is limited too.
Route::middleware(['weir.early:ip', 'auth', 'weir:plan'])->group(static function (): void {
    Route::get('reports', static fn(): array => ['reports' => []])->name('reports');
    Route::get('export', static fn(Request $request): array => ['rows' => max(1, $request->integer('rows'))]);
});

Route::middleware(['weir.early:ip', 'auth'])->group(static function (): void {
    Route::post('chat', static fn(Request $request): Response => Chat::of($request)->stream())->middleware('weir:ai');
    Route::get('usage', static fn(Request $request): array => (new Account($request->user()))->usage());
});

Route::post('login', static function (Request $request): array {
    $given = $request->validate(['email' => 'required|string', 'password' => 'required|string']);
    $user = User::query()->where('email', strtolower($given['email']))->first();
    abort_unless(
        $user !== null && password_verify($given['password'], $user->password),
        401,
        'Wrong email or password.',
    );
    // This login fires none of Laravel's events, so it gives its charge back itself.
    Weir::decision('account')?->refund();

    return ['token' => $user->api_token];
})->middleware(['weir.early:ip', 'weir:login']);
