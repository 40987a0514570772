<?php

declare(strict_types=1);

use App\Account;
use App\Plan;
use App\User;
use Illuminate\Support\Facades\Artisan;

$account = static fn(string $id): Account => new Account(User::query()->findOrFail($id));

Artisan::command('saas:pay {user} {plan}', function (string $user, string $plan) use ($account): void {
    $account($user)->pay(Plan::from($plan));
})->purpose("Record a payment, as a biller's webhook would");

Artisan::command('saas:grant {user} {tokens}', function (string $user, int $tokens) use ($account): void {
    $account($user)->grant($tokens);
})->purpose('Grant extra tokens until the period ends');

Artisan::command('saas:erase {user}', function (string $user) use ($account): void {
    $account($user)->erase();
})->purpose('Erase a customer, and what Weir knows of them');
