<?php

declare(strict_types=1);

namespace Weir\Tests\Laravel;

use App\User;
use Illuminate\Cache\ArrayStore;
use Illuminate\Cache\RateLimiter as LaravelRateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Cache\Repository;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use ReflectionProperty;
use Weir\Tests\Support\LaravelTestCase;

/**
 * Sends random requests to random limiters, through Laravel's `throttle` and through Weir's. Each difference that is
 * let pass here is a row of the manual's table. WEIR_SEEDS=500 runs more.
 */
final class DifferentialTest extends LaravelTestCase
{
    private const START = 1_800_000_000;
    private const END_OF_DAY = self::START + 7200;

    private Randomizer $random;

    public static function seeds(): iterable
    {
        foreach (range(1, max(25, (int) getenv('WEIR_SEEDS'))) as $seed) {
            yield "seed {$seed}" => [$seed];
        }
    }

    /** Until a window ends, a sliding one admits what a fixed one does. */
    #[DataProvider('seeds')]
    public function testWithinAWindowEveryAnswerIsTheSame(int $seed): void
    {
        $this->random = new Randomizer(new Mt19937($seed));
        $requests = array_filter(
            $this->requests([0, 0, 0, 0, 0, 0, 1, 2]),
            static fn($request) => $request['at'] < (self::START + 60),
        );
        $this->compare($this->limits(equalKeys: false), $requests, both: ($seed % 2) === 0);
    }

    /** Within a window, the RateLimiter's methods do to a route what they do in Laravel, and read the same. */
    #[DataProvider('seeds')]
    public function testTheRateLimiterReachesTheRoute(int $seed): void
    {
        $transcript = function (bool $isReplaced) use ($seed): array {
            $this->reboot(['weir.replace_throttle' => $isReplaced, 'weir.replace_rate_limiter' => $isReplaced]);
            $this->random = new Randomizer(new Mt19937($seed));
            $size = $this->random->getInt(1, 6);
            RateLimiter::for('login', static fn(Request $request) => Limit::perMinute($size)->by(
                "ada|{$request->ip()}",
            ));
            $path = $this->route('throttle:login');

            return array_map(
                function () use ($path): array {
                    $address = $this->pick(['203.0.113.1', '2001:db8::1']);
                    $key = md5("loginada|{$address}");
                    $step = $this->pick(['request', 'request', 'request', 'request', 'hit', 'clear']);
                    $response = $step === 'request' ? $this->getFrom($address, $path) : null;
                    $response === null && RateLimiter::{$step}($key);
                    $remaining = max(0, (int) $response?->headers->get('X-RateLimit-Remaining'));

                    return [$step, $response?->getStatusCode(), $remaining, RateLimiter::attempts($key)];
                },
                range(1, 60),
            );
        };
        self::assertSame($transcript(isReplaced: false), $transcript(isReplaced: true));
    }

