<?php

declare(strict_types=1);

namespace Weir\Symfony\Login;

use SensitiveParameter;
use Symfony\Component\HttpFoundation\RateLimiter\AbstractRequestRateLimiter;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;
use Symfony\Component\Security\Http\SecurityRequestAttributes;
use Weir\Symfony\Application;
use Weir\Symfony\Count;
use Weir\Symfony\LimiterFactory;
use Weir\Symfony\Migrate\FormerCounts;

/**
 * Stands in for Symfony's DefaultLoginRateLimiter, which takes only Symfony's own factories.
 *
 * @internal
 */
final class LoginRateLimiter extends AbstractRequestRateLimiter
{
    /** @param bool $isFirewallsOwn Whether `login_throttling` made it, and the application named no secret. */
    public function __construct(
        private readonly Application $application,
        private readonly RateLimiterFactoryInterface $globalFactory,
        private readonly RateLimiterFactoryInterface $localFactory,
        #[SensitiveParameter]
        private readonly string $secret,
        private readonly bool $isFirewallsOwn,
    ) {}

    /** The address keeps its count, or one account's password would buy guesses at all the others. */
    public function reset(Request $request): void
    {
        $this->getLimiters($request)[1]->reset();
    }

    /** @return array{LimiterInterface, LimiterInterface} */
    protected function getLimiters(Request $request): array
    {
        $user = (string) $request->attributes->get(SecurityRequestAttributes::LAST_USERNAME);
        $user = mb_check_encoding($user, 'UTF-8') ? mb_strtolower($user, 'UTF-8') : strtolower($user);
        $address = Application::address($request);
        // Without a password, what the client sent as its name is all of its credentials.
        $isName = $user !== '' && $request->attributes->get(Application::IS_PASSWORD_LOGIN) === true;
        $label = "address {$address}" . ($isName ? " as {$this->application->seal($user)}" : '');

        return [
            $this->limiter($this->globalFactory, $address, $label),
            $this->limiter($this->localFactory, "{$address} {$user}", $label),
        ];
    }

    private function limiter(
        RateLimiterFactoryInterface $factory,
        #[SensitiveParameter]
        string $client,
        string $label,
    ): LimiterInterface {
        $key = hash_hmac('sha256', $client, $this->secret);
        if (!$factory instanceof LimiterFactory || $factory->policies === []) {
            return $factory->create($key);
        }
        $count = new Count($factory->policies, $key);
        foreach ($this->isFirewallsOwn ? $factory->policies : [] as $policy) {
            if ($policy->carriesOver()) {
                FormerCounts::ofLogin($policy, $client, $count->digest);
            }
        }

        return new LoginLimiter($count, $label);
    }
}
