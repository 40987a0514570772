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
     * @param bool $proxy Says that the server is a proxy that shards by hash tag, which saves checking for one.
     * @param bool $requiresDatabase If false, a server that lacks the URL's database is used on database 0.
     * @param bool $listsDenials If false, `report` writes nothing for `denied`, and no label leaves this host.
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
        bool $listsDenials = true,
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
     * @return array{admitted: int, denied: int, deniedFromCache: int, degraded: int, breakerOpen: bool, bytesUsed: int, bytesTotal: int, limits: array<array-key, array{admitted: int, denied: int, wouldDeny: int}>}
     */
    public function stats(): array {}

    /** The figures of `stats`, in Prometheus's text format. */
    public function metrics(): string {}

    /**
     * The labels that this host has reported most in the last few minutes, most denied first.
     *
     * @return list<array{name: ?string, label: string, denied: int}>
     */
    public function top(int $count = 10): array {}

    /**
     * What this store points to. It neither connects nor creates a segment, and the URL has no login.
     *
     * @return array{url: string, prefix: string, hostOnly: bool, userId: int, segment: ?string, segmentExists: bool, segmentProblem: ?string}
     */
    public function describe(): array {}

    /** The policy by which Redis drops keys when full: "noeviction" if it never does, null if that is unknown. */
    public function evictionPolicy(): ?string {}

    /**
     * Whose denials were reported lately, on any host, most recently denied first. `lockedOut` and `retryAfter` are as
     * of now, and `retryAfter` is null if the cost exceeds the limit.
     *
     * @param string|null $search Picks the labels that contain it.
     * @return list<array{label: string, name: ?string, deniedAt: float, lockedOut: bool, retryAfter: ?float}>
     * @throws StoreException
     */
    public function denied(?string $search = null, int $count = 100): array {}

    /**
     * Lifts the lock-outs of the limits that denied exactly this label, and keeps their use.
     *
     * @param string|null $name Picks one limit.
     * @return int How many were locked out.
     * @throws StoreException
     */
    public function unblockLabel(string $label, ?string $name = null): int {}

    /**
     * Forgets the use and the lock-outs of the limits that denied exactly this label, and takes it out of `denied` and
     * this host's `top`. A calendar quota only loses its lock-out, unless `$name` names it.
     *
     * @param string|null $name Picks one limit.
     * @return int How many it changed.
     * @throws StoreException
     */
    public function resetLabel(string $label, ?string $name = null): int {}

    /**
     * What is wrong, or works today and will hurt later, each with its remedy. A store that is away is one such line.
     *
     * @return list<string>
     */
    public function diagnose(): array {}
}

/** For type hints, mocks and your own limiters. */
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

/** Every limiter of Weir's. This and the two below may gain methods: they are for type hints and mocks. */
interface ManagedLimiter extends Limiter
{
    /** Lifts a lock-out and keeps the use. It throws StoreException if the store cannot. */
    public function unblock(#[\SensitiveParameter] string|int $key): void;
}

interface MeteredLimiter extends ManagedLimiter
{
    /** Records the cost whether or not there is room. `allowed` says whether there was. */
    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision;
}

interface ReservingLimiter extends MeteredLimiter
{
    /** Books the earliest moment at which the cost fits, and returns at once with its `delay`. */
    public function reserve(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision;
}

/** Exact: no window of this length, wherever it starts, holds more than the limit. It keeps an entry for each admission. */
final class SlidingWindowLimiter implements ReservingLimiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @param float $leaseSeconds How long this host may admit a busy key from a slice, without asking Redis.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $windowSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $shadow = false,
        float $leaseSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}

    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision {}

    public function reserve(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}
}

/** Estimates a sliding window from two counts, for limits of any size. */
final class SlidingWindowCounterLimiter implements MeteredLimiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @param float $leaseSeconds How long this host may admit a busy key from a slice, without asking Redis.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $windowSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $shadow = false,
        float $leaseSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}

    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision {}
}

