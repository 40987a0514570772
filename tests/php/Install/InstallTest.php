<?php

declare(strict_types=1);

namespace Weir\Tests\Install;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\LaravelApp;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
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

    /** Without the settings of the make and the PHP that run these tests. Only `make dist` takes the time to optimise. */
    private function shell(string $commands, string $folder = '.'): string
    {
        $clean = 'unset MAKEFLAGS MAKELEVEL ARGS PHP_INI_SCAN_DIR';

        return Process::run(
            ['sh', '-ec', "{$clean}; {$commands}"],
            [
                'ROOT' => $this->root,
                'STAGE' => "{$this->work}/stage",
                'CARGO_PROFILE_RELEASE_OPT_LEVEL' => '0',
                'CARGO_PROFILE_RELEASE_LTO' => 'off',
            ],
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
        self::assertTheProgramRuns("{$stage}/usr/local/bin/weir");
    }

    private static function assertTheProgramRuns(string $program): void
    {
        $url = Redis::shared()->url();
        self::assertStringContainsString("Store: {$url}", Process::run([$program, 'status', '--url', $url]));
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

    /** A PHP whose php.ini is in this test's folder, as is all else that the installer writes. */
    private function onItsOwnPhp(string $commands): string
    {
        file_put_contents(
            "{$this->work}/php.ini",
            "extension_dir={$this->work}/pecl\nweir.data_directory={$this->work}/data\n",
        );

        return $this->shell('export PHPRC="$PWD" BINDIR="$PWD/bin" PHP_INI_SCAN_DIR="$PWD/conf.d"; ' . $commands);
    }

    public function testItGoesWherePhpIniHasMovedTheExtensions(): void
    {
        $this->unpackThePackage();
        $output = $this->onItsOwnPhp('package/install; package/install; php --ri weir');
        self::assertStringContainsString("Installed {$this->work}/pecl/weir.so", $output);
        self::assertStringContainsString('Weir rate limiting => enabled', $output);
        self::assertStringNotContainsString('Warning', $output);
        self::assertTheProgramRuns("{$this->work}/bin/weir");
        self::assertSame(0o1733, fileperms("{$this->work}/data") & 0o7777);

        $this->onItsOwnPhp('package/install --remove');
        self::assertSame('', $this->shell('find bin conf.d pecl ! -type d'));
    }

    /** PHP-FPM may have another extension_dir, where the earlier line would find the earlier library. */
    #[TestWith(['extension=weir.so'])]
    #[TestWith(['extension = weir'])]
    #[TestWith(['extension="/elsewhere/weir.so"'])]
    public function testAnUpgradeReplacesTheEarlierLineAndKeepsTheSettings(string $earlier): void
    {
        $this->unpackThePackage();
        mkdir("{$this->work}/conf.d");
        file_put_contents("{$this->work}/conf.d/weir.ini", "{$earlier}\n; Latin-1: gr\xf6\xdfe\nweir.local_size=1M\n");
        $this->onItsOwnPhp('LC_ALL=C.UTF-8 package/install');
        self::assertStringEqualsFile(
            "{$this->work}/conf.d/weir.ini",
            "; Latin-1: gr\xf6\xdfe\nweir.local_size=1M\n\nextension=\"{$this->work}/pecl/weir.so\"\n",
        );
    }

    public function testASecondLineThatEnablesWeirIsReported(): void
    {
        $this->unpackThePackage();
        $output = $this->onItsOwnPhp('echo extension=weir >>php.ini; ! package/install');
        self::assertStringContainsString('so does another line', $output);
    }

    public function testOtherUsersCanReadItWhateverTheUmaskAndTheFoldersName(): void
    {
        $this->unpackThePackage();
        $this->shell('mv package "a package"; umask 077; DESTDIR="$PWD/a stage" "a package/install"');
        self::assertSame("1733 var/lib/weir\n", $this->shell('find "a stage" ! -perm -o=r -printf "%m %P\n"'));
        $this->shell('DESTDIR="$PWD/a stage" "a package/install" --remove');
        self::assertSame('', $this->shell('find "a stage" ! -type d'));
    }

    public function testALinkInTheProgramsPlaceIsNotWrittenThrough(): void
    {
        $this->unpackThePackage();
        $this->onItsOwnPhp('mkdir bin; ln -s ../package/weir bin; package/install');
        self::assertFileEquals("{$this->root}/php/bin/weir", "{$this->work}/package/weir");
        self::assertTheProgramRuns("{$this->work}/bin/weir");
    }

    public function testTheProgramRunsOnThePhpThatHasTheExtension(): void
    {
        $this->unpackThePackage();
        $url = Redis::shared()->url();
        $output = $this->onItsOwnPhp("mkdir other; ln -s /bin/false other/php; PATH=\$PWD/other:\$PATH
            package/install; bin/weir status --url {$url}");
        self::assertStringContainsString("Store: {$url}", $output);
    }

    public function testItFailsUnlessPhpThenLoadsWeir(): void
    {
        $this->unpackThePackage();
        // This PHP is told to read no INI file.
        file_put_contents("{$this->work}/php", "#!/bin/sh\nexec php -n -d extension_dir={$this->work}/pecl \"\$@\"\n");
        file_put_contents("{$this->work}/php-config", "#!/bin/sh\necho {$this->work}/php\n");
        $output = $this->onItsOwnPhp('chmod +x php php-config; ! PHP_CONFIG=./php-config package/install');
        self::assertStringContainsString('does not load it', $output);
        self::assertStringNotContainsString('Installed', $output);
    }

    public function testThePrebuiltArchiveHasTheNameAndFileThatPieLooksFor(): void
    {
        $processor = ['aarch64' => 'arm64'][php_uname('m')] ?? php_uname('m');
        $php = PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        $name = 'php_weir-v' . phpversion('weir') . "_php{$php}-{$processor}-linux-glibc.zip";
        $this->shell("unzip \"\$ROOT\"/dist/{$name}");
        $command = [PHP_BINARY, '-n', "-dextension={$this->work}/weir.so", '-r', self::SCRIPT];
        self::assertSame('[true,false]', Process::run($command));
    }

    public function testTheDebHasTheLibraryAndTheProgramForThisPhp(): void
    {
        $php = PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        $deb = "\"\$ROOT\"/dist/php{$php}-weir_" . phpversion('weir') . '_*.deb';
        $needs = $this->shell("dpkg-deb --extract {$deb} stage; dpkg-deb --field {$deb} Depends");
        self::assertStringContainsString('phpapi-' . basename(PHP_EXTENSION_DIR), $needs);
        self::assertStringContainsString('libssl', $needs);
        self::assertSame('[true,false]', Process::run([
            PHP_BINARY,
            '-d',
            "extension_dir={$this->work}/stage" . PHP_EXTENSION_DIR,
            '-r',
            self::SCRIPT,
        ], ['PHP_INI_SCAN_DIR' => "{$this->work}/stage/etc/php/{$php}/mods-available"]));
        self::assertTheProgramRuns("{$this->work}/stage/usr/bin/weir{$php}");
        self::assertSame(0o1733, fileperms("{$this->work}/stage/var/lib/weir") & 0o7777);
    }

    /** Like Apple's sed, `sed --posix` refuses GNU's shorthands. */
    public function testTheSymfonyAndPsr15PackagesNeedNeitherACompilerNorGnuSed(): void
    {
        $this->shell('git clone -q "file://$ROOT" weir; mkdir bin packages
            for tool in make bash env awk tar gzip cp rm mkdir mktemp dirname find uname; do ln -s "$(command -v $tool)" bin; done
            printf \'#!/bin/sh\nexec %s --posix "$@"\n\' "$(command -v sed)" >bin/sed; chmod +x bin/sed
            PATH=$PWD/bin make -C weir dist-composer
            for archive in weir/dist/*; do tar -xzf "$archive" -C packages; done');
        $provided = [];
        foreach (glob("{$this->work}/packages/*/composer.json") as $file) {
            $needs = array_keys(json_decode(file_get_contents($file), associative: true)['require']);
            $provided += array_fill_keys(preg_grep('~/~', $needs), '*');
        }
        file_put_contents("{$this->work}/composer.json", json_encode([
            'repositories' => [['type' => 'path', 'url' => 'packages/weir-*'], ['packagist.org' => false]],
            'provide' => $provided,
        ]));
        $output = Process::run(
            ['composer', 'require', '--no-interaction', '--no-audit', 'weir/symfony', 'weir/psr15'],
            ['COMPOSER_HOME' => "{$this->work}/composer", 'COMPOSER_ALLOW_SUPERUSER' => '1'],
            $this->work,
        );
        foreach (['symfony', 'psr15'] as $name) {
            self::assertStringContainsString("Installing weir/{$name} (" . phpversion('weir') . ')', $output);
            self::assertDirectoryExists("{$this->work}/vendor/weir/{$name}/src");
        }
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
        $source = 'php_weir-v' . phpversion('weir') . '-src';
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

        self::assertTheProgramRuns("{$this->work}/stage" . PHP_PREFIX . '/bin/weir');
        $this->shell('make uninstall INSTALL_ROOT="$STAGE"', $source);
        self::assertSame('', $this->shell('find "$STAGE" ! -type d'));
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
        self::assertSame(['CHANGELOG.md', 'LICENSE', 'README.md', 'composer.json', 'php', 'stubs'], $files);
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
