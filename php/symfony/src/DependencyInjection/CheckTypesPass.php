<?php

declare(strict_types=1);

namespace Weir\Symfony\DependencyInjection;

use ReflectionNamedType;
use ReflectionParameter;
use ReflectionProperty;
use Symfony\Component\DependencyInjection\Argument\ServiceClosureArgument;
use Symfony\Component\DependencyInjection\Compiler\AbstractRecursivePass;
use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\DependencyInjection\Definition;
use Symfony\Component\DependencyInjection\Exception\LogicException;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;

/**
 * Refuses a service or controller that asks for one of Symfony's final factory classes and would be given Weir's.
 *
 * @internal
 */
final class CheckTypesPass extends AbstractRecursivePass
{
    protected bool $skipScalars = true;

    public function __construct(
        private readonly ContainerBuilder $builder,
    ) {}

    protected function processValue(mixed $value, bool $isRoot = false): mixed
    {
        if ($value instanceof Definition) {
            /** @var list<array{string, array<array-key, mixed>}> $calls */
            $calls = [['__construct', $value->getArguments()], ...$value->getMethodCalls()];
            foreach ($calls as [$method, $arguments]) {
                $this->checkCall($value, $method, $arguments);
            }
            foreach ($this->limiters($value->getProperties()) as $name => $limiter) {
                $properties = $this->builder->getReflectionClass($value->getClass())?->getProperties() ?? [];
                $this->check(array_column($properties, null, 'name')[$name] ?? null, $limiter);
            }
            $this->checkAction($value);
        }

        return parent::processValue($value, $isRoot);
    }

    /** A controller's action gets its services from a locator that is tagged "<service>::<method>()". */
    private function checkAction(Definition $locator): void
    {
        $action = explode('::', (string) ($locator->getTag('container.service_locator_context')[0]['id'] ?? ''));
        if (count($action) === 2 && $this->builder->has($action[0])) {
            $services = $this->builder->findDefinition((string) ($locator->getFactory()[0] ?? ''))->getArgument(0);
            $this->checkCall($this->builder->findDefinition($action[0]), rtrim($action[1], '()'), (array) $services);
        }
    }

    /** @param array<array-key, mixed> $arguments By position or by name. */
    private function checkCall(Definition $service, string $method, array $arguments): void
    {
        foreach ($this->limiters($arguments) as $key => $limiter) {
            $parameters = $this->getReflectionMethod($service, $method)->getParameters();
            $parameters += array_column($parameters, null, 'name');
            $this->check($parameters[$key] ?? null, $limiter);
        }
    }

    private function check(ReflectionParameter|ReflectionProperty|null $taker, string $limiter): void
    {
        $type = $taker?->getType();
        if (
            $taker !== null
            && $type instanceof ReflectionNamedType
            && is_subclass_of($type->getName(), RateLimiterFactoryInterface::class)
        ) {
            throw new LogicException(sprintf(
                '%s asks for the limiter "%s" as the final class %s, which Weir cannot stand in for. Give $%s the type RateLimiterFactoryInterface, or leave the limiter to Symfony with "weir.limiters.%2$s: false".',
                $taker->getDeclaringClass()->name ?? $this->currentId,
                $limiter,
                $type->getName(),
                $taker->name,
            ));
        }
    }

    /**
     * @param array<array-key, mixed> $arguments
     * @return array<array-key, string> The names of the limiters among them that run on Weir.
     */
    private function limiters(array $arguments): array
    {
        $names = [];
        foreach ($arguments as $key => $argument) {
            $reference = $argument instanceof ServiceClosureArgument ? $argument->getValues()[0] : $argument;
            $factory = ReplaceLimitersPass::replaced($this->builder, $reference);
            if ($factory !== null) {
                $names[$key] = (string) ($factory->getTag(ReplaceLimitersPass::TAG)[0]['name'] ?? '');
            }
        }

        return $names;
    }
}
