<?php

declare(strict_types=1);

namespace Weir\Symfony;

use Closure;
use Psr\Clock\ClockInterface;
use Symfony\Component\Config\Definition\Configurator\DefinitionConfigurator;
use Symfony\Component\DependencyInjection\Compiler\PassConfig;
use Symfony\Component\DependencyInjection\Container;
use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\DependencyInjection\Definition;
use Symfony\Component\DependencyInjection\Exception\LogicException;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\DependencyInjection\Reference;
use Symfony\Component\HttpKernel\Bundle\AbstractBundle;
use Weir\Store;
use Weir\Symfony\DependencyInjection\CheckTypesPass;
use Weir\Symfony\DependencyInjection\ReplaceLimitersPass;

/** Runs the application's rate limiters on Weir. */
final class WeirBundle extends AbstractBundle
{
    public function configure(DefinitionConfigurator $definition): void
    {
        $weir = $definition->rootNode()->children();
        $weir->scalarNode('url')->isRequired()->cannotBeEmpty()->info('local://, redis://host:port and so on');
        $weir->scalarNode('prefix')->defaultValue('weir:%kernel.environment%:')->info('Keeps applications apart');
        foreach (['username', 'password', 'sentinel_username', 'sentinel_password'] as $login) {
            $weir->scalarNode($login);
        }
        foreach (['timeout_seconds', 'connect_timeout_seconds', 'denial_cache_seconds'] as $time) {
            $weir->floatNode($time);
        }
        $weir->variableNode('tls');
        $weir->booleanNode('proxy');
        $weir->booleanNode('requires_database');
        $weir->scalarNode('clock')->info('For tests: the id of a PSR-20 clock');
        $weir->scalarNode('on_failure')->defaultValue('local')->info('local, allow, deny or throw');

        $limiters = $weir->arrayNode('limiters')->useAttributeAsKey('name')->normalizeKeys(false);
        $limiter = $limiters->arrayPrototype()->canBeDisabled()->children();
        $limiter->scalarNode('algorithm')->info('A policy, or sliding_window_counter');
        $limiter->scalarNode('on_failure');
        $limiter->floatNode('lockout_seconds');
        $limiter->floatNode('lease_seconds');
        $limiter->booleanNode('shadow');
    }

    /** @param array<array-key, mixed> $config */
    public function loadExtension(array $config, ContainerConfigurator $configurator, ContainerBuilder $container): void
    {
        if (!extension_loaded('weir')) {
            throw new LogicException('WeirBundle needs the PHP extension "weir", which this PHP has not loaded.');
        }
        $container->setParameter(ReplaceLimitersPass::OPTIONS, (array) $config['limiters']);
        $container->setParameter(ReplaceLimitersPass::ON_FAILURE, (string) $config['on_failure']);
        unset($config['limiters'], $config['on_failure']);

        if (isset($config['clock'])) {
            $clock = new Definition(Closure::class, [new Reference((string) $config['clock'])]);
            $config['clock'] = $clock->setFactory([self::class, 'secondsOf']);
        }
        $settings = [];
        foreach (array_diff_key($config, ['url' => true]) as $option => $value) {
            $settings[lcfirst(Container::camelize((string) $option))] = $value;
        }
        // The URL is read at run time, as it is mostly an environment variable.
        $container
            ->register(Store::class, Store::class)
            ->setFactory([Dsn::class, 'store'])
            ->setArguments([$config['url'], $settings]);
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
