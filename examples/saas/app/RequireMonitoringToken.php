<?php

declare(strict_types=1);

namespace App;

use Closure;
use Illuminate\Http\Request;

final class RequireMonitoringToken
{
    public function handle(Request $request, Closure $next): mixed
    {
        $token = (string) config('app.monitoring_token');
        abort_unless($token !== '' && hash_equals($token, (string) $request->bearerToken()), 401);

        return $next($request);
    }
}
