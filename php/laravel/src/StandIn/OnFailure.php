<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

/** @internal Stands in for Weir\OnFailure. */
enum OnFailure: string
{
    case Local = 'local';
    case Allow = 'allow';
    case Deny = 'deny';
    case Throw = 'throw';
}
