<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

/**
 * What a limiter asks of one client.
 *
 * @internal
 */
final readonly class Definition
{
    /**
     * @param string $scope The limiter's part of each state's name: printable ASCII.
     * @param list<mixed> $limits
     * @param string|null $address The request's, if the limits are for one.
     * @param array<int, string> $laravelKeys The replaced RateLimiter's key, for each limit that has one there.
     * @param string|null $pin What the pins' names end in; null if no size or window can vary, so that none is needed.
     * @param string|null $byIp What `byIp()` stands for where there is no request.
     */
    public function __construct(
        public string $scope,
        public array $limits,
        public ?string $address,
        public array $laravelKeys,
        public ?string $pin = '',
        public ?string $byIp = null,
    ) {}
}
