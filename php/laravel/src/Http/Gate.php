<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Closure;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Exceptions\ThrottleRequestsException;
use Illuminate\Http\Request;
use Illuminate\Http\Response as LaravelResponse;
use RuntimeException;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Symfony\Component\HttpKernel\Exception\ServiceUnavailableHttpException;
use Throwable;
use Weir\Decision;
use Weir\Laravel\Fallback\FallbackServiceProvider;
use Weir\Laravel\Fallback\Throttle;
use Weir\Laravel\Limits\Admissions;
use Weir\Laravel\Limits\Arguments;
use Weir\Laravel\Limits\Check;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Limits\Resolver;
use Weir\Laravel\Support\Settings;

/**
 * What the middleware does to a request and its response. It keeps nothing of either.
 *
 * @internal
 */
final readonly class Gate
{
    private const REMAINING = 'X-RateLimit-Remaining';
    private const UNAVAILABLE = 'The rate limit cannot be checked just now.';

    private bool $sendsProblemJson;
    private bool $fallsBack;

    public function __construct(
        private Resolver $resolver,
        Settings $settings,
    ) {
        $this->sendsProblemJson = $settings->flag('problem_json');
        $this->fallsBack = !extension_loaded('weir') && FallbackServiceProvider::applies();
    }

    public function pass(Request $request, Closure $next, Arguments $arguments): mixed
    {
        if ($this->fallsBack) {
            return app(Throttle::class)->pass($request, $next, $arguments);
        }
        $checks = $this->resolver->forRequest($arguments, $request);
        if ($checks instanceof Response) {
            return $checks;
        }
        if ($checks === []) {
            return $next($request);
        }
        $outcome = Outcome::attempt($checks);
        $admissions = Admissions::begin($request);
        $admissions->add($arguments, $outcome);
        try {
            $outcome->announce($arguments->label, $request);
            if (!$outcome->decision->allowed) {
                throw $this->refusal($outcome, $request, $arguments);
            }
            $response = $next($request);
            if ($response instanceof Response) {
                self::addHeaders($response, self::judge($outcome, $response));
            }
        } catch (Throwable $failure) {
            $outcome->decision->release();

            throw $failure;
        }
        if ($response instanceof StreamedResponse && $outcome->holdsSlots()) {
            StreamSlots::releaseAfter($response, $outcome->decision);
        }
        // A sub-request ends here, unless it has a stream, which the outer request sends and settles.
        if ($admissions->outer !== null) {
            $response instanceof StreamedResponse
                ? $admissions->outer->add($arguments, $outcome, isOwn: false)
                : $outcome->decision->release();
        }

        return $response;
    }

    /**
     * Refunds the limits whose `after()` says that this response doesn't count.
     *
     * @return array<string, string> The headers of the limit that is then the tightest.
     */
    private static function judge(Outcome $outcome, Response $response): array
    {
        $judged = false;
        foreach ($outcome->checks as $check) {
            $judged = $judged || isset($check->limit->afterCallback);
        }
        if (!$judged) {
            return self::headers($outcome->binding(), $outcome->decision);
        }

        [$headers, $least] = [[], PHP_INT_MAX];
        foreach ($outcome->parts() as [$check, $part]) {
            $remaining = $part->remaining;
            if (isset($check->limit->afterCallback) && !($check->limit->afterCallback)($response)) {
                $part->refund();
                $remaining = min($remaining + $check->cost, $part->limit);
            }
            if ($remaining < $least && !$check->rule->isShadow) {
                [$headers, $least] = [self::headers($check, $part, $remaining), $remaining];
            }
        }

        return $headers;
    }

    /** @return array<string, string> */
    private static function headers(Check $check, Decision $decision, ?int $remaining = null): array
    {
        return (
            $remaining === null && $check->headroom === 0
                ? $decision->headers()
                : array_replace($decision->headers(), [
                    'X-RateLimit-Limit' => (string) ($decision->limit - $check->headroom),
                    self::REMAINING => (string) max(0, ($remaining ?? $decision->remaining) - $check->headroom),
                ])
        );
    }

    /** @param array<string, string> $headers */
    private static function addHeaders(Response $response, array $headers): void
    {
        // Shadow limits have none.
        if ($headers === []) {
            return;
        }
        $inner = $response->headers->get(self::REMAINING);
        // An inner middleware's headers stay if its limit is tighter, or if it denied the request.
        $innerDenied =
            $inner !== null && ($response->getStatusCode() === 429 || $response->headers->has('Retry-After'));
        if ($inner === null || !$innerDenied && (int) $inner > (int) $headers[self::REMAINING]) {
            foreach ($headers as $name => $value) {
                $response->headers->set($name, $value);
            }
        }
    }

    private function refusal(Outcome $outcome, Request $request, Arguments $arguments): RuntimeException
    {
        $decision = $outcome->decision;
        $texts = self::headers($outcome->binding(), $decision);
        // Laravel's callbacks and exceptions carry numbers.
        $headers = array_map(intval(...), $texts);
        if ($decision->isOutage()) {
            return $this->sendsProblemJson
                ? self::problem($decision->problem(), 503, $headers)
                : new ServiceUnavailableHttpException(message: self::UNAVAILABLE, headers: $headers);
        }

        /** @var callable|null $callback */
        $callback = $outcome->binding()->limit->responseCallback;
        if ($callback !== null || $arguments->caller->isThrottle()) {
            $headers += ['Retry-After' => $outcome->secondsToWait()];
        }
        if ($callback !== null) {
            /** @var Response $response */
            $response = $callback($request, $headers);
            $isMissing = static fn(string $name): bool => !$response->headers->has($name);
            $response->headers->add(array_filter($texts, $isMissing, ARRAY_FILTER_USE_KEY));

            return new HttpResponseException($response);
        }

        return $this->sendsProblemJson
            ? self::problem($decision->problem(), 429, $headers)
            : new ThrottleRequestsException('Too Many Attempts.', null, $headers);
    }

    /** @param array<string, int> $headers */
    private static function problem(?string $json, int $status, array $headers): HttpResponseException
    {
        $headers += ['Content-Type' => 'application/problem+json'];

        return new HttpResponseException(new LaravelResponse($json, $status, $headers));
    }
}
