<?php

declare(strict_types=1);

namespace Weir\Symfony\DependencyInjection;

use Symfony\Component\DependencyInjection\Argument\IteratorArgument;
use Symfony\Component\DependencyInjection\Compiler\CompilerPassInterface;
use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\DependencyInjection\Definition;
use Symfony\Component\DependencyInjection\Exception\LogicException;
use Symfony\Component\DependencyInjection\Parameter;
use Symfony\Component\DependencyInjection\Reference;
use Symfony\Component\HttpClient\ThrottlingHttpClient;
use Symfony\Component\RateLimiter\CompoundRateLimiterFactory;
use Symfony\Component\RateLimiter\RateLimiterFactory;
use Symfony\Component\Security\Http\RateLimiter\DefaultLoginRateLimiter;
use ValueError;
use Weir\Store;
use Weir\Symfony\Application;
use Weir\Symfony\LimiterFactory;
use Weir\Symfony\Login\LoginRateLimiter;
use Weir\Symfony\Policy;
use Weir\Symfony\Setting;

/**
 * Turns each service that is one of Symfony's limiter factories into Weir's, in place, and tags it with its name.
 *
 * @internal
 */
final class ReplaceLimitersPass implements CompilerPassInterface
{
    public const OPTIONS = '.weir.limiters';
    public const ON_FAILURE = '.weir.on_failure';
    public const TAG = 'weir.limiter';

    public function process(ContainerBuilder $container): void
    {
        // Compounds come last, since they are made of the others.
        $factories =
            self::services($container, RateLimiterFactory::class)
            + self::services($container, CompoundRateLimiterFactory::class);
        $names = [];
        foreach ($factories as $id => $factory) {
            $first = $factory->getArguments()[0] ?? null;
            $name = is_array($first) ? $first['id'] ?? null : $factory->getTag('rate_limiter')[0]['name'] ?? null;
            $names[$id] = (string) ($name ?? $id);
        }
        $options = self::options($container, $names);
        foreach ($names as $id => $name) {
            $own = $options[$name] ?? [];
            if (($own['enabled'] ?? true) !== false) {
                unset($own['enabled']);
                self::replace($container, $container->getDefinition($id), $name, $own);
            }
        }
        self::adaptLogins($container);
        self::adaptHttpClients($container);
    }

    /**
     * @param array<string, string> $names
     * @return array<string, array<string, mixed>> By the limiter's name.
     */
    private static function options(ContainerBuilder $container, array $names): array
    {
        /** @var array<array-key, array<string, mixed>> $given */
        $given = $container->getParameter(self::OPTIONS);
        $options = [];
        foreach ($given as $typed => $own) {
            // Symfony turns a hyphen into an underscore in framework.rate_limiter's names, but not in a service's.
            $found = array_intersect([(string) $typed, strtr((string) $typed, '-', '_')], $names);
            $name = array_shift($found) ?? throw new LogicException(
                "weir.limiters.{$typed} is no limiter. There are: " . implode(', ', $names) . '.',
            );
            if (!is_bool($own['enabled'] ?? true)) {
                throw new LogicException(
                    "weir.limiters.{$typed}.enabled is needed when the container is compiled, so it cannot come from the environment. Write true or false, under when@<environment> if it differs.",
                );
            }
            $options[$name] = $own;
        }

        return $options;
    }

    /** @param array<string, mixed> $options */
    private static function replace(
        ContainerBuilder $container,
        Definition $factory,
        string $name,
        array $options,
    ): void {
        try {
            $arguments = $factory->getClass() === RateLimiterFactory::class
                ? [self::policies($container, (array) ($factory->getArguments()[0] ?? []), $options)]
                : [self::parts($container, $factory, $options), true];
        } catch (ValueError $cause) {
            throw new LogicException(
                "The limiter \"{$name}\" cannot run on Weir: {$cause->getMessage()} To leave it to Symfony, set \"weir.limiters.{$name}: false\".",
            );
        }
        $factory->setClass(LimiterFactory::class)->setArguments($arguments)->addTag(self::TAG, ['name' => $name]);
    }

