<?php

declare(strict_types=1);

namespace App;

use DateTimeInterface;
use Illuminate\Foundation\Auth\User as Authenticatable;

/**
 * @property int $id
 * @property Plan $plan
 * @property string $timezone
 * @property DateTimeInterface $billed_at
 */
final class User extends Authenticatable
{
    public $timestamps = false;

    protected $guarded = [];

    protected $casts = ['plan' => Plan::class, 'billed_at' => 'datetime'];
}