/** One count for each window. Windows are aligned to the Unix epoch, or else opened by an admission. */
final class FixedWindowLimiter implements ReservingLimiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @param float $leaseSeconds How long this host may admit a busy key from a slice, without asking Redis.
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
        bool $shadow = false,
        float $leaseSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}

    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision {}

    public function reserve(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}
}

/** Admits a burst of up to its capacity, then a steady rate. It starts full. */
final class TokenBucketLimiter implements ReservingLimiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @param float $leaseSeconds How long this host may admit a busy key from a slice, without asking Redis.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $capacity,
        float $refillRatePerSecond,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $shadow = false,
        float $leaseSeconds = 0,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}

    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision {}

    public function reserve(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}
}

/** One count for each calendar period, on a time zone's wall clock. */
final class CalendarLimiter implements MeteredLimiter
{
    /**
     * @param \DateTimeInterface|null $anchor Periods start at this moment plus whole periods, such as a billing day.
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        Period $period,
        string $timezone = 'UTC',
        ?\DateTimeInterface $anchor = null,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $shadow = false,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}

    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision {}
}

/** At most so many at once. An admission holds its slots until `release()`, the end of the request, or `holdSeconds`. */
final class ConcurrencyLimiter implements ManagedLimiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $holdSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $shadow = false,
    ) {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}
}

/** A count that goes by name and key alone. Its window is that of its first hit, and the limit comes with each question. */
final class TallyLimiter implements MeteredLimiter
{
    /**
     * @param string|null $name Keeps a key's use when the limit changes.
     * @param float $lockoutSeconds How long a key is locked out once an attempt finds no room.
     * @param bool $shadow Always allows, and sets `wouldDeny` instead.
     * @throws \ValueError
     */
    public function __construct(
        Store $store,
        int $limit,
        float $windowSeconds,
        ?string $name = null,
        OnFailure $onFailure = OnFailure::Local,
        float $lockoutSeconds = 0,
        bool $shadow = false,
    ) {}

