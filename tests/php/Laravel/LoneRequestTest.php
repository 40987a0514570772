<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Scratch;

/** Behind a web server the application is booted for one request, and the package sets up only what that uses. */
final class LoneRequestTest extends TestCase
{
    private const ROUTES = <<<'PHP'
        use Illuminate\Http\Request as Sub;
        use Illuminate\Support\Facades\{Artisan as Commands, RateLimiter as Limits};
        use Weir\Laravel\{Facades\Weir as Facade, Limit as WeirLimit};

        Limits::for('slot', fn () => WeirLimit::concurrent(1));
        Limits::for('rate', fn () => WeirLimit::perMinute(100)->named('rate'));
        class TakesSlot implements Illuminate\Contracts\Queue\ShouldQueue {
            public function handle() { Facade::attempt('slot'); }
        }
        $state = fn () => [Facade::peek('slot')->remaining, Facade::decision()?->name];
        $inner = [
            'job' => fn () => app('queue')->connection('sync')->push(new TakesSlot()),
            'kernel' => fn () => app()->handle(Sub::create('/api/by-facade')),
            'router' => fn () => Route::dispatch(Sub::create('/api/by-middleware')),
        ];
        Route::get('by-facade', fn () => (string) Facade::attempt('slot')->allowed);
        Route::get('by-middleware', fn () => '')->middleware('weir:slot');
        foreach ($inner as $name => $run) {
            Route::get("{$name}/open", fn () => [$run(), $state()][1]);
            Route::get("{$name}/limited", fn () => [$run(), $state()][1])->middleware('weir:rate');
        }
        Route::get('held', function () use ($state) {
            app()->terminating(fn () => print json_encode($state()));
            Facade::attempt('slot');
            app(Illuminate\Contracts\Http\Kernel::class)->handle(Sub::create('/api/classes'));

            return $state();
        });
        class Reports {
            public function handle($request, $next) { return $next($request); }
            public function terminate() { echo Facade::peek('slot')->remaining; }
        }
        Route::get('reported', fn () => '')->middleware(['weir:slot', Reports::class]);
        Route::get('health', fn () => [Commands::call('weir:status'), Commands::output()]);
        Route::get('classes', fn () => array_values(preg_grep('/^Weir.Laravel|Console.Application/', get_declared_classes())));
        PHP;

    private static ?LaravelApp $app = null;

    public static function tearDownAfterClass(): void
    {
        self::$app = null;
    }

    private static function get(string $path): string
    {
        if (self::$app === null) {
            self::$app = new LaravelApp(['WEIR_URL' => Scratch::segment()]);
            self::$app->write('config/queue.php', '<?php return ["connections" => ["sync" => ["driver" => "sync"]]];');
            self::$app->boot(self::ROUTES);
        }

        return Http::send(self::$app->url("/api/{$path}", workers: 1))->body;
    }

    #[TestWith(['job'])]
    #[TestWith(['kernel'])]
    #[TestWith(['router'])]
    public function testAJobOrSubRequestHasItsOwnSlotsAndDecisions(string $inner): void
    {
        self::assertSame('[1,null]', self::get("{$inner}/open"));
        self::assertSame('[1,"rate\/rate"]', self::get("{$inner}/limited"));
    }

    public function testASlotIsHeldUntilTheResponseHasBeenSent(): void
    {
        self::assertSame('[0,"slot#1"][1,"slot#1"]', self::get('held'));
    }

    public function testASlotIsFreeBeforeTheRoutesLaterMiddlewareAreTerminated(): void
    {
        self::assertSame('1', self::get('reported'));
    }

    public function testARouteCanCallACommand(): void
    {
        [$status, $output] = json_decode(self::get('health'));
        self::assertSame(0, $status, $output);
        self::assertStringContainsString('local://', $output);
    }

    public function testARouteWithNoLimitLoadsNothingOfALimitOrOfTheConsole(): void
    {
        $loaded = json_decode(self::get('classes'));
        self::assertContains('Weir\Laravel\WeirServiceProvider', $loaded);
        self::assertSame([], preg_grep('/Limits|Middleware|Console/', $loaded));
    }
}
