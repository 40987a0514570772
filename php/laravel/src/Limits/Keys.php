<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use SensitiveParameter;
use Stringable;
use Symfony\Component\HttpFoundation\File\UploadedFile;
use UnitEnum;
use ValueError;

use function Weir\ip_key;

/**
 * What names a client, as text.
 *
 * @internal
 */
final class Keys
{
    /** Null for what Laravel could not use as a key, and for an upload, whose path is new each time. */
    public static function text(#[SensitiveParameter] mixed $key): ?string
    {
        $key = $key instanceof UnitEnum ? Definition::nameOf($key) : $key;
        $isText = $key === null || is_scalar($key) || $key instanceof Stringable && !$key instanceof UploadedFile;

        return $isText ? (string) $key : null;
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
