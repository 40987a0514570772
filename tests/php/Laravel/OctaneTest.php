<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use Closure;
use Generator;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\TestWith;
use RuntimeException;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Weir\Laravel\Facades\Weir;
use Weir\Laravel\Limit;
use Weir\Store;
use Weir\Tests\Support\LaravelTestCase;
use Weir\Tests\Support\LaravelWorker;

/** Requests, tasks and ticks in one worker that has Octane's lifecycle. */
final class OctaneTest extends LaravelTestCase
{
    private LaravelWorker $worker;

    protected function setUp(): void
    {
        parent::setUp();
        RateLimiter::for('one', static fn() => Limit::concurrent(1));
        $this->app->make(Kernel::class);
        $this->worker = new LaravelWorker($this->app);
    }

    #[TestWith(['Task'])]
    #[TestWith(['Tick'])]
    public function testEachHasItsOwnDecisionsAndSlots(string $kind): void
    {
        RateLimiter::for('ai', static fn(int $customer) => [
            Limit::perMonth(1_000_000)->by($customer)->named('tokens')->cost(100),
            Limit::concurrent(1),
        ]);
        // Code that runs as the worker boots leaves its decisions in the application that all are cloned from.
        Weir::attempt('60,1');
        $run = fn(int $customer, Closure $then) => $this->worker->work($kind, static fn() => [
            Weir::decision(),
            Weir::attempt('ai', $customer)->allowed,
            $then(),
        ]);

        self::assertSame([null, true, null], $run(1, static fn() => null));
        self::assertInstanceOf(RuntimeException::class, $run(3, static fn() => throw new RuntimeException()));
        self::assertSame([null, true, null], $run(2, static fn() => Weir::settle('tokens', 90_000)));
        self::assertSame([100, 90_000], [Weir::peek('ai', 1, 'tokens')->used(), Weir::peek('ai', 2, 'tokens')->used()]);
    }

    #[TestWith(['terminating'])]
    #[TestWith(['sending'])]
    #[TestWith(['printing'])]
    #[TestWith(['yielding'])]
    public function testASlotIsFreedWhateverThrows(string $step): void
    {
        $fail = static fn() => throw new RuntimeException('held: ' . Weir::peek('one')->used());
        $this->app->instance('failing', new class($fail) {
            public function __construct(
                private Closure $fail,
            ) {}

            public function handle($request, $next)
            {
                return $next($request);
            }

            public function terminate(): void
            {
                ($this->fail)();
            }
        });
        $action = static fn() => match ($step) {
            'printing' => new StreamedResponse($fail),
            'yielding' => new StreamedResponse(static fn(): Generator => yield $fail()),
            default => 'ok',
        };
        $before = $step === 'terminating' ? ['failing'] : [];
        $paths = [
            $this->route([...$before, 'weir:one'], $action),
            $this->route($before, static fn() => Weir::attempt('one')->allowed ? $action() : 'denied'),
        ];
        foreach ($paths as $path) {
            $failure = $this->worker->request($path, $step === 'sending' ? $fail : null);
            self::assertSame(['held: 1', 0], [$failure->getMessage(), Weir::peek('one')->used()]);
        }
    }

    public function testEachRequestUsesTheStoreThatItBinds(): void
    {
        $stores = ['a' => new Store('memory://'), 'b' => new Store('memory://')];
        $this->app->instance('tenant', new class($stores) {
            public function __construct(
                private array $stores,
            ) {}

            public function handle($request, $next)
            {
                if ($request->has('tenant')) {
                    app()->instance(Store::class, $this->stores[$request->query('tenant')]);
                }

                return $next($request);
            }
        });
        $path = $this->route(['tenant', 'weir:1,1']);
        $queries = ['tenant=a', 'tenant=b', 'none', 'tenant=a', 'tenant=b', 'none'];
        $status = fn(string $query) => $this->worker->request("{$path}?{$query}")['status'];
        self::assertSame([200, 200, 200, 429, 429, 429], array_map($status, $queries));
    }

    public function testAStreamKeepsItsBodyAndItsSlot(): void
    {
        $held = static fn() => 'held: ' . Weir::peek('one')->used();
        $streams = [
            static fn(): string => $held(),
            static fn(): Generator => yield $held(),
            static fn() => print $held(),
        ];
        foreach ($streams as $stream) {
            $path = $this->route('weir:one', static fn() => new StreamedResponse($stream));
            self::assertSame(['status' => 200, 'body' => 'held: 1'], $this->worker->request($path));
        }
        self::assertSame('held: 0', $held());
    }
}
