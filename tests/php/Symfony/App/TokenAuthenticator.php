<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\Security\Core\Authentication\Token\TokenInterface;
use Symfony\Component\Security\Core\Exception\AuthenticationException;
use Symfony\Component\Security\Http\Authenticator\AbstractAuthenticator;
use Symfony\Component\Security\Http\Authenticator\Passport\Badge\UserBadge;
use Symfony\Component\Security\Http\Authenticator\Passport\Passport;
use Symfony\Component\Security\Http\Authenticator\Passport\SelfValidatingPassport;

/** Gives an API token as the user's identifier, unless it is "for-<user>", which it resolves first. */
final class TokenAuthenticator extends AbstractAuthenticator
{
    public int $runs = 0;

    /** Null lets a lazy firewall put it off. */
    public function supports(Request $request): ?bool
    {
        return self::token($request) === '' ? false : null;
    }

    public function authenticate(Request $request): Passport
    {
        $this->runs++;

        return new SelfValidatingPassport(new UserBadge(str_replace('for-', '', self::token($request))));
    }

    public function onAuthenticationSuccess(Request $request, TokenInterface $token, string $firewallName): ?Response
    {
        return null;
    }

    public function onAuthenticationFailure(Request $request, AuthenticationException $exception): ?Response
    {
        return new Response($exception->getMessageKey(), 401);
    }

    private static function token(Request $request): string
    {
        $bearer = substr($request->headers->get('Authorization', ''), strlen('Bearer '));

        return $request->query->get('token') ?? $request->cookies->get('token') ?? $bearer;
    }
}
