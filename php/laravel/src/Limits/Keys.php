<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use SensitiveParameter;
use Stringable;
use Symfony\Component\HttpFoundation\File\UploadedFile;
use UnitEnum;
use ValueError;
use Weir\Internal;
use Weir\Laravel\Login\LoginKey;

use function Weir\ip_key;

/**
 * Turns a limit's key into the digest under which its client is counted. That is stored format.
 *
 * @internal
 */
final class Keys
{
    /**
     * The request's IPv6 address counts as its network, also inside a longer key.
     *
     * @param string|null $address The request's, as the trusted proxies give it.
     * @param string|null $byIp The address that `byIp()` stands for.
     */
    public static function of(#[SensitiveParameter] mixed $key, ?string $address, ?string $byIp): string
    {
        if ($key instanceof LoginKey) {
            return $key->digest($byIp);
        }
        $text = self::text($key);
        $isAddress = $text !== null && $text === $address && !is_int($key);
        $network = !$isAddress && $text !== null && self::holdsIpv6($text, $address) ? self::network($address) : '';

        // Each kind of key is marked, so that text which spells someone's address is not their address.
        return self::digest(match (true) {
            $isAddress => 'address:' . self::network($address),
            $network !== '' => 'key:' . str_ireplace((string) $address, $network, (string) $text),
            $text !== null => "key:{$text}",
            $key instanceof ClientAddress => 'address:' . self::network($byIp),
            $key instanceof UnitEnum => 'key:' . Definition::nameOf($key),
            // Input such as `email[]=...` has endless spellings, so all of them share one count.
            default => 'other',
        });
    }

    /** The loopback address `::1` is too short to be told from other text, such as `Team::12`. */
    public static function holdsIpv6(#[SensitiveParameter] string $text, ?string $address): bool
    {
        return (
            $address !== null
            && $address !== '::1'
            && str_contains($address, ':')
            && stripos($text, $address) !== false
        );
    }

    /** Null for what Laravel could not use as a key, for `byIp()`, and for an upload, whose path is new each time. */
    public static function text(#[SensitiveParameter] mixed $key): ?string
    {
        $isText = $key === null || is_scalar($key) || $key instanceof Stringable;

        return $isText && !$key instanceof ClientAddress && !$key instanceof UploadedFile ? (string) $key : null;
    }

    /** A key may be a secret, so only this leaves the process. */
    public static function digest(#[SensitiveParameter] string $text): string
    {
        return Internal::digest($text);
    }

    /** An IPv4 address, or an IPv6 address's /64. Requests with no usable address share the empty one. */
    public static function network(?string $address): string
    {
        try {
            return $address === null ? '' : ip_key($address);
        } catch (ValueError) {
            return '';
        }
    }
}
