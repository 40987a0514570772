<?php

declare(strict_types=1);

namespace Weir\Tests\Release;

use PHPUnit\Framework\Attributes\TestWith;
use Weir\Tests\Support\Deploy;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;

/** The list of denials, on a host where workers of 0.2 run beside new ones. */
final class DeniedTest extends WeirTestCase
{
    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testOldWorkersListNobodyAndObeyWhatIsDoneByLabel(string $kind): void
    {
        $deploy = new Deploy();
        $place = var_export([
            $kind === 'local' ? 'local://' : Redis::shared()->url(),
            Scratch::name() . ':',
        ], return: true);
        $on = static fn(string $side, string $expression) => json_decode(Process::run([PHP_BINARY, '-r', <<<PHP
                \$store = new Weir\\Store(...{$place}, timeoutSeconds: 30);
                \$login = new Weir\\SlidingWindowLimiter(\$store, 2, 600, 'login', Weir\\OnFailure::Throw, lockoutSeconds: 900);
                \$try = function () use (\$login) {
                    (\$decision = \$login->attempt('key'))->report('ada');
                    return \$decision->allowed;
                };
                echo json_encode({$expression});
                PHP], $deploy->environment($side)), associative: true, flags: JSON_THROW_ON_ERROR);

        self::assertSame([true, true, false], $on('0.2', '[$try(), $try(), $try()]'));
        self::assertSame([[], false], $on('new', '[$store->denied(), $try()]'));
        self::assertSame([false], $on('0.2', '[$try()]'));
        self::assertSame([true], $on('new', 'array_column($store->denied(), "lockedOut")'));
        foreach (['0.2', 'new'] as $side) {
            self::assertSame([['name' => 'login', 'label' => 'ada', 'denied' => 3]], $on($side, '$store->top()'));
        }

        self::assertSame(1, $on('new', '$store->unblockLabel("ada")'));
        self::assertBetween(1, 600, $on('0.2', '$login->peek("key")->retryAfter'));
        self::assertSame(1, $on('new', '$store->resetLabel("ada")'));
        // Old workers may repeat a denial for a second.
        $kind === 'redis' && usleep(1_000_000);
        self::assertSame([true, true, false], $on('0.2', '[$try(), $try(), $try()]'));
    }
}
