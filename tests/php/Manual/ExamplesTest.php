<?php

declare(strict_types=1);

namespace Weir\Tests\Manual;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;

/** No example goes untested: each of the guide's has a test of its own, and the other pages' are run here. */
final class ExamplesTest extends TestCase
{
    /** The psr15 suite runs this page. */
    private const RUN_ELSEWHERE = ['docs/reference/psr15.md'];

    public function testEveryExampleOfTheGuideIsNamedByATest(): void
    {
        $tests = implode('', array_map(Manual::read(...), Manual::files('tests/php/*/*Test.php')));
        $examples = [];
        foreach (Manual::files('README.md', 'docs/guide/*.md') as $page) {
            $examples += Manual::blocks($page, 'php') + Manual::blocks($page, 'yaml');
        }

        self::assertNotEmpty($examples);
        $untested = array_filter(array_keys($examples), static fn($name) => !str_contains($tests, "'{$name}'"));
        self::assertSame([], $untested, 'Write a test that runs each of these, and checks what the text says of it.');
    }

    public static function otherExamples(): iterable
    {
        $pages = Manual::files('docs/reference/*.md', 'docs/internals/*.md', 'examples/*/README.md');
        foreach (array_diff($pages, self::RUN_ELSEWHERE) as $page) {
            foreach (Manual::blocks($page, 'php') as $name => $code) {
                yield $name => [$code];
            }
        }
    }

    #[DataProvider('otherExamples')]
    public function testAnExampleAnswersOrPrintsWhatItsCommentsSay(string $code): void
    {
        preg_match_all("~Route::(get|post)\\('(/[^']+)'~", $code, $routes, PREG_SET_ORDER);
        $routes === [] ? self::assertPrints($code) : self::assertAnswers($code, $routes);
    }

    private static function assertAnswers(string $code, array $routes): void
    {
        $app = new LaravelApp(['WEIR_URL' => Scratch::segment()]);
        $app->write(
            'config/queue.php',
            '<?php return ["default" => "sync", "connections" => ["sync" => ["driver" => "sync"]]];',
        );
        $app->write('example.php', "<?php use Illuminate\\Support\\Facades\\{RateLimiter, Route};\n{$code}");
        $app->boot('require base_path("example.php");');
        foreach ($routes as [, $method, $path]) {
            $form = $method === 'post' ? [] : null;
            $response = Http::send($app->url("/api{$path}", 1), ['Authorization: Bearer pro-token'], $form);
            self::assertSame(200, $response->status, $path);
        }
    }

    private static function assertPrints(string $code): void
    {
        preg_match_all('~// prints (.*)~', $code, $printed);
        $environment = [
            'REMOTE_ADDR' => '2001:db8:' . dechex(random_int(0, 0xffff)) . '::1',
            'REDIS_URL' => Redis::shared()->url(),
        ];
        $php = [PHP_BINARY, '-derror_reporting=-1', '-ddisplay_errors=1'];
        $output = Process::run([...$php, '-r', "{$code} echo 'end';"], $environment);
        self::assertSame(implode('', $printed[1]) . 'end', $output);
    }
}