    /** Counts up or down, whether or not there is room. `used()` is the count afterwards. */
    public function add(#[\SensitiveParameter] string|int $key, int $amount): Decision {}

    public function allow(#[\SensitiveParameter] string|int $key, int $cost = 1): bool {}

    public function attempt(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function peek(#[\SensitiveParameter] string|int $key, int $cost = 1): Decision {}

    public function wait(#[\SensitiveParameter] string|int $key, float $timeoutSeconds, int $cost = 1): Decision {}

    public function reset(#[\SensitiveParameter] string|int $key): void {}

    public function block(#[\SensitiveParameter] string|int $key, float $seconds): void {}

    public function unblock(#[\SensitiveParameter] string|int $key): void {}

    public function charge(#[\SensitiveParameter] string|int $key, int $cost): Decision {}
}

/** Limits of one store, of which all are charged or none: atomically up to 32, and by refund beyond. */
final class CombinedLimit
{
    /**
     * @return $this
     * @throws \ValueError If the limiter is not Weir's own, uses another store, or names a state already added.
     */
    public function add(Limiter $limiter, #[\SensitiveParameter] string|int $key, int $cost = 1): CombinedLimit {}

    /**
     * As `add`, but it shows as one part with the limit added before it, under that one's name.
     *
     * @return $this
     */
    public function also(Limiter $limiter, #[\SensitiveParameter] string|int $key, int $cost = 1): CombinedLimit {}

    public function attempt(): Decision {}

    public function peek(): Decision {}

    /** Those who wait for one part are served in turn if its first limiter is a ReservingLimiter. */
    public function wait(float $timeoutSeconds): Decision {}

    /**
     * Books each joined state's earliest moment, all or none, and returns at once with the longest `delay`. That is exact
     * where one state is always the strictest. If a state takes no bookings, it admits now or denies.
     *
     * @throws \ValueError If there are several parts.
     */
    public function reserve(float $timeoutSeconds): Decision {}

    /**
     * Records each part's cost, whether or not there is room for it.
     *
     * @throws \ValueError If a part is a ConcurrencyLimiter.
     */
    public function charge(): Decision {}

    /** @throws StoreException If the store cannot be reached, whatever the failure policy. So do the next two. */
    public function reset(): void {}

    /** @throws StoreException */
    public function block(float $seconds): void {}

    /** @throws StoreException */
    public function unblock(): void {}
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

    /** Seconds until the moment that `reserve` booked; else 0. */
    public readonly float $delay;

    /** Whether a shadow limiter would have denied, for any part. */
    public readonly bool $wouldDeny;

    /** Whether the key is locked out, by this call, an earlier one or `block`, for any part. */
    public readonly bool $lockedOut;

    /** Whether it was this call that locked the key out, for any part. */
    public readonly bool $startedLockout;

    /** The length of the window or of the running period, or the time that a bucket takes to fill. Null for slots. */
    public readonly ?float $windowSeconds;

    private function __construct() {}

    /** For a call that no limit applies to. It is allowed, and has nothing to refund or settle. */
    public static function unlimited(): Decision {}

    /** @return list<Decision> In the order added. A single check is its own one part. */
    public function parts(): array {}

    /** The index in `parts()` of the part that this decision describes. */
    public function bindingPart(): int {}

    /** Whether it is denied only because the store is away. */
    public function isOutage(): bool {}

    /** What is in use after the call. Unlike `remaining`, it shows during a lock-out and above a lowered limit. */
    public function used(): int {}

    /** The Unix time of `resetAfter`, rounded up. For a calendar quota it is always its period's end. */
    public function resetsAt(): int {}

    /** @return array<string, string> X-RateLimit-Limit, -Remaining and -Reset, and Retry-After where a wait helps. */
    public function headers(): array {}

    /** The application/problem+json body of a denial; null if allowed. */
    public function problem(): ?string {}

    /** Sends the headers and, if denied, status 429 (503 in an outage) and the problem body. */
    public function send(): void {}

    /** Gives back what this decision or part charged, once. It never throws. */
    public function refund(): void {}

    /**
     * Replaces an admitted cost by the true one, once. An outage never makes it throw.
     *
     * @throws \ValueError For a decision of several parts, or a concurrency limiter's.
     */
    public function settle(int $cost): void {}

    /** Frees its slots, and leaves other parts charged. */
    public function release(): void {}

    /** Starts its slots' `holdSeconds` anew. False if they are no longer held. */
    public function extend(): bool {}

    /** Counts a denial, or a would-be one, for `Store::top()`. The label must not be a secret. */
    public function report(string $label): void {}
}

/** Answers a flood before the application starts: at the top of index.php, or in `auto_prepend_file`. */
final class Guard
{
    /**
     * @param array<string> $trustedProxies Addresses and networks, as are the next two. Only these may name the client.
     * @param array<string> $exempt These pass every limit uncharged, even if they are banned too.
     * @param array<string> $banned These get 403 from `limit`.
     * @param string $header The one to which your proxies add the address that they saw.
     * @throws \ValueError
     */
    public function __construct(
        array $trustedProxies = [],
        array $exempt = [],
        array $banned = [],
        string $header = 'X-Forwarded-For',
    ) {}

    /**
     * The client's address. Null if there is none, as under cron or over a Unix socket.
     *
     * @param array<array-key, mixed>|null $server `$_SERVER` by default.
     */
    public function address(#[\SensitiveParameter] ?array $server = null): ?string {}

    /** @param array<array-key, mixed>|null $server `$_SERVER` by default. */
    public function isExempt(#[\SensitiveParameter] ?array $server = null): bool {}

    /**
     * Whether the request is for this path, in any spelling. A `*` at its end stands for any rest. A HEAD request
     * also matches GET, and a POST also matches PUT, PATCH and DELETE.
     *
     * @throws \ValueError
     */
    public function matches(string $path, ?string $method = null): bool {}

    /**
     * Charges the client's address, or `$key`. If that is denied, it sends the response and ends the request as `exit`
     * does. On the command line, and so under Octane, Swoole and RoadRunner, it allows and charges nothing.
     */
    public function limit(Limiter $limiter, #[\SensitiveParameter] string|int|null $key = null, int $cost = 1): Decision {}
}

/** @internal For Weir's own packages. It can change in any release. */
final class Internal
{
    /** Whether a limit with this window can still have a live count in a former place. Once false, it stays so. */
    public static function carriesOver(Store $store, float $windowSeconds): bool {}

    /**
     * Moves a former count's use and lock-out into another count, once, and keeps their times. Call it before any use
     * of that count. It only reads the former one, moves no slots, and leaves the work for later in an outage.
     *
     * @param bool $overlaps Whether the former count has calls that the other has too. Then only its excess is moved.
     */
    public static function carryOver(
        Limiter $from,
        #[\SensitiveParameter]
        string $fromKey,
        Limiter $to,
        #[\SensitiveParameter]
        string $toKey,
        bool $overlaps = false,
    ): void {}

    /** The first 16 bytes of a key's SHA-256, in hex. */
    public static function digest(#[\SensitiveParameter] string $key): string {}

    /** The first 48 bytes of a name, encrypted for a label. It is the same each time, and 78 characters long. */
    public static function seal(#[\SensitiveParameter] string $name, #[\SensitiveParameter] string $secret): string {}

    /** The label, with each name that was sealed with this secret opened. */
    public static function unseal(string $label, #[\SensitiveParameter] string $secret): string {}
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

enum Period: string
{
    case Hour = 'hour';
    case Day = 'day';
    case Week = 'week';
    case Month = 'month';
    case Year = 'year';
}

final class StoreException extends \RuntimeException {}

/**
 * One key for each IPv4 address and for each IPv6 network, in any spelling.
 *
 * @throws \ValueError If it is no IP address.
 */
function ip_key(string $address, int $ipv6Prefix = 64): string {}

/** @internal One run of a command: what the program `weir` and the Laravel and Symfony commands do and say. */
final class Console
{
    /**
     * @param callable(string, bool): mixed $print Takes a line, and whether that is an error.
     * @param callable(string): ?bool $ask Asks for yes or no. Null if nobody can answer.
     * @param string $program What stands before a command's name, as in "weir:".
     * @param string $nameOption The option that picks one limit.
     * @param array<mixed> $secrets They open the sealed names in labels.
     */
    public function __construct(
        callable $print,
        callable $ask,
        bool $json,
        bool $force,
        string $program,
        string $nameOption,
        #[\SensitiveParameter]
        array $secrets,
    ) {}

    /** @param array<string|null> $warnings The front's own. */
    public function status(Store $store, array $warnings = []): void {}

    public function metrics(Store $store): void {}

    /** Begins a front's own command: names the store, and refuses a segment in which nothing has been limited. */
    public function open(Store $store): void {}

    public function denied(Store $store, ?string $search, ?string $name, ?string $count): void {}

    public function top(Store $store, ?string $count): void {}

    public function unblock(Store $store, string $label, ?string $name): void {}

    public function reset(Store $store, string $label, ?string $name): void {}

    /** @param list<array{part: Internal\Part, skipped: ?string}> $limits A client's, each with any reason to leave it alone. */
    public function inspectLimits(array $limits): void {}

    /** @param list<array{part: Internal\Part, skipped: ?string}> $limits */
    public function blockLimits(array $limits, ?string $seconds, ?string $label): void {}

    /** @param list<array{part: Internal\Part, skipped: ?string}> $limits */
    public function unblockLimits(array $limits): void {}

    /** @param list<array{part: Internal\Part, skipped: ?string}> $limits */
    public function resetLimits(array $limits, bool $isNamed): void {}

    /** Prints a line as plain text, unless the output is JSON. */
    public function say(string $line): void {}

    /** @param array<string, mixed> $facts For the JSON. */
    public function note(array $facts): void {}

    /** @return int The exit code. */
    public function finish(?\Throwable $problem = null): int {}
}

namespace Weir\Internal;

use Illuminate\Cache\RateLimiting\Limit;
use Weir\Decision;
use Weir\Store;

/** @internal One of a Laravel limiter's limits, for one client, with the states that count it. */
final class Part
{
    /** Such as `api#1` or `api/daily`. */
    public readonly string $name;
    /** What `named()` was given. */
    public readonly ?string $givenName;
    /** A digest. */
    public readonly string $key;
    /** In seconds. */
    public readonly float $window;
    public readonly int $cost;
    public readonly bool $holdsSlots;
    public readonly bool $isLogin;
    public readonly bool $isShadow;
    public readonly bool $sendsHeaders;
    public readonly bool $throwsOnFailure;

    private function __construct() {}

    /** @return Limit A count of the RateLimiter's has none. */
    public function limit(): object {}

    /**
     * @param Decision $decision This part's, or the whole one if this part is binding.
     * @return array<string, string>
     */
    public function headers(Decision $decision): array {}

    /** Gives back what `Parts::attempt` has charged it. */
    public function refund(): void {}

    /** Counts that attempt as a failure, if its lock-out rests on those, and it is neither refunded nor settled. */
    public function fail(): void {}

    public function reset(): void {}

    public function block(float $seconds): void {}

    public function unblock(): void {}

    /** Uses up all that is left. */
    public function exhaust(): void {}

    /** Raises or lowers a count of the RateLimiter's, whether or not it has room. */
    public function hit(int $amount): Decision {}

    /** Resets a count of the RateLimiter's. On its mark, a route that has this count resets its own. */
    public function clear(bool $leavesMark): void {}
}

/**
 * @internal Makes a Laravel limiter's parts, and asks them together.
 * @psalm-type Described = array{limit: Limit, key: ?string, isByIp: bool, login: ?string, size: int, seconds: float, hasAfter: bool, options: ?array<string, scalar|null>, rateLimiterKey: ?string}
 */
final class Parts
{
    /**
     * A part for each limit that has something to count.
     *
     * `$former` is asked only while a part may still have use in a former place. It returns the lists of stores `latest`,
     * `older` and `ofEarlierReleases`, and as `keys` each limit's former `inRateLimiter` and `logins`.
     *
     * @param array{algorithm: string, onFailure: string, sendsHeaders: bool, replacesThrottle: bool} $settings
     * @param list<Described> $limits
     * @param array<string, scalar|null> $run The fields of `Run` in src/laravel, and the route's options.
     * @return list<Part>
     */
    public static function of(
        Store $store,
        array $settings,
        ?callable $former,
        #[\SensitiveParameter]
        array $limits,
        array $run,
    ): array {}

    /** @param array{algorithm: string, onFailure: string, sendsHeaders: bool, replacesThrottle: bool} $settings */
    public static function ofRateLimiter(
        Store $store,
        array $settings,
        ?callable $former,
        #[\SensitiveParameter]
        string $key,
        float $size,
        float $seconds,
    ): Part {}

    /**
     * @param array<Part> $parts
     * @param bool $hasResponse Whether `fail` or `refund` will follow for a limit that has `after()`.
     */
    public static function attempt(array $parts, bool $hasResponse): Decision {}

    /**
     * @param array<Part> $parts
     * @param int|null $cost In place of each one's own.
     */
    public static function peek(array $parts, ?int $cost = null): Decision {}

    /** @param array<Part> $parts */
    public static function charge(array $parts, int $cost): Decision {}

    /** @param array<Part> $parts */
    public static function wait(array $parts, float $timeoutSeconds): Decision {}

    /**
     * Those of the tightest limit of an admitted request. None if an inner middleware's is as tight.
     *
     * @param list<Part> $parts
     * @param list<Part> $outer Those that the route's earlier middleware have charged.
     * @return array<string, string>
     */
    public static function headers(array $parts, array $outer, ?int $innerRemaining): array {}

    /**
     * Leaves out what those have charged already, and refunds a shadow among them whose count is now enforced.
     *
     * @param list<Part> $parts
     * @param list<Part> $outer
     * @return list<Part>
     */
    public static function withoutRepeats(array $parts, array $outer): array {}

    /** What `named()` was given, in a decision's name. */
    public static function givenNameIn(string $name): ?string {}
}
