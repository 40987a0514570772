<?php

declare(strict_types=1);

namespace Weir\Tests\Install;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/** Each way to install, from outside the checkout, into a staging folder. Clones get what is committed. */
final class InstallTest extends TestCase
{
    private const SCRIPT = '$limiter = new Weir\SlidingWindowLimiter(new Weir\Store("memory://"), 1, 60);
        echo json_encode([$limiter->allow("key"), $limiter->allow("key")]);';

    private string $root;
    private string $work;

    protected function setUp(): void
    {
        [$this->root, $this->work] = [dirname(__DIR__, 3), Scratch::folder()];
    }

    /** Without the settings of the make and the PHP that run these tests. */
    private function shell(string $commands, string $folder = '.'): string
    {
        $clean = 'unset MAKEFLAGS MAKELEVEL ARGS PHP_INI_SCAN_DIR';

        return Process::run(
            ['sh', '-ec', "{$clean}; {$commands}"],
            ['ROOT' => $this->root, 'STAGE' => "{$this->work}/stage"],
            "{$this->work}/{$folder}",
        );
    }

    private function assertStagedPhpGetsLimited(): void
    {
        $stage = "{$this->work}/stage";
        $command = [PHP_BINARY, '-d', "extension_dir={$stage}" . PHP_EXTENSION_DIR, '-r', self::SCRIPT];
        self::assertSame('[true,false]', Process::run($command, [
            'PHP_INI_SCAN_DIR' => $stage . PHP_CONFIG_FILE_SCAN_DIR,
        ]));
    }

