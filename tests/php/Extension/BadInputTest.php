<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use ArgumentCountError;
use DomainException;
use Error;
use Exception;
use PHPUnit\Framework\Attributes\DataProvider;
use ReflectionClass;
use ReflectionException;
use TypeError;
use ValueError;
use Weir\CombinedLimit;
use Weir\Decision;
use Weir\FixedWindowLimiter;
use Weir\OnFailure;
use Weir\SlidingWindowCounterLimiter;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\WeirTestCase;
use Weir\TokenBucketLimiter;

final class BadInputTest extends WeirTestCase
{
    public static function outOfRange(): iterable
    {
        $store = new Store('memory://');
        $lenient = new FixedWindowLimiter($store, 1, 1, onFailure: OnFailure::Allow);
        $calls = [
            '$limit must be between 0 and 1000000000000, -1 given' => static fn() => new FixedWindowLimiter(
                $store,
                -1,
                1,
            ),
            '1000000000001 given' => static fn() => new SlidingWindowCounterLimiter($store, 10 ** 12 + 1, 1),
            'SlidingWindowCounterLimiter takes larger' => static fn() => new SlidingWindowLimiter($store, 1_000_001, 1),
            '$capacity must be' => static fn() => new TokenBucketLimiter($store, -1, 1),
            '$windowSeconds must be between 0.001 and 315576000' => static fn() => new FixedWindowLimiter(
                $store,
                1,
                0.000_9,
            ),
            '315576001 given' => static fn() => new FixedWindowLimiter($store, 1, 315_576_001),
            'NAN given' => static fn() => new SlidingWindowLimiter($store, 1, NAN),
            'INF given' => static fn() => new TokenBucketLimiter($store, 1, INF),
            '$refillRatePerSecond must be above 0' => static fn() => new TokenBucketLimiter($store, 0, 0),
            'fill 1000000000 tokens in 10 years, 1 given' => static fn() => new TokenBucketLimiter($store, 10 ** 9, 1),
            '$lockoutSeconds must be' => static fn() => new FixedWindowLimiter($store, 1, 1, lockoutSeconds: -1),
            '$name must be 1 to 128 printable ASCII characters, "" given' => static fn() => new FixedWindowLimiter(
                $store,
                1,
                1,
                '',
            ),
            '"a\n\x00" given' => static fn() => new FixedWindowLimiter($store, 1, 1, "a\n\0"),
            'aaa..." given' => static fn() => new FixedWindowLimiter($store, 1, 1, str_repeat('a', 129)),
            '$cost must be 0 or more, -1 given' => static fn() => $lenient->allow('key', -1),
            '$cost must be 0 or more, -2 given' => static fn() => (new CombinedLimit())->add($lenient, 'key', -2),
            '$timeoutSeconds must be between 0 and' => static fn() => $lenient->wait('key', NAN),
            '$seconds must be' => static fn() => $lenient->block('key', -1),
            '$timeoutSeconds must be between 0.000001' => static fn() => new Store(timeoutSeconds: 0),
            '$connectTimeoutSeconds must be' => static fn() => new Store(connectTimeoutSeconds: NAN),
            '$denialCacheSeconds must be' => static fn() => new Store(denialCacheSeconds: -1),
            '"verify" given' => static fn() => new Store('rediss://127.0.0.1', tls: ['verify' => false]),
            'true or false for verify_peer' => static fn() => new Store('rediss://127.0.0.1', tls: [
                'verify_peer' => 'maybe',
            ]),
            'array given' => static fn() => new Store('rediss://127.0.0.1', tls: ['cafile' => []]),
            'would not be encrypted' => static fn() => new Store('redis://127.0.0.1', tls: ['cafile' => 'ca.pem']),
        ];
        foreach ($calls as $message => $call) {
            yield $message => [$message, $call];
        }
    }

    #[DataProvider('outOfRange')]
    public function testAValueOutOfRangeIsNamed(string $message, callable $call): void
    {
        self::assertThrows(ValueError::class, $message, $call(...));
    }