    /**
     * @param array<array-key, mixed> $config
     * @param array<string, mixed> $options
     * @return list<Definition>
     */
    private static function policies(ContainerBuilder $container, array $config, array $options): array
    {
        if (($config['policy'] ?? null) === 'no_limit') {
            return [];
        }
        Setting::refuseOthers($config, Policy::SYMFONYS_OPTIONS);
        if (!isset($config['id'], $config['policy'], $config['limit'])) {
            throw new ValueError('It needs an id, a policy and a limit that are known when the container is compiled.');
        }
        $arguments = [$config, $options + ['on_failure' => $container->getParameter(self::ON_FAILURE)]];
        // A wrong setting shows now, not at the first request, unless it comes from the environment.
        $variables = [];
        $container->resolveEnvPlaceholders($arguments, null, $variables);
        if ($variables === []) {
            new Policy(new Store('memory://'), ...$arguments);
        }

        return [new Definition(Policy::class, [new Reference(Store::class), ...$arguments])];
    }

    /**
     * @param array<string, mixed> $options
     * @return list<mixed> The definitions of its parts' policies.
     */
    private static function parts(ContainerBuilder $container, Definition $compound, array $options): array
    {
        if ($options !== []) {
            throw new ValueError("Weir's options go on a compound's parts.");
        }
        if (count(array_filter($compound->getArguments())) !== 1) {
            throw new ValueError("Weir gives all of a compound's parts the same key.");
        }
        $parts = $compound->getArgument(0);
        $policies = [];
        foreach ($parts instanceof IteratorArgument ? $parts->getValues() : (array) $parts as $part) {
            $factory = self::replaced($container, $part) ?? throw new ValueError(
                'One of its parts is left to Symfony or decorated, so they cannot be charged in one step.',
            );
            $policies[spl_object_id($factory)] = (array) $factory->getArgument(0);
        }

        return array_values(array_merge(...$policies));
    }

    private static function adaptLogins(ContainerBuilder $container): void
    {
        foreach (self::services($container, DefaultLoginRateLimiter::class) as $login) {
            [$global, $local, $secret] = $login->getArguments();
            if ((self::replaced($container, $global) ?? self::replaced($container, $local)) === null) {
                continue;
            }
            $application = new Reference(Application::class);
            $isFirewallsOwn = $secret instanceof Parameter && (string) $secret === 'container.build_hash';
            $secret = $isFirewallsOwn ? (new Definition('string'))->setFactory([$application, 'secret']) : $secret;
            $login
                ->setClass(LoginRateLimiter::class)
                ->setArguments([$application, $global, $local, $secret, $isFirewallsOwn]);
        }
    }

    private static function adaptHttpClients(ContainerBuilder $container): void
    {
        // The client resets its limiter with the kernel, so each worker would wipe the count after every message.
        foreach (self::services($container, ThrottlingHttpClient::class) as $client) {
            $limiter = $client->getArguments()[1] ?? null;
            $limiter = $limiter instanceof Reference ? $container->findDefinition((string) $limiter) : $limiter;
            if (
                $limiter instanceof Definition
                && self::replaced($container, $limiter->getFactory()[0] ?? null) !== null
            ) {
                $client->replaceArgument(
                    1,
                    (clone $limiter)->setArguments([$limiter->getArguments()[0] ?? null, false]),
                );
            }
        }
    }

    /** The factory that a service's argument refers to, if it runs on Weir. */
    public static function replaced(ContainerBuilder $container, mixed $argument): ?Definition
    {
        $id = $argument instanceof Reference ? (string) $argument : '';

        return $container->hasDefinition($id) && $container->getDefinition($id)->hasTag(self::TAG)
            ? $container->getDefinition($id)
            : null;
    }

    /** @return array<string, Definition> */
    private static function services(ContainerBuilder $container, string $class): array
    {
        return array_filter(
            $container->getDefinitions(),
            static fn(Definition $service): bool => (
                $service->getClass() === $class
                && !$service->isAbstract()
                && !$service->hasErrors()
                && $service->getFactory() === null
            ),
        );
    }
}