    public function testFromAGitUrlOnAMachineWithoutRust(): void
    {
        $this->shell('git clone -q "file://$ROOT" weir; mkdir bin
            find /usr/bin -mindepth 1 ! -name "cargo*" ! -name "rust*" -exec ln -st bin {} +');
        $machine = "PATH={$this->work}/bin; export CARGO_HOME={$this->work}/cargo; unset CARGO RUSTC;";
        self::assertStringContainsString('into build/rust', $this->shell("{$machine} make demo", 'weir'));

        $this->shell('make install DESTDIR="$STAGE"; make install DESTDIR="$STAGE"', 'weir');
        $this->assertStagedPhpGetsLimited();
        $this->shell('make uninstall DESTDIR="$STAGE"', 'weir');
        self::assertSame('', $this->shell('find "$STAGE" ! -type d'));

        $versionBeside = fn(string $version) => $this->shell("for tool in cargo rustc; do
            printf '#!/bin/sh\\necho %s {$version}' \$tool >bin/\$tool; chmod +x bin/\$tool; done
            {$machine} weir/scripts/cargo --version");
        self::assertSame($this->shell('weir/build/rust/bin/cargo --version'), $versionBeside('1.63.0'));
        self::assertSame("cargo 1.100.0\n", $versionBeside('1.100.0'));
    }

    public function testABuildThatMakesNoLibraryFails(): void
    {
        $output = $this->shell(
            'git clone -q "file://$ROOT" weir; mkdir -p weir/target/release; ! make -C weir CARGO=true',
        );
        self::assertStringContainsString('The build made no library', $output);
        self::assertFileDoesNotExist("{$this->work}/weir/target/release/libweir.so");
    }

    public function testAnUnsupportedPhpIsNamedBeforeTheBuild(): void
    {
        file_put_contents("{$this->work}/php-config", "#!/bin/sh\n[ \$1 = --version ] && echo 8.1.30 || echo php\n");
        $output = $this->shell(
            'chmod +x php-config; git clone -q "file://$ROOT" weir; ! make -C weir PHP_CONFIG="$PWD/php-config"',
        );
        self::assertStringContainsString('is that of PHP 8.1.30', $output);
        self::assertDirectoryDoesNotExist("{$this->work}/weir/target");
    }

    private static function platform(): string
    {
        return 'php' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION . '-nts-linux-' . php_uname('m') . '-glibc';
    }

    private function unpackThePackage(): void
    {
        $name = 'weir-' . phpversion('weir') . '-' . self::platform();
        $this->shell("tar -xzf \"\$ROOT/dist/{$name}.tar.gz\"; mv {$name} package");
    }

    public function testFromAPackageWithNoRust(): void
    {
        $this->unpackThePackage();
        $this->shell('PATH=/usr/bin:/bin DESTDIR="$STAGE" package/install; test -f package/stubs/weir.stub.php');
        $this->assertStagedPhpGetsLimited();
    }

    #[TestWith(['/^php[\d.]+/', 'php7.4'])]
    #[TestWith(['/nts/', 'zts'])]
    #[TestWith(['/linux-\w+/', 'linux-riscv64'])]
    #[TestWith(['/glibc/', 'musl'])]
    public function testAPackageForAnotherPhpIsRefused(string $part, string $other): void
    {
        $this->unpackThePackage();
        $builtFor = preg_replace($part, $other, self::platform());
        $output = $this->shell("echo {$builtFor} >package/built-for; ! DESTDIR=\"\$STAGE\" package/install");
        self::assertStringContainsString("is for {$builtFor}, but", $output);
        self::assertStringContainsString('whose name ends in ' . self::platform() . '.tar.gz', $output);
        self::assertDirectoryDoesNotExist("{$this->work}/stage");
    }

    public function testALibraryThatNeedsALaterGlibcIsRefused(): void
    {
        $this->unpackThePackage();
        $output = $this->shell('sed -i s/GLIBC_2.28/GLIBC_9.28/ package/weir.so; ! DESTDIR="$STAGE" package/install');
        self::assertStringContainsString('GLIBC_9.28', $output);
        self::assertStringContainsString('nothing was installed', $output);
        self::assertDirectoryDoesNotExist("{$this->work}/stage");
    }

    public function testWithPhpize(): void
    {
        $source = 'php_weir-' . phpversion('weir') . '-src';
        $this->shell(
            "tar -xzf \"\$ROOT\"/dist/{$source}.tgz; cd {$source}; phpize && ./configure && make && make install INSTALL_ROOT=\"\$STAGE\"",
        );
        $library = "{$this->work}/stage" . PHP_EXTENSION_DIR . '/weir.so';
        self::assertSame('[true,false]', Process::run([
            PHP_BINARY,
            '-n',
            '-d',
            "extension={$library}",
            '-r',
            self::SCRIPT,
        ]));
        $manifest = json_decode(file_get_contents("{$this->work}/{$source}/composer.json"), associative: true);
        self::assertSame(['php-ext', 'weir'], [$manifest['type'], $manifest['php-ext']['extension-name']]);
        self::assertSame(phpversion('weir'), $manifest['version']);
    }

    public function testTheLaravelPackageFromAGitUrl(): void
    {
        $this->shell('git clone -q "file://$ROOT" weir; git -C weir checkout -q -B main');
        $app = $this->requireInto(['type' => 'vcs', 'url' => "{$this->work}/weir"], 'dev-main');
        $app->mustRun('vendor:publish', '--tag=weir-config');
        self::assertFileEquals(
            "{$app->folder}/vendor/weir/laravel/php/laravel/config/weir.php",
            "{$app->folder}/config/weir.php",
        );
        self::assertFileExists("{$app->folder}/vendor/weir/laravel/stubs/weir.stub.php");
    }

    public function testTheLaravelPackagesArchiveHasNoRust(): void
    {
        $this->shell('git -C "$ROOT" archive --prefix=weir/ HEAD | tar -x');
        $app = $this->requireInto([
            'type' => 'path',
            'url' => "{$this->work}/weir",
            'options' => ['symlink' => false],
        ], '@dev');
        $files = array_values(array_diff(scandir("{$app->folder}/vendor/weir/laravel"), ['.', '..']));
        self::assertSame(['LICENSE', 'README.md', 'composer.json', 'php', 'stubs'], $files);
    }

    /** Composer installs only the package. The application provides Laravel, from wherever these tests have it. */
    private function requireInto(array $repository, string $version): LaravelApp
    {
        $app = new LaravelApp(['WEIR_URL' => Scratch::segment()]);
        Process::run([
            'rm',
            '-r',
            'vendor',
            'bootstrap/cache/packages.php',
            'bootstrap/cache/services.php',
        ], folder: $app->folder);
        $app->write(
            'laravel.php',
            '<?php require_once ' . var_export("{$this->root}/tests/autoload.php", return: true) . ';',
        );
        $app->write('composer.json', json_encode([
            'repositories' => [$repository, ['packagist.org' => false]],
            'provide' => ['laravel/framework' => \Illuminate\Foundation\Application::VERSION],
            'autoload' => ['psr-4' => ['App\\' => 'app/'], 'files' => ['laravel.php']],
        ]));
        $environment = ['COMPOSER_HOME' => "{$this->work}/composer", 'COMPOSER_ALLOW_SUPERUSER' => '1'];
        Process::run(
            ['composer', 'require', '--no-interaction', '--no-audit', "weir/laravel:{$version}"],
            $environment,
            $app->folder,
        );

        $app->boot(
            'Route::get("where", fn () => (new ReflectionClass(Weir::class))->getFileName())->middleware("weir:1,1");',
        );
        self::assertStringStartsWith(
            "{$app->folder}/vendor/weir/laravel/",
            Http::send($app->url('/api/where', 1))->body,
        );
        self::assertSame(429, Http::send($app->url('/api/where'))->status);

        return $app;
    }
}
