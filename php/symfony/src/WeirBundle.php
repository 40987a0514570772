<?php

declare(strict_types=1);

namespace Weir\Symfony;

use Closure;
use Psr\Clock\ClockInterface;
use Symfony\Component\Config\Definition\Configurator\DefinitionConfigurator;
use Symfony\Component\Console\Command\Command;
use Symfony\Component\DependencyInjection\Argument\ServiceClosureArgument;
use Symfony\Component\DependencyInjection\Argument\ServiceLocatorArgument;
use Symfony\Component\DependencyInjection\Compiler\PassConfig;
use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\DependencyInjection\Definition;
use Symfony\Component\DependencyInjection\Exception\LogicException;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\DependencyInjection\Reference;
use Symfony\Component\HttpKernel\Bundle\AbstractBundle;
use Symfony\Component\Security\Http\Event\CheckPassportEvent;
use Weir\Store;
use Weir\Symfony\DependencyInjection\CheckTypesPass;
use Weir\Symfony\DependencyInjection\ReplaceLimitersPass;

/** Runs the application's rate limiters on Weir. */
final class WeirBundle extends AbstractBundle
{
    /** @internal */
    public const TIMES = ['timeout_seconds', 'connect_timeout_seconds', 'denial_cache_seconds'];
    /** @internal */
    public const SWITCHES = ['proxy', 'requires_database', 'list_denials'];

    private const LOGINS = ['username', 'password', 'sentinel_username', 'sentinel_password'];
    private const PREFIX_IS_MISSING =
        'weir.prefix is not set. It keeps applications on one store apart, so add a line under "weir:" in'
            . " config/packages/weir.yaml with a name of this application's own, such as prefix: 'shop:%kernel.environment%:'."
            . " If it has run without a prefix, this line keeps its counts: prefix: 'weir:%kernel.environment%:'";

    public function configure(DefinitionConfigurator $definition): void
    {
        $weir = $definition->rootNode()->children();
        $weir->scalarNode('url')->isRequired()->cannotBeEmpty()->info('local://, redis://host:port and so on');
        $weir->scalarNode('prefix')->info("Required. Keeps applications apart, such as 'shop:'");
        // Numbers and switches are scalars too, as a typed node takes only one of the environment's processors.
        foreach ([...self::LOGINS, ...self::TIMES, ...self::SWITCHES] as $setting) {
            $weir->scalarNode($setting);
        }
        $weir->variableNode('tls');
        $weir->scalarNode('clock')->info('For tests: the id of a PSR-20 clock');
        $weir->scalarNode('on_failure')->defaultValue('local')->info('local, allow, deny or throw');

        $limiters = $weir->arrayNode('limiters')->useAttributeAsKey('name')->normalizeKeys(false);
        $limiter = $limiters->arrayPrototype()->canBeDisabled()->children();
        $limiter->scalarNode('algorithm')->info('A policy, or sliding_window_counter');
        $limiter->scalarNode('on_failure');
        $limiter->scalarNode('lockout_seconds');
        $limiter->scalarNode('lease_seconds');
        $limiter->scalarNode('shadow');
    }

    /** @param array<array-key, mixed> $config */
    public function loadExtension(array $config, ContainerConfigurator $configurator, ContainerBuilder $container): void
    {
        if (!extension_loaded('weir')) {
            throw new LogicException('WeirBundle needs the PHP extension "weir", which this PHP has not loaded.');
        }
        $version = (string) phpversion('weir');
        if (version_compare($version, '0.4', '<')) {
            throw new LogicException(
                "WeirBundle needs version 0.4 or later of the extension, and {$version} is loaded.",
            );
        }
        $container->setParameter(ReplaceLimitersPass::OPTIONS, (array) $config['limiters']);
        $container->setParameter(ReplaceLimitersPass::ON_FAILURE, (string) $config['on_failure']);
        if (!isset($config['prefix'])) {
            throw new LogicException(self::PREFIX_IS_MISSING);
        }

        $services = new ServiceLocatorArgument([
            'container' => new Reference('service_container'),
            'logger' => self::optional('logger'),
            'requests' => self::optional('request_stack'),
            'tokens' => self::optional('security.untracked_token_storage'),
        ]);
        // Public, so that the container keeps it: stores refer to it only weakly.
        $application = $container->register(Application::class)->setPublic(true);
        $application->setArguments([$services, $config['on_failure']]);
        // Before login throttling, whose refusal ends the event.
        $application->addTag('kernel.event_listener', [
            'event' => CheckPassportEvent::class,
            'method' => 'notePassport',
            'priority' => 4096,
        ]);
        self::addStore($container, $config);
        if (class_exists(Command::class)) {
            self::addCommands($container);
        }
    }

    /** @param array<array-key, mixed> $config */
    private static function addStore(ContainerBuilder $container, array $config): void
    {
        if (isset($config['clock'])) {
            $clock = new Definition(Closure::class, [new Reference((string) $config['clock'])]);
            $config['clock'] = $clock->setFactory([self::class, 'secondsOf']);
        }
        $settings = array_diff_key($config, array_flip(['url', 'limiters', 'on_failure']));
        // The URL is read at run time, as it is mostly an environment variable.
        $container
            ->register(Store::class, Store::class)
            ->setFactory([Dsn::class, 'store'])
            ->setArguments([$config['url'], $settings])
            ->setConfigurator([new Reference(Application::class), 'own']);
    }

    private static function addCommands(ContainerBuilder $container): void
    {
        $lazily = static fn(string $id): ServiceClosureArgument => new ServiceClosureArgument(new Reference($id));
        foreach (Console\Command::DESCRIPTIONS as $name => $description) {
            $command = $container->register($name, Console\Command::class);
            $command->setArguments([$name, $lazily(Store::class), $lazily(Application::class)]);
            $command->addTag('console.command', ['command' => $name, 'description' => $description]);
        }
    }

    private static function optional(string $id): Reference
    {
        return new Reference($id, ContainerBuilder::IGNORE_ON_INVALID_REFERENCE);
    }

    public function build(ContainerBuilder $container): void
    {
        // By then every bundle has registered its limiters, and autowiring has said who gets which.
        $container->addCompilerPass(new ReplaceLimitersPass(), PassConfig::TYPE_BEFORE_REMOVING);
        $container->addCompilerPass(new CheckTypesPass($container), PassConfig::TYPE_BEFORE_REMOVING);
    }

    /** @internal */
    public static function secondsOf(ClockInterface $clock): Closure
    {
        return static fn(): float => (float) $clock->now()->format('U.u');
    }
}
