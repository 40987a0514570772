<?php

declare(strict_types=1);

namespace Weir\Tests\Psr15;

use Closure;
use InvalidArgumentException;
use Nyholm\Psr7\Factory\Psr17Factory;
use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\Group;
use Psr\Http\Message\ResponseInterface;
use RuntimeException;
use TypeError;
use ValueError;
use Weir\CombinedLimit;
use Weir\ConcurrencyLimiter;
use Weir\Decision;
use Weir\Guard;
use Weir\Limiter;
use Weir\OnFailure;
use Weir\Psr15\RateLimitMiddleware;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;
use Weir\Tests\Support\WeirTestCase;

final class MiddlewareTest extends WeirTestCase
{
    private static function middleware(Limiter|Closure $limiter, mixed ...$more): RateLimitMiddleware
    {
        return new RateLimitMiddleware($limiter, new Psr17Factory(), ...$more);
    }

    private static function send(
        array $middleware,
        ?string $address = '203.0.113.7',
        array $headers = [],
        ?Closure $endpoint = null,
    ): ResponseInterface {
        $request = new ServerRequest('GET', '/', $headers, serverParams: array_filter(['REMOTE_ADDR' => $address]));

        return (new Pipeline($middleware, $endpoint ?? static fn() => new Response(body: 'ok')))->handle($request);
    }

    private static function summary(ResponseInterface $response): string
    {
        [$left, $limit] = array_map($response->getHeaderLine(...), ['X-RateLimit-Remaining', 'X-RateLimit-Limit']);

        return "{$response->getStatusCode()} {$left}/{$limit}";
    }

    private function log(int $limit, mixed ...$more): SlidingWindowLimiter
    {
        return new SlidingWindowLimiter($this->store('memory'), $limit, 60, ...$more);
    }

    public function testHeadersAndTheProblem(): void
    {
        $stack = [self::middleware($this->log(1))];
        $seen = [];
        $endpoint = static function (ServerRequest $request) use (&$seen) {
            $seen[] = $request->getAttribute(Decision::class)->remaining;

            return new Response(201, ['X-Own' => 'kept'], 'made');
        };
        $limit = [
            'X-RateLimit-Limit' => ['1'],
            'X-RateLimit-Remaining' => ['0'],
            'X-RateLimit-Reset' => ['1800000060'],
        ];

        $admitted = self::send($stack, endpoint: $endpoint);
        self::assertSame([201, 'made'], [$admitted->getStatusCode(), (string) $admitted->getBody()]);
        self::assertSame(['X-Own' => ['kept']] + $limit, $admitted->getHeaders());

        $this->now = 15;
        $denied = self::send($stack, endpoint: $endpoint);
        self::assertSame(
            ['Content-Type' => ['application/problem+json']] + $limit + ['Retry-After' => ['45']],
            $denied->getHeaders(),
        );
        $problem = json_decode($denied->getBody()->getContents());
        self::assertSame([429, 429, 45, [0]], [
            $denied->getStatusCode(),
            $problem->status,
            $problem->retry_after,
            $seen,
        ]);
    }

    public function testItGoesByThePeersAddressAlone(): void
    {
        $stack = [self::middleware($this->log(1))];
        $status = static fn(?string $address, array $headers = []) => self::send($stack, $address, $headers)
            ->getStatusCode();
        $forwarded = [
            'X-Forwarded-For' => '198.51.100.1',
            'Forwarded' => 'for=198.51.100.1',
            'X-Real-IP' => '198.51.100.1',
        ];

        self::assertSame([200, 429, 200], [
            $status('203.0.113.7'),
            $status('203.0.113.7', $forwarded),
            $status('203.0.113.8'),
        ]);
        self::assertSame([200, 429], [$status('2001:db8::1'), $status('2001:DB8::2')]);
        self::assertSame([200, 429], [$status(null), $status('unix:')], 'No address is no way around the limit.');
    }

    public function testAKeyAndACost(): void
    {
        $stack = [self::middleware(
            $this->log(10),
            key: static fn($request) => $request->getHeader('User')[0] ?? null,
            cost: static fn($request) => (int) $request->getHeaderLine('Rows'),
        )];
        $send = static fn(string $user, int $rows) => self::summary(self::send($stack, headers: [
            'User' => $user,
            'Rows' => "{$rows}",
        ]));

        self::assertSame(['200 3/10', '429 3/10', '200 6/10', '429 6/10'], [
            $send('ada', 7),
            $send('ada', 4),
            $send('bob', 4),
            $send('bob', 11),
        ]);
        self::assertThrows(ValueError::class, '$cost', static fn() => $send('ada', -1));
        self::assertThrows(TypeError::class, '$key returned null', static fn() => self::send($stack));
    }

