<?php

declare(strict_types=1);

namespace Weir\Symfony;

use Psr\Container\ContainerInterface;
use Psr\Log\LoggerInterface;
use SensitiveParameter;
use Symfony\Component\DependencyInjection\Container;
use Symfony\Component\DependencyInjection\Exception\InvalidArgumentException;
use Symfony\Component\DependencyInjection\ServiceLocator;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\RequestStack;
use Symfony\Component\Security\Core\Authentication\Token\Storage\TokenStorageInterface;
use Symfony\Component\Security\Http\Authenticator\Passport\Credentials\PasswordCredentials;
use Symfony\Component\Security\Http\Event\CheckPassportEvent;
use Throwable;
use ValueError;
use WeakMap;
use WeakReference;
use Weir\Internal;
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
    /** A request's attribute, once an authenticator has run: whether its passport has a password. */
    public const IS_PASSWORD_LOGIN = '_weir_is_password_login';

    /** @var WeakMap<Store, WeakReference<self>>|null */
    private static ?WeakMap $owners = null;

    public readonly string $onFailure;

    /** @param ContainerInterface $services Those of `container`, `logger`, `requests` and `tokens` that exist. */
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

    /** Keys logins and seals names. Symfony's own choice is the container's hash, which changes with each build. */
    public function secret(): string
    {
        $container = $this->service('container', Container::class);
        try {
            /** @var string */
            return $container?->getParameter('kernel.secret') ?? '';
        } catch (InvalidArgumentException) {
            /** @var string */
            return $container?->getParameter('container.build_hash');
        }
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

    public function notePassport(CheckPassportEvent $event): void
    {
        $request = $this->service('requests', RequestStack::class)?->getMainRequest();
        $request?->attributes->set(
            self::IS_PASSWORD_LOGIN,
            $event->getPassport()->hasBadge(PasswordCredentials::class),
        );
    }

    /** A name may be a mistyped password or an API token, so only the bundle's commands can read it in a label. */
    public function seal(#[SensitiveParameter] string $name): string
    {
        return Internal::seal($name, $this->secret());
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

        return $user === null ? 'address ' . self::address($request) : "user {$this->seal($user)}";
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

    private function user(Request $request): ?string
    {
        $attributes = $request->attributes;
        // Asking would run a lazy firewall, but a denied flood must not reach the session or the database.
        if (!$attributes->has(self::IS_PASSWORD_LOGIN) && !$attributes->has('_security_firewall_run')) {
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