    public function testABadUrlIsRefusedWithoutBeingRepeated(): void
    {
        $urls = [
            '' => 'clear_env',
            'hunter2' => 'must start with',
            'http://:hunter2@host' => 'must start with',
            'redis://user:12#hunter2@host' => 'percent-encode',
            'redis://user:12/hunter2@host' => 'percent-encode',
            'redis://host?password=hunter2' => 'percent-encode',
            'redis://user:hunter2' => 'invalid port',
            'redis://:hunter2@' => 'no host',
            'redis://host/hunter2' => 'as a number',
            'redis://a,b' => 'several hosts',
            'redis+sentinel://:hunter2@host' => 'name the service',
            'redis+cluster://host/3' => 'only database 0',
            'unix://hunter2' => 'full path',
            'unix:///redis.sock?pass=hunter2' => '?db=',
            'local://../hunter2' => 'letters, digits',
            'memory://hunter2' => 'nothing after',
            "redis://\xff" => 'UTF-8',
        ];
        foreach ($urls as $url => $cause) {
            $error = self::assertThrows(ValueError::class, $cause, static fn() => new Store($url));
            self::assertStringNotContainsString('hunter2', $error->getMessage());
        }
    }

    public function testUrlsAreReadAsPeopleTypeThem(): void
    {
        $urls = [
            " LOCAL://\n" => 'local://default',
            'local://Shop/' => 'local://shop',
            ' Redis://user:p%23@Example.COM ' => 'redis://example.com:6379/0',
            'rediss://[::1]:6380/3/' => 'rediss://[::1]:6380/3',
            'unix:///run/my%20redis.sock?db=2' => 'unix:///run/my redis.sock?db=2',
            'redis+Sentinel://a, b:1/main/2' => 'redis+sentinel://a:26379,b:1/main/2',
            'rediss+cluster://:p@a:1,b:2/' => 'rediss+cluster://a:1,b:2',
        ];
        foreach ($urls as $typed => $clean) {
            self::assertSame($clean, (new Store($typed))->describe()['url']);
        }
    }

    public function testTypesFollowTheCallersMode(): void
    {
        $store = new Store('memory://');
        $limiter = new SlidingWindowLimiter($store, 5, 60);
        self::assertThrows(
            TypeError::class,
            '#2 ($limit) must be of type int, string given',
            static fn() => new SlidingWindowLimiter($store, '5', 60),
        );
        self::assertThrows(
            TypeError::class,
            '($key) must be of type string|int, null given',
            static fn() => $limiter->allow(null),
        );
        self::assertThrows(
            TypeError::class,
            'must be of type Weir\Store',
            static fn() => new SlidingWindowLimiter($limiter, 5, 60),
        );
        self::assertThrows(
            TypeError::class,
            'Weir\OnFailure',
            static fn() => new SlidingWindowLimiter($store, 5, 60, onFailure: 'deny'),
        );
        self::assertThrows(TypeError::class, '?callable', static fn() => new Store(clock: 'no_such_function'));
        self::assertThrows(ArgumentCountError::class, 'at least 1', static fn() => $limiter->allow());
        self::assertThrows(ArgumentCountError::class, 'at most 2', static fn() => $limiter->allow('key', 1, 1));

        self::assertSame('[60,57,0.5]TypeError', Process::run([
            PHP_BINARY,
            '-r',
            '
            $limiter = new Weir\FixedWindowLimiter(new Weir\Store("memory://", timeoutSeconds: "1"), " 60", "0.5", 7, aligned: "0");
            $decision = $limiter->attempt(new Exception(), "3");
            echo json_encode([$decision->limit, $decision->remaining, $decision->resetAfter]);
            try { $limiter->allow(1.0, "many"); } catch (Error $error) { echo $error::class; }',
        ]));
    }

    public function testABadClockChargesNothing(): void
    {
        $clock = static fn() => throw new DomainException('no time');
        $limiter = new SlidingWindowLimiter(
            new Store('memory://', clock: static function () use (&$clock) {
                return $clock();
            }),
            1,
            60,
            onFailure: OnFailure::Allow,
        );
        $attempt = static fn() => $limiter->allow('key');
        self::assertThrows(DomainException::class, 'no time', $attempt);
        foreach ([
            [TypeError::class, 'now'],
            [TypeError::class, null],
            [ValueError::class, NAN],
            [ValueError::class, -1],
            [ValueError::class, 1.8e12],
        ] as [$class, $time]) {
            $clock = static fn() => $time;
            self::assertThrows($class, '$clock', $attempt);
        }
        $clock = $attempt;
        self::assertThrows(Error::class, 'keeps calling', $attempt);
        $clock = static fn() => 0;
        self::assertSame([true, false], [$attempt(), $attempt()]);
    }

