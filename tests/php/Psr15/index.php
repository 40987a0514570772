<?php

declare(strict_types=1);

use Nyholm\Psr7\Factory\Psr17Factory;
use Nyholm\Psr7\Response;
use Psr\Http\Server\MiddlewareInterface;
use Weir\ConcurrencyLimiter;
use Weir\Psr15\RateLimitMiddleware;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Psr15\Pipeline;

require dirname(__DIR__, 2) . '/autoload.php';

$factory = new Psr17Factory();
$store = new Store(getenv('WEIR_URL'), getenv('WEIR_PREFIX'), timeoutSeconds: 10);
$limiter = isset($_GET['slots']) ? new ConcurrencyLimiter($store, 2, 60) : new SlidingWindowLimiter($store, 40, 3600);

$response = (new Pipeline([new RateLimitMiddleware($limiter, $factory)], static function () {
    $start = microtime(true);
    usleep(isset($_GET['slots']) ? 50_000 : 0);

    return new Response(body: json_encode([$start, microtime(true)]));
}))->handle($factory->createServerRequest('GET', $_SERVER['REQUEST_URI'], $_SERVER));

http_response_code($response->getStatusCode());
header('X-Interface-From: ' . (new ReflectionClass(MiddlewareInterface::class))->getFileName());
foreach (array_keys($response->getHeaders()) as $name) {
    header("{$name}: {$response->getHeaderLine($name)}");
}
echo $response->getBody();