    public function testACombinedLimitIsAllOrNothing(): void
    {
        $store = $this->store('memory');
        [$large, $small] = [new SlidingWindowLimiter($store, 9, 60), new SlidingWindowLimiter($store, 1, 60)];
        $both = static fn($request) => (new CombinedLimit())->add($large, 'all')->add(
            $small,
            RateLimitMiddleware::address($request),
        );
        $stack = [self::middleware($both)];

        self::assertSame(['200 0/1', '429 0/1'], [
            self::summary(self::send($stack)),
            self::summary(self::send($stack)),
        ]);
        self::assertSame(8, $large->peek('all')->remaining);
        self::assertThrows(
            InvalidArgumentException::class,
            'leave out',
            static fn() => self::middleware($both, cost: static fn() => 2),
        );
    }

    public function testOfTwoLimitsTheTighterOneShows(): void
    {
        foreach ([[9, 1], [1, 9]] as $limits) {
            $stack = array_map(fn($limit) => self::middleware($this->log($limit)), $limits);
            self::assertSame(['200 0/1', '429 0/1'], [
                self::summary(self::send($stack)),
                self::summary(self::send($stack)),
            ]);
        }
        $stack = [self::middleware($this->log(2)), self::middleware($this->log(9), cost: static fn() => 5)];
        self::assertSame(['200 1/2', '429 4/9'], [
            self::summary(self::send($stack)),
            self::summary(self::send($stack)),
        ]);
    }

    public function testASkippedRequestIsNeitherChargedNorAskedForAKey(): void
    {
        $stack = [self::middleware(
            $this->log(1),
            key: static fn($request) => $request->getHeader('User')[0] ?? null,
            skip: static fn($request) => $request->hasHeader('Health'),
        )];
        $settling = static function ($request) {
            $request->getAttribute(Decision::class)->settle(1);

            return new Response();
        };
        $skipped = static fn() => self::summary(self::send($stack, headers: ['Health' => '1'], endpoint: $settling));
        $limited = static fn() => self::summary(self::send($stack, headers: ['User' => 'ada']));

        self::assertSame(['200 /', '200 0/1', '429 0/1', '200 /'], [$skipped(), $limited(), $limited(), $skipped()]);
    }

    public function testASkippedRequestKeepsTheDecisionOfALimitFurtherOut(): void
    {
        $stack = [self::middleware($this->log(7)), self::middleware($this->log(1), skip: static fn() => true)];
        $endpoint = static fn($request) => new Response(body: (string) $request->getAttribute(Decision::class)->limit);
        self::assertSame('7', (string) self::send($stack, endpoint: $endpoint)->getBody());
    }

    public function testADenialCanBeAPageAndHeadersCanBeLeftOut(): void
    {
        $page = static function ($request, Decision $decision, ResponseInterface $response) {
            $response->getBody()->write("Wait {$decision->retryAfter} s for {$request->getUri()}");

            return $response->withHeader('Content-Type', 'text/html');
        };
        $denial = function (mixed ...$options): ResponseInterface {
            $stack = [self::middleware($this->log(1), ...$options)];
            self::assertSame($options['headers'] ?? true, self::send($stack)->getHeaders() !== []);

            return self::send($stack);
        };

        $shown = $denial(onDenied: $page);
        self::assertSame(['429 0/1', 'Wait 60 s for /', '60'], [
            self::summary($shown),
            (string) $shown->getBody(),
            $shown->getHeaderLine('Retry-After'),
        ]);
        self::assertSame(['Content-Type' => ['text/html']], $denial(onDenied: $page, headers: false)->getHeaders());
        self::assertSame(
            ['Content-Type' => ['application/problem+json'], 'Retry-After' => ['60']],
            $denial(headers: false)->getHeaders(),
        );
    }

    public function testARedirectForADenialKeepsItsOwnHeaders(): void
    {
        $redirect = static fn($request, $decision, $response) => $response->withStatus(303);
        $stack = [
            self::middleware($this->log(2)),
            self::middleware($this->log(9), cost: static fn() => 5, onDenied: $redirect),
        ];
        self::send($stack);
        self::assertSame('303 4/9', self::summary(self::send($stack)));
    }

    public function testDenialsAreListedByAddressAndWhatTheClientTyped(): void
    {
        $store = $this->store('memory');
        $limiter = new SlidingWindowLimiter($store, 1, 60, 'login');
        $typed = null;
        $stack = [self::middleware($limiter, key: static fn() => 'secret', label: static function () use (&$typed) {
            return $typed;
        })];
        self::send($stack);
        self::assertSame([], $store->denied());
        foreach (['ada', 42, null, '', ['a form can send a list']] as $typed) {
            self::assertSame(429, self::send($stack)->getStatusCode());
        }

        self::assertEqualsCanonicalizing(
            ['address 203.0.113.7', 'address 203.0.113.7 as 42', 'address 203.0.113.7 as ada'],
            array_column($store->denied(), 'label'),
        );
        self::assertSame(['name' => 'login', 'label' => 'address 203.0.113.7', 'denied' => 3], $store->top()[0]);
        self::assertSame(1, $store->resetLabel('address 203.0.113.7 as ada'));
        self::assertSame(200, self::send($stack)->getStatusCode());
    }

