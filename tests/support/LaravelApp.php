<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/** A copy of examples/saas, with a vendor folder in which Laravel discovers the package. */
final class LaravelApp
{
    public readonly string $folder;
    /** @var list<Site> */
    private array $servers = [];

    /** @param array<string, string> $environment */
    public function __construct(
        public array $environment = [],
    ) {
        $root = dirname(__DIR__, 2);
        $this->folder = Scratch::folder();
        $this->environment += ['APP_ENV' => 'production', 'APP_KEY' => 'base64:' . base64_encode(random_bytes(32))];
        $parts = ['app', 'artisan', 'bootstrap', 'composer.json', 'config', 'database', 'public', 'routes', 'storage'];
        Process::run(['cp', '-R', ...$parts, $this->folder], folder: "{$root}/examples/saas");
        array_map(
            unlink(...),
            glob("{$this->folder}/{bootstrap/cache/*.php,database/*.sqlite,storage/logs/*.log}", GLOB_BRACE),
        );
        // Every copy's guard would otherwise count the tests' one address under the same prefix.
        $front = file_get_contents("{$this->folder}/public/index.php");
        $this->write('public/index.php', str_replace("'saas:'", var_export(Scratch::name(), return: true), $front));
        $this->write('.env', '');
        $this->write('database/database.sqlite', '');
        $this->write('vendor/composer/installed.json', '[' . file_get_contents("{$root}/composer.json") . ']');
        $this->write(
            'vendor/autoload.php',
            '<?php require_once ' . var_export("{$root}/tests/autoload.php", return: true) . ';
            spl_autoload_register(function ($class) {
                is_file($file = __DIR__ . "/../app/" . substr($class, 4) . ".php") && require $file;
            });',
        );
        $this->mustRun('migrate', '--force');
    }

    public function write(string $path, string $content): void
    {
        $file = "{$this->folder}/{$path}";
        is_dir(dirname($file)) || mkdir(dirname($file), recursive: true);
        file_put_contents($file, $content);
    }

    /** Adds code to the routes file, which every process of the application runs as it boots. */
    public function boot(string $code): void
    {
        file_put_contents("{$this->folder}/routes/api.php", "\n{$code}\n", FILE_APPEND);
    }

    public function start(string ...$arguments): Process
    {
        return new Process([PHP_BINARY, 'artisan', ...$arguments], $this->environment, $this->folder);
    }

    /** @return array{int, string} The exit status and the output. */
    public function artisan(string ...$arguments): array
    {
        $process = $this->start(...$arguments);

        return [$process->wait(), $process->output()];
    }

    public function mustRun(string ...$arguments): string
    {
        return Process::run([PHP_BINARY, 'artisan', ...$arguments], $this->environment, $this->folder);
    }

    /** Each call names the next of several workers. */
    public function url(string $path, int $workers = 4): string
    {
        if ($this->servers === []) {
            $this->servers = Site::onBuiltInServers("{$this->folder}/public/index.php", $this->environment, $workers);
        }
        $this->servers[] = array_shift($this->servers);

        return $this->servers[0]->url($path);
    }
}
