<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

use Closure;
use Illuminate\Container\Container;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Foundation\Application;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Facade;
use ReflectionFunction;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Throwable;

/**
 * A worker with Octane's lifecycle. Each request, task and tick runs in a clone of the application, between events
 * that have Octane's names. Whatever throws skips the rest, and fires the error event instead.
 */
final class LaravelWorker
{
    public function __construct(
        private readonly Application $app,
    ) {}

    /**
     * @param Closure|null $send In place of sending the response.
     * @return array{status: int, body: string}|Throwable
     */
    public function request(string $path, ?Closure $send = null): array|Throwable
    {
        $request = Request::create($path);

        return $this->run('Request', ['request' => $request], function (Application $clone) use ($request, $send) {
            $this->app->instance('request', $request);
            $clone->instance('request', $request);
            $kernel = $clone->make(Kernel::class)->setApplication($clone);
            $clone->make('router')->setContainer($clone);
            $response = $kernel->handle($request);
            $body = ($send ?? self::body(...))($response);
            $kernel->terminate($request, $response);

            return ['status' => $response->getStatusCode(), 'body' => $body];
        });
    }

    /** @param string $kind "Task" or "Tick". */
    public function work(string $kind, Closure $work): mixed
    {
        return $this->run($kind, [], static fn() => $work());
    }

    /** As on RoadRunner, where only the callback's declared type tells that it returns the body. */
    private static function body(Response $response): string
    {
        if (!$response instanceof StreamedResponse) {
            return $response->getContent();
        }
        $callback = $response->getCallback();
        $type = (string) (new ReflectionFunction($callback))->getReturnType();
        if ($type === 'string' || $type === 'Generator') {
            return $type === 'string' ? $callback() : implode('', iterator_to_array($callback()));
        }
        ob_start();
        try {
            $response->sendContent();

            return ob_get_contents();
        } finally {
            ob_end_clean();
        }
    }

    private function run(string $kind, array $facts, Closure $work): mixed
    {
        self::makeCurrent($clone = clone $this->app);
        $event = (object) ($facts + ['app' => $this->app, 'sandbox' => $clone]);
        $fire = static fn(string $name) => $clone['events']->dispatch("Laravel\\Octane\\Events\\{$name}", [$event]);
        try {
            $fire("{$kind}Received");
            $result = $work($clone);
            $fire("{$kind}Terminated");

            return $result;
        } catch (Throwable $failure) {
            $fire('WorkerErrorOccurred');

            return $failure;
        } finally {
            $clone->flush();
            self::makeCurrent($this->app);
        }
    }

    private static function makeCurrent(Application $app): void
    {
        $app->instance('app', $app);
        $app->instance(Container::class, $app);
        Container::setInstance($app);
        Facade::clearResolvedInstances();
        Facade::setFacadeApplication($app);
    }
}
