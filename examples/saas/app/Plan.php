<?php

declare(strict_types=1);

namespace App;

enum Plan: string
{
    case Free = 'free';
    case Pro = 'pro';
    case Enterprise = 'enterprise';

    public function perMinute(): int
    {
        return match ($this) {
            self::Free => 10,
            self::Pro => 60,
            self::Enterprise => 6000,
        };
    }

    public function burst(): int
    {
        return match ($this) {
            self::Free => 5,
            self::Pro => 20,
            self::Enterprise => 200,
        };
    }

    public function tokensPerMinute(): int
    {
        return match ($this) {
            self::Free => 200,
            self::Pro => 20_000,
            self::Enterprise => 500_000,
        };
    }

    public function tokensPerMonth(): int
    {
        return match ($this) {
            self::Free => 1000,
            self::Pro => 5_000_000,
            self::Enterprise => 1_000_000_000,
        };
    }

    public function rowsPerDay(): ?int
    {
        return match ($this) {
            self::Free => 1000,
            self::Pro => 10_000,
            self::Enterprise => null,
        };
    }
}
