<?php

// Writes a small Laravel application into the working directory, boots it, and returns its HTTP kernel.

declare(strict_types=1);

use Illuminate\Contracts;
use Illuminate\Foundation;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\ServiceProvider;

// Without APP_KEY the prefix comes from this path, so it is the same in every run.
$folder = '/proc/self/cwd';
$redis = ['host' => '127.0.0.1', 'port' => getenv('REDIS_PORT')];
$configuration = [
    'app' => [
        'name' => 'Shop',
        'env' => 'production',
        'debug' => true,
        'key' => getenv('APP_KEY'),
        'previous_keys' => array_filter([getenv('APP_PREVIOUS_KEYS')]),
        'timezone' => 'UTC',
        'providers' => ServiceProvider::defaultProviders()->toArray(),
    ],
    'auth' => [
        'defaults' => ['guard' => 'api'],
        'guards' => ['api' => ['driver' => 'token', 'provider' => 'users']],
        'providers' => ['users' => ['driver' => 'eloquent', 'model' => Foundation\Auth\User::class]],
    ],
    // These two are as in Laravel's own skeleton.
    'cache' => [
        'default' => getenv('CACHE') === false ? 'array' : getenv('CACHE'),
        'prefix' => 'shop_cache_',
        'stores' => ['array' => ['driver' => 'array'], 'redis' => ['driver' => 'redis', 'connection' => 'cache']],
    ],
    'database' => [
        'default' => 'sqlite',
        'connections' => ['sqlite' => ['driver' => 'sqlite', 'database' => ':memory:']],
        'redis' => [
            'client' => 'phpredis',
            'options' => ['cluster' => 'redis', 'prefix' => 'shop_database_'],
            'default' => $redis + ['database' => '0'],
            'cache' => $redis + ['database' => '1'],
        ],
    ],
    'logging' => ['default' => 'php', 'channels' => ['php' => ['driver' => 'errorlog']]],
    'session' => ['driver' => 'array', 'lifetime' => 120, 'cookie' => 'session'],
    'view' => ['paths' => [], 'compiled' => $folder],
];

foreach (['config', 'bootstrap/cache', 'vendor/composer'] as $path) {
    mkdir($path, recursive: true);
}
foreach ($configuration as $name => $values) {
    file_put_contents("config/{$name}.php", '<?php return ' . var_export($values, return: true) . ';');
}
file_put_contents('vendor/composer/installed.json', '[' . file_get_contents(getenv('SOURCE') . '/composer.json') . ']');
touch('.env');

$app = new Foundation\Application($folder);
$app->singleton(Contracts\Debug\ExceptionHandler::class, Foundation\Exceptions\Handler::class);
$app->singleton(Contracts\Http\Kernel::class, static fn() => new class($app, $app['router']) extends
    Foundation\Http\Kernel {
    protected $middlewareAliases = ['throttle' => ThrottleRequests::class];
});
if (getenv('TENANT') !== false) {
    $app->booting(static fn() => config(['cache.prefix' => getenv('TENANT')]));
}
$app->instance('request', Illuminate\Http\Request::create('/'));
$kernel = $app->make(Contracts\Http\Kernel::class);
$kernel->bootstrap();

return $kernel;
