<?php

declare(strict_types=1);

namespace Weir\Tests\Psr15;

use Nyholm\Psr7\Factory\Psr17Factory;
use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use PHPUnit\Framework\TestCase;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Server\MiddlewareInterface;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Scratch;

/** The manual's PSR-15 examples do what their text says. */
final class ManualTest extends TestCase
{
    public function testTheGuideLimitsEachClientBehindABalancer(): void
    {
        $app = self::app();
        require Manual::script('docs/guide/symfony-and-psr15.md#limit-a-psr-15-application php');
        $from = static fn(string $client) => self::send($app->middleware, ['HTTP_X_FORWARDED_FOR' => $client]);
        $tally = static fn(string $client) => array_count_values(array_map(
            static fn() => $from($client)->getStatusCode(),
            range(1, 101),
        ));

        self::assertSame([200 => 100, 429 => 1], $tally('203.0.113.71'));
        self::assertSame(429, json_decode((string) $from('203.0.113.71')->getBody())->status);
        self::assertSame(200, $from('203.0.113.72')->getStatusCode());
        self::assertSame([200 => 101], $tally('192.0.2.7'));
        self::assertSame('address 203.0.113.71', $store->denied('203.0.113.71')[0]['label']);
    }

    public function testTheReferencesExamples(): void
    {
        [$app, $responseFactory] = [self::app(), new Psr17Factory()];
        $code = implode('', Manual::blocks('docs/reference/psr15.md', 'php'));
        file_put_contents($file = Scratch::folder() . '/examples.php', "<?php {$code}");
        require $file;

        $left = static fn($one) => self::send([$one])->getHeaderLine('X-RateLimit-Remaining');
        self::assertSame(['99', '9999', '59'], array_map($left, $app->middleware));
    }

    /** What the examples use of Slim's application. */
    private static function app(): object
    {
        return new class {
            /** @var list<MiddlewareInterface> */
            public array $middleware = [];

            public function add(MiddlewareInterface $middleware): void
            {
                $this->middleware[] = $middleware;
            }

            public function getResponseFactory(): Psr17Factory
            {
                return new Psr17Factory();
            }
        };
    }

    private static function send(array $middleware, array $server = []): ResponseInterface
    {
        $request = new ServerRequest('GET', '/', serverParams: $server + ['REMOTE_ADDR' => '10.0.0.1']);

        return (new Pipeline($middleware, static fn() => new Response()))->handle($request);
    }
}
