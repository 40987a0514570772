<?php

declare(strict_types=1);

if (!extension_loaded('weir')) {
    exit('absent');
}

$decision = (new Weir\SlidingWindowLimiter(new Weir\Store('local://'), limit: 3, windowSeconds: 3600))->attempt('key');
echo phpversion('weir'), $decision->degraded ? ' degraded' : '', $decision->allowed ? ' allowed' : ' denied';
