<?php

declare(strict_types=1);

namespace App;

use Illuminate\Foundation\Auth\User as Authenticatable;

/**
 * @property int $id
 * @property Plan $plan
 */
final class User extends Authenticatable
{
    public $timestamps = false;

    protected $guarded = [];

    protected $casts = ['plan' => Plan::class];
}
