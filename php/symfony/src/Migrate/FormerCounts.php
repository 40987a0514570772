<?php

declare(strict_types=1);

namespace Weir\Symfony\Migrate;

use SensitiveParameter;
use Weir\Internal;
use Weir\Symfony\Policy;

/**
 * Where earlier releases of the bundle kept a count. It is loaded only while `Policy::carriesOver()`.
 *
 * @internal
 */
final class FormerCounts
{
    /** Release 0.2 ran a vendor's cap as a plain bucket, and 0.3 charged that bucket beside the window. */
    public static function ofCap(Policy $policy, string $digest): void
    {
        Internal::carryOver($policy->runAs('token_bucket'), $digest, $policy->limiter, $digest, overlaps: true);
    }

    /** Release 0.2 keyed a login with an empty secret, unless the application named one. */
    public static function ofLogin(Policy $policy, #[SensitiveParameter] string $client, string $digest): void
    {
        Internal::carryOver(
            $policy->limiter,
            Internal::digest(hash_hmac('sha256', $client, '')),
            $policy->limiter,
            $digest,
        );
    }
}
