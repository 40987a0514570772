<?php

declare(strict_types=1);

namespace Weir\Laravel;

enum Algorithm: string
{
    case SlidingWindow = 'sliding-window';
    case SlidingWindowCounter = 'sliding-window-counter';
    case FixedWindow = 'fixed-window';
    case TokenBucket = 'token-bucket';
}
