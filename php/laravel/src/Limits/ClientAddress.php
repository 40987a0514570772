<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Container\Container;
use Illuminate\Http\Request;
use Stringable;
use ValueError;

use function Weir\ip_key;

/**
 * The key of `Limit::byIp()`. It is Stringable so that Laravel's own `throttle` can use such a limit too.
 *
 * @internal
 */
final class ClientAddress implements Stringable
{
    /** Requests with no usable address share the empty key. */
    public static function key(?string $address): string
    {
        try {
            return $address === null ? '' : ip_key($address);
        } catch (ValueError) {
            return '';
        }
    }

    public function __toString(): string
    {
        return self::key(Container::getInstance()->make(Request::class)->ip());
    }
}
