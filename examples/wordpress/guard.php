<?php

// Limits a WordPress site before WordPress starts. README.md, beside this file, says how to put it in place.

declare(strict_types=1);

use Weir\Guard;
use Weir\SlidingWindowLimiter;
use Weir\Store;

// In a function, so that no variable meets one of WordPress's globals.
(static function (): void {
    // Put your own load balancers here, and any addresses that are never to be limited.
    $guard = new Guard(trustedProxies: ['127.0.0.1', '10.0.0.0/8'], exempt: ['192.0.2.0/24']);
    $url = getenv('WEIR_URL');
    $store = new Store($url === false ? 'local://' : $url, prefix: 'blog:');

    $guard->limit(new SlidingWindowLimiter($store, limit: 600, windowSeconds: 60, name: 'address'));

    // The form that opens a password-protected post goes there too. As in WordPress, the form outranks the query.
    $action = $_POST['action'] ?? $_GET['action'] ?? 'login';
    if ($guard->matches('/wp-login.php', 'POST') && $action !== 'postpass') {
        $logins = new SlidingWindowLimiter($store, limit: 5, windowSeconds: 60, name: 'login', lockoutSeconds: 900);
        $attempt = $guard->limit($logins);
        // A login that succeeds gives its attempt back. WordPress adopts the hooks that it finds here as it starts.
        // @mago-expect lint:no-global
        $GLOBALS['wp_filter']['wp_login'][10][] = ['function' => $attempt->refund(...), 'accepted_args' => 0];
    }

    if ($guard->matches('/xmlrpc.php')) {
        $guard->limit(new SlidingWindowLimiter($store, limit: 10, windowSeconds: 60, name: 'xmlrpc'));
    }

    // WordPress takes a search from the query, a form or the path. Its REST API calls it `search`.
    $fields = $_GET + $_POST;
    if (isset($fields['s']) || isset($fields['search']) || $guard->matches('/search/*')) {
        $guard->limit(new SlidingWindowLimiter($store, limit: 30, windowSeconds: 60, name: 'search'));
    }
})();
