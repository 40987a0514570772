<?php

declare(strict_types=1);

namespace Weir\Laravel\StandIn;

/** @internal Stands in for Weir\Period. */
enum Period: string
{
    case Hour = 'hour';
    case Day = 'day';
    case Week = 'week';
    case Month = 'month';
    case Year = 'year';
}
