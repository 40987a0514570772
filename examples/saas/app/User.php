<?php

declare(strict_types=1);

namespace App;

use Carbon\CarbonInterface;
use Illuminate\Foundation\Auth\User as Authenticatable;

/**
 * @property int $id
 * @property Plan $plan
 * @property CarbonInterface|null $first_paid_at
 * @property int $extra_tokens
 * @property CarbonInterface|null $extra_until
 * @property int $warned_until The end of the period in which they were last told that their quota is nearly used.
 */
final class User extends Authenticatable
{
    public $timestamps = false;

    protected $guarded = [];

    protected $casts = ['plan' => Plan::class, 'first_paid_at' => 'datetime', 'extra_until' => 'datetime'];

    public function tokensThisMonth(): int
    {
        return $this->plan->tokensPerMonth() + $this->extraTokens();
    }

    public function extraTokens(): int
    {
        return $this->extra_until?->isFuture() ? $this->extra_tokens : 0;
    }
}
