<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use PHPUnit\Framework\Attributes\Group;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Symfony\Component\Runtime\SymfonyRuntime;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** The guard in an index.php that Symfony's Runtime runs twice, behind nginx and PHP-FPM. */
#[Group('system-php')]
final class RuntimeTest extends TestCase
{
    private const GUARD = '$guard = new Weir\Guard(); $store = new Weir\Store(prefix: basename(__DIR__));';
    private const LIMIT = '$decision = $guard->limit(new Weir\SlidingWindowLimiter($store, 3, 600));';

    private Site $site;

    protected function tearDown(): void
    {
        unset($this->site);
    }

    public function testTheReadmesLinesAdmitTheirLimit(): void
    {
        $this->serve(top: str_replace("'shop:'", 'basename(__DIR__)', Manual::block('README.md#weir php')));

        self::assertSame([200 => 100, 429 => 2], Http::tally(Http::inParallel(array_fill(
            0,
            102,
            [$this->site->url()],
        ), 2)));
    }

    #[TestWith(['top'])]
    #[TestWith(['belowTheRuntime'])]
    #[TestWith(['inTheClosure'])]
    public function testARequestIsChargedOnceWhereverTheGuardStands(string $place): void
    {
        $this->serve(...[$place => self::GUARD . self::LIMIT]);

        self::assertSame([200, 200, 200, 429], $this->statuses(4));
    }

    public function testARouterMayStartTheMainScript(): void
    {
        $this->serve(top: self::GUARD . self::LIMIT);

        self::assertSame([200, 200, 200, 429], $this->statuses(4, '/router.php'));
    }

    public function testOneSlotAdmitsEveryRequestInTurn(): void
    {
        $this->serve(top: self::GUARD . '$guard->limit(new Weir\ConcurrencyLimiter($store, 1, 600));');

        self::assertSame([200, 200, 200], $this->statuses(3));
    }

    public function testTheApplicationCanRefundWhatTheFirstRunCharged(): void
    {
        $this->serve(top: self::GUARD . self::LIMIT, inTheClosure: '$GLOBALS["decision"]->refund();');

        self::assertSame([200, 200, 200, 200], $this->statuses(4));
    }

    private function serve(string $top = '', string $belowTheRuntime = '', string $inTheClosure = ''): void
    {
        [$folder, $root] = [Scratch::folder(), realpath(Manual::ROOT)];
        $runtime = dirname((new \ReflectionClass(SymfonyRuntime::class))->getFileName());
        // As the Runtime's plugin for Composer writes it.
        file_put_contents("{$folder}/autoload_runtime.php", strtr(
            file_get_contents("{$runtime}/Internal/autoload_runtime.template"),
            ['%runtime_class%' => var_export(SymfonyRuntime::class, return: true), '%runtime_options%' => '[]'],
        ));
        file_put_contents("{$folder}/autoload.php", "<?php require '{$root}/tests/autoload.php';");
        file_put_contents(
            "{$folder}/router.php",
            '<?php require $_SERVER["SCRIPT_FILENAME"] = __DIR__ . "/index.php";',
        );
        file_put_contents(
            "{$folder}/index.php",
            "<?php {$top}
            require_once __DIR__ . '/autoload_runtime.php';
            {$belowTheRuntime}
            return function (array \$context) {
                {$inTheClosure}
                return new Symfony\\Component\\HttpFoundation\\Response('served');
            };",
        );
        $this->site = Site::inFolder($folder, ['APP_ENV' => 'prod'], 1);
    }

    private function statuses(int $requests, string $path = '/'): array
    {
        return array_map(fn() => Http::send($this->site->url($path))->status, range(1, $requests));
    }
}
