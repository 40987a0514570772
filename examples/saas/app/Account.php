<?php

declare(strict_types=1);

namespace App;

use Illuminate\Support\Facades\Log;
use Weir\Laravel\Facades\Weir;
use Weir\Store;

/** What the business does with a customer. Weir keeps the counts, and plans, grants and notices are the application's. */
final readonly class Account
{
    private const WARN_AT = 0.8;

    public function __construct(
        private User $user,
    ) {}

    /** @return array<string, array<string, mixed>> By the limits' names. Looking charges nothing. */
    public function usage(): array
    {
        return array_column([...Weir::usage('plan', $this->user), ...Weir::usage('ai', $this->user)], null, 'name');
    }

    /** Only the first payment's time is kept. With the latest, each payment would start a new count. */
    public function pay(Plan $plan): void
    {
        $first = $this->user->first_paid_at === null ? ['first_paid_at' => now(), 'extra_until' => null] : [];
        $this->user->update(['plan' => $plan, ...$first]);
    }

    public function grant(int $tokens): void
    {
        $this->user->update([
            'extra_tokens' => $this->user->extraTokens() + $tokens,
            'extra_until' => $this->quota()['resetsAt'],
        ]);
    }

    public function warnOnceIfNearlyUsed(): void
    {
        ['used' => $used, 'limit' => $limit, 'resetsAt' => $resetsAt] = $this->quota();
        $end = $resetsAt->getTimestamp();
        $unwarned = User::query()->whereKey($this->user->id)->where('warned_until', '<>', $end);
        // Of the requests that get here together, only one changes the row.
        if ($used >= (self::WARN_AT * $limit) && $unwarned->update(['warned_until' => $end]) === 1) {
            // This stands in for an email.
            Log::notice("User {$this->user->id} has used {$used} of {$limit} tokens.");
        }
    }

    /** Counts are kept under digests and expire by themselves, but the list of denials has the user's id. */
    public function erase(): void
    {
        Weir::reset('plan', $this->user);
        Weir::reset('ai', $this->user);
        app(Store::class)->resetLabel("user {$this->user->id}", 'ai/quota');
        app(Store::class)->resetLabel("user {$this->user->id}");
        $this->user->delete();
    }

    /** @return array<string, mixed> */
    private function quota(): array
    {
        return array_column(Weir::usage('ai', $this->user), null, 'name')['quota'];
    }
}
