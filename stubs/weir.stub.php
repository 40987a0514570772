<?php

// The extension's interface, for editors and analysers. Never include this file.

declare(strict_types=1);

namespace Weir;

/** Where limits keep their state. Constructing one does no I/O. */
final class Store
{
    /**
     * @param string $url local://, memory://, redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://
     * @param string $prefix Starts every key, and so keeps applications apart.
     * @param (callable(): float)|null $clock Unix seconds, for tests. By default the store's own clock.
     * @param float $timeoutSeconds The longest wait for an answer.
     * @param float $connectTimeoutSeconds The longest wait to connect, log in and find the server.
     * @param float $denialCacheSeconds How long this host may repeat a denial without asking Redis.
     * @param array<string, string|int|bool|array<string, string>|null> $tls The options of PHP's `ssl` context.
     * @param bool $proxy Never sends two keys' limits in one script, as a proxy that shards needs.
     * @param bool $requiresDatabase If false, a server that lacks the URL's database is used on database 0.
     * @throws \ValueError
     */
    public function __construct(
        #[\SensitiveParameter]
        string $url = 'local://',
        string $prefix = 'weir:',
        ?callable $clock = null,
        float $timeoutSeconds = 0.25,
        float $connectTimeoutSeconds = 1.0,
        float $denialCacheSeconds = 1.0,
        ?string $username = null,
        #[\SensitiveParameter]
        ?string $password = null,
        ?string $sentinelUsername = null,
        #[\SensitiveParameter]
        ?string $sentinelPassword = null,
        #[\SensitiveParameter]
        array $tls = [],
        bool $proxy = false,
        bool $requiresDatabase = true,
    ) {}

    /**
     * Proves that the store answers, takes writes and allows every command that a decision needs.
     *
     * @throws StoreException With the cause.
     */
    public function ping(): void {}

    /**
     * Takes the lines about wrong settings that calls through this object have raised, for an application's log.
     * A host raises each at most once a minute, and PHP's error log has them too.
     *
     * @return list<string>
     */
    public function warnings(): array {}

    /**
     * This host's counts for this URL and prefix, and how full its shared memory is.
     *
     * @return array{admitted: int, denied: int, deniedFromCache: int, degraded: int, breakerOpen: bool, bytesUsed: int, bytesTotal: int}
     */
    public function stats(): array {}

    /**
     * What this store points to. It neither connects nor creates a segment, and the URL has no login.
     *
     * @return array{url: string, prefix: string, hostOnly: bool, userId: int, segment: ?string, segmentExists: bool}
     */
    public function describe(): array {}

    /** The policy by which Redis drops keys when full: "noeviction" if it never does, null if that is unknown. */
    public function evictionPolicy(): ?string {}
}

/** For type hints and mocks. It may gain methods. */
interface Limiter
{
    /** Charges the cost if there is room for it. The cheapest call: it builds no Decision. */
    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool;

    /** Charges the cost if there is room for it. */
    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision;

    /** What `attempt` would say. It charges nothing. */
    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision;

    /** Sleeps until there is room. It returns the denial as soon as the timeout cannot be met. */
    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision;

    /** Forgets the key's use and any lock-out. It throws StoreException if the store cannot. */
    public function reset(#[\SensitiveParameter] string|int $key): void;

    /** Locks the key out, unless it is so for longer. It throws StoreException if the store cannot. */
    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void;
}

/** Exact: no window of this length, wherever it starts, holds more than the limit. It keeps an entry for each admission. */
final class SlidingWindowLimiter implements Limiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $windowSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}
}

/** Estimates a sliding window from two counts, for limits of any size. */
final class SlidingWindowCounterLimiter implements Limiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $windowSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}
}

/** One count for each window. Windows are aligned to the Unix epoch, or else opened by an admission. */
final class FixedWindowLimiter implements Limiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $windowSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $aligned = true,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}
}

/** Admits a burst of up to its capacity, then a steady rate. It starts full. */
final class TokenBucketLimiter implements Limiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $capacity,
        float $refillRatePerSecond,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}
}

/** Up to 32 limits of one store, decided in one atomic step: all are charged, or none. */
final class CombinedLimit
{
    /**
     * @return $this
     * @throws \ValueError If the limiter is not Weir's own, uses another store, or names a state already added.
     */
    public function add(Limiter $limiter, #[\SensitiveParameter] string|int $key, int $cost = 1): CombinedLimit {}

    public function attempt(): Decision {}

    public function peek(): Decision {}

    public function wait(float $timeoutSeconds): Decision {}
}

/** For a combined limit, it describes the denier with the longest wait or else the part with the least remaining. */
final class Decision
{
    public readonly bool $allowed;

    public readonly int $limit;

    /** The limit less what is in use after the call; 0 during a lock-out. */
    public readonly int $remaining;

    /** Seconds until the same call would succeed: 0 if allowed, null if the cost exceeds the limit. */
    public readonly ?float $retryAfter;

    /** Seconds until `remaining` equals the limit. */
    public readonly float $resetAfter;

    public readonly ?string $name;

    /** Whether a failure policy answered, for any part, because the store could not. */
    public readonly bool $degraded;

    private function __construct() {}

    /** @return list<Decision> In the order added. A single check is its own one part. */
    public function parts(): array {}

    /** What is in use after the call. Unlike `remaining`, it shows during a lock-out and above a lowered limit. */
    public function used(): int {}

    /** @return array<string, string> X-RateLimit-Limit, -Remaining and -Reset, and Retry-After where a wait helps. */
    public function headers(): array {}

    /** The application/problem+json body of a denial; null if allowed. */
    public function problem(): ?string {}

    /** Sends the headers and, if denied, status 429 and the problem body. */
    public function send(): void {}

    /** Gives back what this decision or part charged, once. It never throws. */
    public function refund(): void {}
}

/** What a limiter answers when its store cannot. */
enum OnFailure: string
{
    /** Apply the same limit in this host's shared memory. */
    case Local = 'local';
    case Allow = 'allow';
    case Deny = 'deny';
    /** Throw StoreException. */
    case Throw = 'throw';
}

final class StoreException extends \RuntimeException {}

/**
 * One key for each IPv4 address and for each IPv6 network, in any spelling.
 *
 * @throws \ValueError If it is no IP address.
 */
function ip_key(string $address, int $ipv6Prefix = 64): string {}
