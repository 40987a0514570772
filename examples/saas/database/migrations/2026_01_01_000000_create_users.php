<?php

declare(strict_types=1);

use App\Plan;
use App\User;
use Illuminate\Database\Migrations\Migration;
use Illuminate\Database\Schema\Blueprint;
use Illuminate\Support\Facades\Schema;

return new class extends Migration {
    public function up(): void
    {
        Schema::create('users', static function (Blueprint $table): void {
            $table->id();
            $table->string('email')->unique();
            $table->string('password');
            $table->string('api_token')->unique();
            $table->string('plan');
            $table->timestamp('first_paid_at')->nullable();
            $table->bigInteger('extra_tokens')->default(0);
            $table->timestamp('extra_until')->nullable();
            $table->bigInteger('warned_until')->default(0);
        });
        $password = password_hash('correct-horse', PASSWORD_BCRYPT);
        foreach (array_column(Plan::cases(), 'value') as $plan) {
            User::query()->create([
                'email' => "{$plan}@example.com",
                'password' => $password,
                'api_token' => "{$plan}-token",
                'plan' => $plan,
                'first_paid_at' => $plan === Plan::Free->value ? null : '2026-01-15 08:00:00',
            ]);
        }
    }
};
