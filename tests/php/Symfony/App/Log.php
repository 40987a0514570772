<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Psr\Log\AbstractLogger;
use RuntimeException;

/** Keeps the errors. */
final class Log extends AbstractLogger
{
    public array $errors = [];
    public bool $isFull = false;

    public function log($level, $message, array $context = []): void
    {
        if ($level === 'error') {
            $this->errors[] = $this->isFull ? throw new RuntimeException('No space left') : (string) $message;
        }
    }
}
