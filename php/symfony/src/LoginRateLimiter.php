<?php

declare(strict_types=1);

namespace Weir\Symfony;

use SensitiveParameter;
use Symfony\Component\HttpFoundation\RateLimiter\AbstractRequestRateLimiter;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;
use Symfony\Component\Security\Http\SecurityRequestAttributes;
use ValueError;

use function Weir\ip_key;

/**
 * Stands in for Symfony's DefaultLoginRateLimiter, which takes only Symfony's own factories.
 *
 * @internal
 */
final class LoginRateLimiter extends AbstractRequestRateLimiter
{
    public function __construct(
        private readonly RateLimiterFactoryInterface $globalFactory,
        private readonly RateLimiterFactoryInterface $localFactory,
        #[SensitiveParameter]
        private readonly string $secret,
    ) {}

    /** The address keeps its count, or one account's password would buy guesses at all the others. */
    public function reset(Request $request): void
    {
        $this->getLimiters($request)[1]->reset();
    }

    /** @return array{LimiterInterface, LimiterInterface} */
    protected function getLimiters(Request $request): array
    {
        $user = mb_strtolower((string) $request->attributes->get(SecurityRequestAttributes::LAST_USERNAME), 'UTF-8');
        try {
            $address = ip_key((string) $request->getClientIp());
        } catch (ValueError) {
            $address = '';
        }

        return [
            $this->globalFactory->create(hash_hmac('sha256', $address, $this->secret)),
            $this->localFactory->create(hash_hmac('sha256', "{$address} {$user}", $this->secret)),
        ];
    }
}
