<?php

declare(strict_types=1);

namespace Weir\Symfony;

use Psr\Container\ContainerInterface;
use Psr\Log\LoggerInterface;
use Symfony\Bundle\SecurityBundle\Security\FirewallMap;
use Symfony\Component\DependencyInjection\ServiceLocator;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\RequestStack;
use Symfony\Component\Security\Core\Authentication\Token\Storage\TokenStorageInterface;
use Throwable;
use ValueError;
use WeakMap;
use WeakReference;
use Weir\SlidingWindowLimiter;
use Weir\Store;

use function Weir\ip_key;

/**
 * What limiters need of the application: who is calling, its logger and its failure policy. They find it by their
 * store, since that is all that a factory made with `new` is given.
 *
 * @internal
 */
final class Application
{
    /** @var WeakMap<Store, WeakReference<self>>|null */
    private static ?WeakMap $owners = null;

    public readonly string $onFailure;

    /** @param ContainerInterface $services Those of `logger`, `requests`, `tokens` and `firewalls` that exist. */
    public function __construct(
        private readonly ContainerInterface $services,
        mixed $onFailure = null,
    ) {
        $this->onFailure = Setting::word('on_failure', $onFailure) ?? 'local';
    }

    /** A store that the bundle did not make gets one with no services. */
    public static function of(Store $store): self
    {
        return (self::$owners[$store] ?? null)?->get() ?? new self(new ServiceLocator([]));
    }

    public function own(Store $store): void
    {
        /** @var WeakMap<Store, WeakReference<self>> $owners */
        $owners = self::$owners ??= new WeakMap();
        /** @var WeakReference<self> $owner */
        $owner = WeakReference::create($this);
        $owners[$store] = $owner;
    }

    /** Requests with no usable address share the empty one. */
    public static function address(Request $request): string
    {
        try {
            return ip_key((string) $request->getClientIp());
        } catch (ValueError) {
            return '';
        }
    }

    /** Who is calling. A limiter's key may be a secret, so it is never that. */
    public function label(): string
    {
        $requests = $this->service('requests', RequestStack::class);
        $request = $requests === null && isset($_SERVER['REMOTE_ADDR'])
            ? new Request(server: $_SERVER)
            : $requests?->getMainRequest();
        if ($request === null) {
            return 'no request';
        }
        $user = $this->user($request);

        return $user === null ? 'address ' . self::address($request) : "user {$user}";
    }

    /** Logs the store's wrong settings, and that it does not answer. A host logs each at most once a minute. */
    public function logFailure(Store $store): void
    {
        try {
            $logger = $this->service('logger', LoggerInterface::class);
            if ($logger === null) {
                return;
            }
            $lines = $store->warnings();
            $about = $store->describe();
            $oncePerMinute = new SlidingWindowLimiter(new Store(prefix: "{$about['prefix']}log:"), 1, 60);
            if ($oncePerMinute->allow($about['url']) && $lines === []) {
                $lines = [
                    "{$about['url']} could not answer, so limits follow their on_failure. weir:status names the cause.",
                ];
            }
            foreach ($lines as $line) {
                $logger->error("Weir: {$line}");
            }
        } catch (Throwable $failure) {
            // A full disk must not turn a degraded decision into a 500.
            error_log("Weir: cannot write to Symfony's logger: {$failure->getMessage()}");
        }
    }

    /** A lazy firewall would open the session and load its user now, but a denied flood must not reach the database. */
    private function user(Request $request): ?string
    {
        $firewall = $this->service('firewalls', FirewallMap::class)?->getFirewallConfig($request);
        if ($firewall === null) {
            return null;
        }
        if (!$firewall->isStateless() && $request->hasPreviousSession() && !$request->getSession()->isStarted()) {
            return null;
        }

        return $this->service('tokens', TokenStorageInterface::class)?->getToken()?->getUser()?->getUserIdentifier();
    }

    /**
     * @template T of object
     * @param class-string<T> $class
     * @return T|null
     */
    private function service(string $id, string $class): ?object
    {
        /** @var object|null $service */
        $service = $this->services->has($id) ? $this->services->get($id) : null;

        return $service instanceof $class ? $service : null;
    }
}
