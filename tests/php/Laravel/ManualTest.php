<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** Runs the manual's PHP. A plain example must print what its comments say, and a Laravel one's routes must answer. */
final class ManualTest extends TestCase
{
    private const ROOT = __DIR__ . '/../../..';

    private static function pages(): array
    {
        return [self::ROOT . '/README.md', ...glob(self::ROOT . '/docs/*.md'), self::ROOT . '/examples/saas/README.md'];
    }

    public static function examples(): iterable
    {
        // The psr15 suite runs its own page.
        foreach (array_diff(self::pages(), [self::ROOT . '/docs/psr15.md']) as $page) {
            preg_match_all('/^```php\n(.*?)^```/ms', file_get_contents($page), $blocks);
            foreach ($blocks[1] as $index => $code) {
                yield basename($page) . " {$index}" => [$code];
            }
        }
    }

    #[DataProvider('examples')]
    public function testAnExampleWorks(string $code): void
    {
        if (preg_match_all("~Route::(get|post)\\('(/[^']+)'~", $code, $routes, PREG_SET_ORDER) > 0) {
            $app = new LaravelApp(['WEIR_URL' => Scratch::segment()]);
            $app->write(
                'config/queue.php',
                '<?php return ["default" => "sync", "connections" => ["sync" => ["driver" => "sync"]]];',
            );
            $app->write('example.php', "<?php use Illuminate\\Support\\Facades\\{RateLimiter, Route};\n{$code}");
            $app->boot('require base_path("example.php");');
            foreach ($routes as [, $method, $path]) {
                self::assertSame(
                    200,
                    Http::send(
                        $app->url("/api{$path}", 1),
                        ['Authorization: Bearer pro-token'],
                        $method === 'post' ? [] : null,
                    )->status,
                    $path,
                );
            }

            return;
        }
        preg_match_all('~// prints (.*)~', $code, $printed);
        $environment = [
            'REMOTE_ADDR' => '2001:db8:' . dechex(random_int(0, 0xffff)) . '::1',
            'REDIS_URL' => Redis::shared()->url(),
        ];
        $output = Process::run([
            PHP_BINARY,
            '-derror_reporting=-1',
            '-ddisplay_errors=1',
            '-r',
            "{$code} echo 'end';",
        ], $environment);
        self::assertSame(implode('', $printed[1]) . 'end', $output);
    }

    public function testEveryLinkLeadsSomewhere(): void
    {
        foreach (self::pages() as $page) {
            preg_match_all('/\]\((?!https:)([^)#]*)#?([^)]*)\)/', file_get_contents($page), $links, PREG_SET_ORDER);
            foreach ($links as [$link, $path, $anchor]) {
                self::assertFileExists($target = $path === '' ? $page : dirname($page) . "/{$path}");
                if ($anchor !== '') {
                    self::assertMatchesRegularExpression(
                        '/^#+ ' . strtr($anchor, '-', '.') . '$/mi',
                        file_get_contents($target),
                        $link,
                    );
                }
            }
        }
    }
}
