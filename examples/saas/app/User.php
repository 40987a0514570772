<?php

declare(strict_types=1);

namespace App;

use DateTimeInterface;
use Illuminate\Foundation\Auth\User as Authenticatable;

/**
 * @property int $id
 * @property Plan $plan
 * @property DateTimeInterface $first_paid_at
 */
final class User extends Authenticatable
{
    public $timestamps = false;

    protected $guarded = [];

    protected $casts = ['plan' => Plan::class, 'first_paid_at' => 'datetime'];
}
