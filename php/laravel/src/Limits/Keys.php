<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use SensitiveParameter;
use Stringable;
use UnitEnum;

/**
 * Digests the keys of limits, which may be secrets. The digests are part of the stored format.
 *
 * @internal
 */
final class Keys
{
    /**
     * Each kind of key is marked, so that text which spells someone's address is not their address.
     *
     * @param string|null $address The request's, as the trusted proxies give it.
     * @param string|null $byIp What `byIp()` stands for where there is no request.
     * @return array{string, string} With an address inside the key replaced by its network, and as it was given.
     */
    public static function of(#[SensitiveParameter] mixed $key, ?string $address, ?string $byIp): array
    {
        $text = self::text($key);
        $digest = self::digest(match (true) {
            $key instanceof ClientAddress => 'address:' . ClientAddress::key($address ?? $byIp),
            $text !== null && $text === $address && !is_int($key) => 'address:' . ClientAddress::key($address),
            $key instanceof UnitEnum => 'key:' . Arguments::nameOf($key),
            $text !== null => "key:{$text}",
            // Input such as `email[]=...` has endless spellings, so all of them share one count.
            default => 'other',
        });
        // Without a colon it is IPv4, and its own network.
        if ($address === null || $text === null || $text === $address || !str_contains($address, ':')) {
            return [$digest, $digest];
        }
        $network = ClientAddress::key($address);

        return [$network === '' ? $digest : self::digest('key:' . str_ireplace($address, $network, $text)), $digest];
    }

    /** Null for what Laravel could not use as a key, and for `byIp()`. */
    public static function text(#[SensitiveParameter] mixed $key): ?string
    {
        $isText = $key === null || is_scalar($key) || $key instanceof Stringable && !$key instanceof ClientAddress;

        return $isText ? (string) $key : null;
    }

    public static function digest(#[SensitiveParameter] string $text): string
    {
        return substr(hash('sha256', $text), 0, 32);
    }
}
