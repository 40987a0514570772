<?php

declare(strict_types=1);

namespace Weir\Symfony;

use SensitiveParameter;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;
use ValueError;
use Weir\Store;

/** In place of Symfony's factory where your code makes it, as for a limit that comes from the database. */
final class RateLimiterFactory implements RateLimiterFactoryInterface
{
    private readonly LimiterFactory $factory;

    /**
     * @param array<string, mixed> $config Symfony's options: id, policy, limit, and interval or rate.
     * @param array<string, mixed> $options Those of `weir.limiters.<name>`, such as lockout_seconds.
     * @throws ValueError
     */
    public function __construct(array $config, Store $store, array $options = [])
    {
        $isUnlimited = Setting::word('policy', $config['policy'] ?? null) === 'no_limit';
        $this->factory = new LimiterFactory($isUnlimited ? [] : [new Policy($store, $config, $options)]);
    }

    public function create(#[SensitiveParameter] ?string $key = null): LimiterInterface
    {
        return $this->factory->create($key);
    }
}
