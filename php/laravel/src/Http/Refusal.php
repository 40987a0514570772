<?php

declare(strict_types=1);

namespace Weir\Laravel\Http;

use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Exceptions\ThrottleRequestsException;
use Illuminate\Http\Request;
use Illuminate\Http\Response as LaravelResponse;
use RuntimeException;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpKernel\Exception\ServiceUnavailableHttpException;
use Weir\Internal\Parts;
use Weir\Laravel\Limits\Outcome;
use Weir\Laravel\Support\Settings;

/**
 * What the middleware throws for a request that is denied.
 *
 * @internal
 */
final class Refusal
{
    public static function of(Outcome $outcome, Request $request): RuntimeException
    {
        $outcome = self::afterListeners($outcome);
        $decision = $outcome->decision;
        $part = $outcome->binding();
        $texts = $part->headers($decision);
        // Laravel's callbacks and exceptions carry numbers.
        $headers = array_map(
            static fn(string $value): int|string => is_numeric($value) ? (int) $value : $value,
            $part->sendsHeaders ? $texts : array_intersect_key($texts, ['Retry-After' => true]),
        );

        $callback = $decision->isOutage() ? null : $part->limit()->responseCallback;
        if ($callback !== null || $outcome->definition->isThrottle) {
            $headers += ['Retry-After' => $outcome->secondsToWait()];
        }
        if ($callback !== null) {
            /** @var Response $response */
            $response = $callback($request, $headers);
            $isMissing = static fn(string $name): bool => $part->sendsHeaders && !$response->headers->has($name);
            $response->headers->add(array_filter($texts, $isMissing, ARRAY_FILTER_USE_KEY));

            return new HttpResponseException($response);
        }
        if (Settings::current()->flag('problem_json')) {
            $headers += ['Content-Type' => 'application/problem+json'];
            $status = $decision->isOutage() ? 503 : 429;

            return new HttpResponseException(new LaravelResponse($decision->problem(), $status, $headers));
        }

        return $decision->isOutage()
            ? new ServiceUnavailableHttpException(
                message: 'The rate limit cannot be checked just now.',
                headers: $headers,
            )
            : new ThrottleRequestsException('Too Many Attempts.', null, $headers);
    }

    /** A listener may have made a new lock-out longer, and the client must be told the true wait. */
    private static function afterListeners(Outcome $outcome): Outcome
    {
        $now = $outcome->decision->startedLockout ? Parts::peek($outcome->parts) : null;
        $isLonger =
            $now !== null && $now->lockedOut && ($now->retryAfter ?? 0) > ($outcome->decision->retryAfter ?? INF);

        return $isLonger ? new Outcome($outcome->definition, $outcome->parts, $now) : $outcome;
    }
}
