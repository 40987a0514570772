<?php

declare(strict_types=1);

namespace Weir\Laravel\Limits;

use Illuminate\Http\Request;
use Stringable;

/**
 * The key of `Limit::byIp()`. It is Stringable so that Laravel's own `throttle` can use such a limit too.
 *
 * @internal
 */
final class ClientAddress implements Stringable
{
    public function __toString(): string
    {
        return Keys::network(app(Request::class)->ip());
    }
}