    public function testAPrivateMethodServesAsAClock(): void
    {
        $owner = new class {
            public function store(): Store
            {
                return new Store('memory://', clock: [$this, 'now']);
            }

            private function now(): float
            {
                return 45.0;
            }
        };
        self::assertSame(15.0, (new FixedWindowLimiter($owner->store(), 1, 60))->attempt('key')->resetAfter);
    }

    public function testObjectsCannotBeCopiedOrForged(): void
    {
        $limiter = new SlidingWindowLimiter($store = new Store('memory://'), 1, 60);
        foreach ([$store, $limiter, new CombinedLimit(), $decision = $limiter->attempt('key')] as $object) {
            $class = $object::class;
            self::assertThrows(Error::class, 'uncloneable', static fn() => clone $object);
            self::assertThrows(Exception::class, 'not allowed', static fn() => serialize($object));
            self::assertThrows(
                Exception::class,
                'not allowed',
                static fn() => unserialize('O:' . strlen($class) . ":\"{$class}\":0:{}"),
            );
            self::assertThrows(
                ReflectionException::class,
                'final',
                (new ReflectionClass($class))->newInstanceWithoutConstructor(...),
            );
            self::assertThrows(Error::class, 'dynamic property', static fn() => $object->extra = 1);
        }
        self::assertThrows(Error::class, 'private', static fn() => new Decision());
        self::assertThrows(Error::class, 'readonly', static fn() => $decision->allowed = false);
        self::assertThrows(Error::class, 'already run', static fn() => $limiter->__construct($store, 9, 60));
        self::assertFalse($limiter->allow('key'));
        self::assertSame(
            '{"allowed":true,"limit":1,"remaining":0,"retryAfter":0,"resetAfter":60,"name":null,"degraded":false,"delay":0,"wouldDeny":false,"lockedOut":false,"startedLockout":false,"windowSeconds":60}',
            json_encode($decision),
        );
    }

    public function testTracesAndDumpsHoldNoSecret(): void
    {
        $output = Process::run([
            PHP_BINARY,
            '-dzend.exception_ignore_args=0',
            '-dzend.exception_string_param_max_len=99',
            '-r',
            '
            $store = new Weir\Store("redis://:hunter2@127.0.0.1", password: "hunter2");
            $limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 1, 1);
            var_dump($store, $store->describe(), $limiter->attempt("hunter2"), (new Weir\CombinedLimit())->add($limiter, "hunter2"));
            try { $limiter->allow("hunter2", -1); } catch (Error $error) { echo $error; }
            try { new Weir\Store("x://hunter2", password: "hunter2", sentinelPassword: "hunter2"); } catch (Error $error) { echo $error; }',
        ]);
        self::assertStringContainsString('SensitiveParameterValue', $output);
        self::assertStringNotContainsString('hunter2', $output);
    }

    public function testAFatalErrorLeavesNothingLocked(): void
    {
        $url = Scratch::segment();
        $process = Process::php(
            "
            \$limiter = new Weir\\FixedWindowLimiter(new Weir\\Store('{$url}'), 10 ** 12, 60, 'name', Weir\\OnFailure::Throw);
            \$reserve = str_repeat('x', 1 << 20);
            register_shutdown_function(function () use (\$limiter, &\$reserve) {
                \$reserve = null;
                ini_set('memory_limit', '-1');
                echo \$limiter->allow('key') ? 'still answers' : '';
            });
            for (\$kept = null;;) \$kept = [\$kept, \$limiter->attempt('key')];",
            ['memory_limit' => '6M'],
        );
        $process->wait();
        self::assertStringContainsString('memory size', $process->output());
        self::assertStringContainsString('still answers', $process->output());
    }

    public function testASignalHandlerCanEndAWait(): void
    {
        self::assertSame('alarm', Process::run([
            PHP_BINARY,
            '-r',
            '
            $limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 1, 20);
            $limiter->allow("key");
            pcntl_async_signals(true);
            pcntl_signal(SIGALRM, fn () => throw new Exception("alarm"));
            pcntl_alarm(1);
            try { $limiter->wait("key", 30); } catch (Exception $e) { echo $limiter->peek("key")->retryAfter > 0 && $limiter->peek("key")->retryAfter < 19.5 ? $e->getMessage() : "late"; }',
        ]));
    }
}