    /** Later they part, as a sliding window denies more. Laravel must then admit all that Weir has admitted. */
    #[DataProvider('seeds')]
    public function testWeirLetsNoMoreThrough(int $seed): void
    {
        $this->random = new Randomizer(new Mt19937($seed));
        // Laravel hits one count twice for limits with equal keys: from 11 on, only if sizes and windows are equal too.
        $limits = $this->limits(equalKeys: $equalKeys = method_exists(Limit::class, 'fallbackKey'));
        foreach ($this->random->shuffleArray(array_keys($limits)) as $rank => $index) {
            $apart = $equalKeys && ($seed % 3) === 0
                ? ['key' => 'user', 'size' => 3, 'window' => [3, 10, 'rest of the day', 'by plan'][$rank]]
                : ['size' => 3 + (2 * $rank)];
            $limits[$index] = $apart + $limits[$index];
        }
        $requests = $this->requests([0, 0, 0, 0, 7, 35, 350]);
        $settings = ['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => ($seed % 2) === 0];
        $weir = $this->answers($settings, $limits, $requests);
        $admitted = array_filter($requests, static fn($index) => $weir[$index]['status'] === 200, ARRAY_FILTER_USE_KEY);

        self::assertSame(
            [200],
            array_values(array_unique(array_column($this->answers([], $limits, $admitted), 'status'))),
            json_encode($limits),
        );
    }

    private function compare(array $limits, array $requests, bool $both): void
    {
        $weir = $this->answers(
            ['weir.replace_throttle' => true, 'weir.replace_rate_limiter' => $both],
            $limits,
            $requests,
        );
        $laravel = $this->answers([], $limits, $requests, undoDenials: true);
        foreach ($laravel as $index => $expected) {
            // Laravel describes the first limit that denies or the last of equals, and Weir the one with the longest wait or the first.
            $compared = count($limits) === 1
                ? array_diff_key($expected, ['wait' => 1])
                : ['status' => 1] + ($expected['status'] === 200 ? ['remaining' => 1] : []);
            self::assertSame(
                array_intersect_key($expected, $compared),
                array_intersect_key($weir[$index], $compared),
                "request {$index}: " . json_encode([$requests[$index], $limits]),
            );
            self::assertGreaterThanOrEqual($expected['wait'], $weir[$index]['wait']);
        }
    }

    private function pick(array $choices): mixed
    {
        return $choices[$this->random->getInt(0, count($choices) - 1)];
    }

    private function limits(bool $equalKeys): array
    {
        $keys = $this->random->shuffleArray(['address', 'user', 'all', 'address inside', 'user inside']);

        return array_map(
            fn(int $index) => [
                'key' => $keys[$equalKeys ? $this->pick([0, $index]) : $index],
                'size' => $this->random->getInt(1, 9),
                'byPlan' => $this->pick([false, false, true]),
                'window' => $this->pick([1, 1, 1, 10, 'rest of the day', 'by plan']),
                'when' => $this->pick(['always', 'always', 'a or none', 'b or none', 'a or absent']),
            ],
            range(0, $this->random->getInt(0, 3)),
        );
    }

    /** Steps of 7 s never land on the end of a window, which Laravel's array cache sees a moment late. */
    private function requests(array $pauses): array
    {
        $at = self::START;

        return array_map(
            function () use (&$at, $pauses): array {
                return [
                    'at' => $at += $this->pick($pauses),
                    'tenant' => $this->pick(['', '', 'other']),
                    'address' => $this->pick(['203.0.113.1', '203.0.113.1', '2001:db8::1', '2001:db8:1::1']),
                    'user' => $this->pick([1, 1, 2]),
                    'query' => [
                        'a' => $this->pick([0, 1]),
                        'b' => $this->pick([0, 1]),
                        'plan' => $this->pick([1, 1, 2]),
                    ],
                ];
            },
            range(1, 100),
        );
    }

    private static function define(array $limits, Request $request): array|Limit
    {
        $made = [];
        foreach ($limits as $limit) {
            if ($limit['when'] !== 'always' && !$request->boolean($limit['when'][0])) {
                $made = str_ends_with($limit['when'], 'none') ? [...$made, Limit::none()] : $made;
                continue;
            }
            $minutes = match ($limit['window']) {
                'rest of the day' => max(1, (intdiv(self::END_OF_DAY - now()->getTimestamp(), 420) * 7) + 1),
                'by plan' => $request->integer('plan') * 2,
                default => $limit['window'],
            };
            $made[] = Limit::perMinutes(
                $minutes,
                $limit['size'] * ($limit['byPlan'] ? $request->integer('plan') : 1),
            )->by(match ($limit['key']) {
                'address' => $request->ip(),
                'user' => $request->user()->id,
                'all' => 'all',
                'address inside' => "minute:{$request->ip()}",
                'user inside' => "user:{$request->user()->id}",
            });
        }

        return count($limits) === 1 ? $made[0] ?? [] : $made;
    }

    private static function cacheOfTenants(): ArrayStore
    {
        return new class extends ArrayStore {
            public $storage = [];
            private string $tenant = '';
            private array $others = [];

            public function switchTo(string $tenant): void
            {
                $this->others[$this->tenant] = $this->storage;
                [$this->tenant, $this->storage] = [$tenant, $this->others[$tenant] ?? []];
            }

            public function getPrefix(): string
            {
                return $this->tenant;
            }
        };
    }

    /** @param bool $undoDenials Laravel 10 charges the limits before the one that denies, and its wait may be for that. */
    private function answers(array $settings, array $limits, array $requests, bool $undoDenials = false): array
    {
        $this->reboot($settings);
        (new ReflectionProperty(LaravelRateLimiter::class, 'cache'))->setValue(
            RateLimiter::getFacadeRoot(),
            new Repository($cache = self::cacheOfTenants()),
        );
        RateLimiter::for('random', static fn(Request $request) => self::define($limits, $request));
        $path = $this->route('throttle:random');

        return array_map(
            function (array $request) use ($limits, $path, $cache, $undoDenials): array {
                $this->travelTo(now()->setTimestamp($request['at']));
                $cache->switchTo($request['tenant']);
                $before = $cache->storage;
                $response = $this->actingAs(new User(['id' => $request['user']]))->getFrom(
                    $request['address'],
                    "{$path}?" . http_build_query($request['query']),
                );
                self::assertContains($response->getStatusCode(), [200, 429], (string) $response->exception);
                $isUndone = $undoDenials && $response->getStatusCode() === 429 && $cache->storage !== $before;
                $cache->storage = $isUndone ? $before : $cache->storage;
                // Laravel sends headers for Limit::none() in an array, and Laravel 10 lets what remains go below 0.
                $isLimited = (int) $response->headers->get('X-RateLimit-Limit', '1000') < 1000;

                return [
                    'status' => $response->getStatusCode(),
                    'limit' => $isLimited ? $response->headers->get('X-RateLimit-Limit') : null,
                    'remaining' => $isLimited ? max(0, (int) $response->headers->get('X-RateLimit-Remaining')) : null,
                    'wait' => $isUndone && count($limits) > 1 ? 0 : (int) $response->headers->get('Retry-After'),
                ];
            },
            $requests,
        );
    }
}