    public function testBehindAProxyEachClientHasItsOwnKeyAndLabel(): void
    {
        $store = $this->store('memory');
        $guard = new Guard(trustedProxies: ['10.0.0.0/8']);
        $stack = new Pipeline(
            [self::middleware(new SlidingWindowLimiter($store, 1, 60), address: static fn($request) => $guard->address(
                $request->getServerParams(),
            ))],
            static fn() => new Response(),
        );
        $status = static fn(string $client) => $stack->handle(new ServerRequest('GET', '/', serverParams: [
            'REMOTE_ADDR' => '10.0.0.1',
            'HTTP_X_FORWARDED_FOR' => $client,
        ]))->getStatusCode();

        $clients = ['203.0.113.7', '203.0.113.7', '2001:db8::1', '2001:db8::2'];
        self::assertSame([200, 429, 200, 429], array_map($status, $clients));
        self::assertSame(1, $store->resetLabel('address 203.0.113.7'));
        self::assertSame([200, 429], [$status('203.0.113.7'), $status('2001:db8::1')]);
    }

    public function testAShadowsDenialsShowInTheTopList(): void
    {
        $store = $this->store('memory');
        self::send([self::middleware(new SlidingWindowLimiter($store, 0, 60, shadow: true))]);
        self::assertSame([['address 203.0.113.7 (shadow)'], []], [
            array_column($store->top(), 'label'),
            $store->denied(),
        ]);
    }

    public function testAShadowSendsNothing(): void
    {
        $endpoint =
            static fn($request) => new Response(body: json_encode($request->getAttribute(Decision::class)->wouldDeny));
        $response = self::send([self::middleware($this->log(0, shadow: true))], endpoint: $endpoint);
        self::assertSame([200, [], 'true'], [
            $response->getStatusCode(),
            $response->getHeaders(),
            (string) $response->getBody(),
        ]);
    }

    public function testAnOutageIsNotTheClientsFault(): void
    {
        $this->captureLog();
        $redis = new Redis();
        $redis->kill();
        $response = self::send([self::middleware(
            new SlidingWindowLimiter($redis->store(), 9, 60, onFailure: OnFailure::Deny),
        )]);
        self::assertSame([503, 503], [$response->getStatusCode(), json_decode((string) $response->getBody())->status]);
    }

    public function testASlotIsFreedAfterAResponseOrAnException(): void
    {
        $slots = new ConcurrencyLimiter($this->store('memory'), 1, 60);
        $stack = [self::middleware($slots)];
        $nested = static fn() => new Response(body: (string) self::send($stack)->getStatusCode());
        self::assertSame('429', (string) self::send($stack, endpoint: $nested)->getBody());
        self::assertSame(1, $slots->peek('203.0.113.7')->remaining);

        $failing = static fn() => throw new RuntimeException('failed');
        $kept = self::assertThrows(
            RuntimeException::class,
            'failed',
            static fn() => self::send($stack, endpoint: $failing),
        );
        self::assertSame(1, $slots->peek('203.0.113.7')->remaining, "Though {$kept->getMessage()} is still held.");
    }

    public function testAStreamHoldsItsSlotsUntilItIsDropped(): void
    {
        $stack = array_map(fn() => self::middleware(new ConcurrencyLimiter($this->store('memory'), 1, 60)), [1, 2]);
        $pipe = static fn() => new Response(body: stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0)[0]);
        $statuses = static fn() => array_map(static fn($one) => self::send([$one])->getStatusCode(), $stack);

        $streaming = self::send($stack, endpoint: $pipe);
        self::assertSame([429, 429], $statuses());
        unset($streaming);
        self::assertSame([200, 200], $statuses());
    }

    public static function sharedStores(): iterable
    {
        return self::product(['local', 'redis']);
    }

    #[Group('system-php')]
    #[DataProvider('sharedStores')]
    public function testParallelRequestsOnFpm(string $store): void
    {
        $root = dirname(__DIR__, 3);
        $site = Site::onFpm(
            __DIR__ . '/index.php',
            [
                'WEIR_URL' => $store === 'local' ? Scratch::segment() : Redis::shared()->url(),
                'WEIR_PREFIX' => Scratch::name(),
            ],
            workers: 8,
            settings: is_dir("{$root}/vendor")
                ? []
                : ['extension' => glob("{$root}/build/symfony/usr/lib/php/*/psr.so")[0]],
        );

        $responses = Http::inParallel(array_fill(0, 160, [$site->url()]), 16);
        self::assertSame([200 => 40, 429 => 120], Http::tally($responses), $site->log());
        self::assertStringNotContainsString('stub.php', $responses[0]->headers['x-interface-from'] ?? '');

        $responses = Http::inParallel(array_fill(0, 80, [$site->url('/?slots')]), 8);
        self::assertSame([200, 429], array_keys(Http::tally($responses)), $site->log());
        $spans = array_map(
            static fn($response) => json_decode($response->body),
            array_filter($responses, static fn($response) => $response->status === 200),
        );
        $atOnce = static fn(array $one) => count(array_filter(
            $spans,
            static fn($other) => $other[0] <= $one[0] && $one[0] < $other[1],
        ));
        self::assertSame(2, max(array_map($atOnce, $spans)));
        self::assertSame('1', Http::send($site->url('/?slots'))->headers['x-ratelimit-remaining']);
    }
}
