<?php

declare(strict_types=1);

defined('ABSPATH') || exit();

// The function keeps these variables apart from WordPress's globals.
(static function (): void {
    if (PHP_SAPI === 'cli') {
        return;
    }
    $guard = new Weir\Guard(trustedProxies: []); // your load balancers, if you have any
    $store = new Weir\Store(prefix: 'blog:');
    $guard->limit(new Weir\SlidingWindowLimiter($store, limit: 600, windowSeconds: 60, name: 'address'));

    $address = Weir\ip_key($guard->address() ?? '::');
    $failures = new Weir\SlidingWindowLimiter($store, limit: 5, windowSeconds: 60, name: 'wrong passwords');
    $attempt = null;

    // A password is counted before it is checked, so that parallel guesses cannot pass the limit.
    $before = static function (mixed $value, bool $isLogin) use ($guard, $store, $failures, $address, &$attempt) {
        if ($isLogin && $attempt === null) {
            $lockout = $failures->peek($address)->allowed ? 0 : 900;
            $attempt = $guard->limit(new Weir\SlidingWindowLimiter($store, 5, 60, 'login', lockoutSeconds: $lockout));
        }

        return $value;
    };
    $after = static function (mixed $user) use ($failures, $address, &$attempt) {
        if ($attempt !== null) {
            $user instanceof WP_User ? $attempt->refund() : $failures->charge($address, 1);
            $attempt = null;
        }

        return $user;
    };

    // Login forms and XML-RPC
    require_once ABSPATH . 'wp-includes/plugin.php';
    $beforeLogin = static fn($user, $name, #[SensitiveParameter] $password) => $before($user, (bool) $password);
    add_filter('authenticate', $beforeLogin, PHP_INT_MIN, 3);
    add_filter('authenticate', $after, PHP_INT_MAX);

    // The REST API's application passwords
    add_filter('application_password_is_api_request', static fn($isApi) => $before($isApi, (bool) $isApi), PHP_INT_MAX);
    add_action('application_password_did_authenticate', $after);
    add_action('application_password_failed_authentication', $after);
})();
