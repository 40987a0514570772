<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony\App;

use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Bundle\SecurityBundle\SecurityBundle;
use Symfony\Component\DependencyInjection\Argument\TaggedIteratorArgument;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpKernel\Kernel as BaseKernel;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;
use Weir\Symfony\WeirBundle;
use Weir\Tests\Support\Scratch;

/** A Symfony application whose folder holds one file, app.yaml. Its top-level keys choose the bundles. */
final class Kernel extends BaseKernel
{
    use MicroKernelTrait;

    public function __construct(
        public readonly string $folder,
        string $environment = 'prod',
    ) {
        parent::__construct($environment, debug: false);
    }

    public static function booted(string $yaml, string $environment = 'prod'): self
    {
        $kernel = new self(Scratch::folder(), $environment);
        file_put_contents("{$kernel->folder}/app.yaml", $yaml);
        $kernel->boot();

        return $kernel;
    }

    /** Any service that the application uses, private ones too. */
    public function service(string $id): object
    {
        return $this->getContainer()->get('test.service_container')->get($id);
    }

    public function registerBundles(): iterable
    {
        $yaml = file_get_contents("{$this->folder}/app.yaml");
        yield new FrameworkBundle();
        yield from preg_match('/^weir:/m', $yaml) === 1 ? [new WeirBundle()] : [];
        yield from preg_match('/^security:/m', $yaml) === 1 ? [new SecurityBundle()] : [];
    }

    public function getProjectDir(): string
    {
        return $this->folder;
    }

    protected function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', [
            'secret' => 'secret',
            'test' => true,
            'property_info' => ['with_constructor_extractor' => true],
        ]);
        $services = $container->services();
        $services->set('logger', Log::class);
        $services
            ->set(Limiters::class)
            ->public()
            ->args([
                new TaggedIteratorArgument('rate_limiter', 'name'),
            ]);
        $container->import("{$this->folder}/app.yaml");
    }

    protected function configureRoutes(RoutingConfigurator $routes): void
    {
        $routes->add('api', '/api')->controller(ApiController::class);
        $routes->add('attribute', '/attribute')->controller(ApiController::class . '::limitedByAttribute');
        $routes->add('private', '/private')->controller(Limiters::class . '::welcome');
    }
}
