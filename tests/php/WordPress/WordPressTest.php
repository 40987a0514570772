<?php

declare(strict_types=1);

namespace Weir\Tests\WordPress;

use PHPUnit\Framework\TestCase;
use Weir\Store;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** examples/wordpress in front of WordPress and MariaDB. The test is the balancer, and each case has its own client. */
final class WordPressTest extends TestCase
{
    private const GUARD = __DIR__ . '/../../../examples/wordpress/guard.php';
    private const UNPACKED = __DIR__ . '/../../../build/wordpress';
    private const PASSWORD = 'correct-horse';

    private static ?Process $database;
    private static ?Site $site;
    private static array $environment;

    public static function setUpBeforeClass(): void
    {
        [$folder, $unpacked] = [Scratch::folder(), realpath(self::UNPACKED)];
        self::$database = self::startDatabase($unpacked, $folder);

        $driver = $unpacked . PHP_EXTENSION_DIR;
        $missing = array_filter(['mysqlnd', 'mysqli'], static fn($name) => !extension_loaded($name));
        file_put_contents(
            "{$folder}/mysql.ini",
            array_map(static fn($name) => "extension={$driver}/{$name}.so\n", $missing),
        );
        $constants = [
            'DB_HOST' => "localhost:{$folder}/mariadb.sock",
            'DB_NAME' => 'blog',
            'DB_USER' => 'blog',
            'DB_PASSWORD' => '',
            'WP_HOME' => 'http://localhost',
            'WP_SITEURL' => 'http://localhost',
            'WP_CONTENT_DIR' => $folder,
            'DISABLE_WP_CRON' => true,
        ];
        // The two filters keep WordPress from making any request, and from sending mail.
        file_put_contents("{$folder}/config.php", '<?php $table_prefix = "wp_";
            foreach ('
        . var_export($constants, return: true)
        . ' as $name => $value) define($name, $value);
            $GLOBALS["wp_filter"]["pre_http_request"][10][] = ["function" => fn () => new WP_Error("offline"), "accepted_args" => 0];
            $GLOBALS["wp_filter"]["pre_wp_mail"][10][] = ["function" => fn () => false, "accepted_args" => 0];');
        mkdir("{$folder}/themes/titles", recursive: true);
        file_put_contents("{$folder}/themes/titles/style.css", '/* Theme Name: Titles */');
        file_put_contents(
            "{$folder}/themes/titles/index.php",
            '<?php echo is_search() ? "found: " : "", get_the_title();',
        );
        self::$environment = [
            'WORDPRESS_CONFIG' => "{$folder}/config.php",
            'PHP_INI_SCAN_DIR' => getenv('PHP_INI_SCAN_DIR') . ":{$folder}",
            'WEIR_URL' => Scratch::segment(),
        ];

        self::onCommandLine(
            'define("WP_INSTALLING", true); require "wp-load.php"; require "wp-admin/includes/upgrade.php";
            wp_install("Blog", "ada", "ada@example.com", false, "", "'
            . self::PASSWORD
            . '");
            switch_theme("titles");
            $wp_rewrite->set_permalink_structure("/%postname%/");
            delete_option("rewrite_rules");',
        );
        self::$site = Site::inFolder("{$unpacked}/usr/share/wordpress", self::$environment, 2, [
            'auto_prepend_file' => realpath(self::GUARD),
        ]);
    }

    public static function tearDownAfterClass(): void
    {
        self::$database->stop(SIGKILL);
        self::$site = self::$database = null;
    }

    public function testWrongPasswordsLockOutOneClientInEverySpellingOfTheForm(): void
    {
        $paths = ['/wp-login.php', '//wp-login.php', '/wp-login.php/a', '/%77p-login.php', '/a/../wp-login.php?a'];
        foreach ($paths as $path) {
            self::assertStringContainsString('is incorrect', self::logIn('203.0.113.1', 'guess', $path)->body, $path);
        }
        foreach ($paths as $path) {
            $denied = self::logIn('192.0.2.7, 203.0.113.1', self::PASSWORD, $path);
            self::assertSame(429, $denied->status, $path);
            self::assertGreaterThan(800, $denied->headers['retry-after']);
        }
        self::assertSame(200, self::send('203.0.113.1', '/wp-login.php')->status);
        self::assertSame(302, self::logIn('203.0.113.2', self::PASSWORD)->status);
        self::assertContains(
            ['name' => 'login', 'label' => 'address 203.0.113.1', 'denied' => 5],
            (new Store(self::$environment['WEIR_URL'], 'blog:'))->top(),
        );
    }

    public function testALoginThatSucceedsCostsNothingAndClearsNoGuess(): void
    {
        $passwords = [...array_merge(...array_fill(0, 4, ['guess', self::PASSWORD])), self::PASSWORD, 'guess', 'guess'];
        $statuses = array_map(static fn($password) => self::logIn('203.0.113.3', $password)->status, $passwords);
        self::assertSame([200, 302, 200, 302, 200, 302, 200, 302, 302, 200, 429], $statuses);
    }

    public function testOpeningProtectedPostsIsNoLoginAndHidesNoGuess(): void
    {
        $post = static fn(array $form) => self::send('203.0.113.8', '/wp-login.php?action=postpass', $form);
        $opened = array_map(static fn() => $post(['post_password' => 'open sesame']), range(1, 7));
        self::assertStringStartsWith('wp-postpass_', $opened[6]->headers['set-cookie']);

        $guesses = array_map(
            static fn() => $post(['action' => 'login', 'log' => 'ada', 'pwd' => 'guess']),
            range(1, 6),
        );
        self::assertStringContainsString('is incorrect', $guesses[0]->body);
        self::assertSame([200, 200, 200, 200, 200, 429], array_column($guesses, 'status'));
    }

    public function testAnExemptClientIsNeverLockedOut(): void
    {
        $responses = array_map(static fn() => self::logIn('192.0.2.7', 'guess'), range(1, 7));
        self::assertSame([200 => 7], Http::tally($responses));
        self::assertSame(302, self::logIn('192.0.2.7', self::PASSWORD)->status);
    }

    public function testXmlRpcIsLimited(): void
    {
        $call = '<?xml version="1.0"?><methodCall><methodName>wp.getUsersBlogs</methodName><params>
            <param><value>ada</value></param><param><value>guess</value></param></params></methodCall>';
        $responses = array_map(static fn() => self::send('203.0.113.4', '//xmlrpc.php', $call), range(1, 12));
        self::assertStringContainsString('Incorrect username or password', $responses[0]->body);
        self::assertSame([200 => 10, 429 => 2], Http::tally($responses));
    }

    public function testEveryWayToSearchSharesOneLimitAndPagesAreStillServed(): void
    {
        $searches = [
            ['/?s=hello', null, 'found: Hello world!'],
            ['/', ['s' => 'hello'], 'found: Hello world!'],
            ['/search/hello/', null, 'found: Hello world!'],
            ['/?%73=hello', null, 'found: Hello world!'],
            ['/wp-json/wp/v2/search?search=hello', null, '"title":"Hello world!"'],
        ];
        foreach (array_merge(...array_fill(0, 6, $searches)) as [$path, $form, $result]) {
            self::assertStringContainsString($result, self::send('203.0.113.5', $path, $form)->body, $path);
        }
        foreach ($searches as [$path, $form]) {
            self::assertSame(429, self::send('203.0.113.5', $path, $form)->status, $path);
        }
        self::assertStringStartsWith('found: ', self::send('203.0.113.6', '/search/a/../../b')->body);
        self::assertSame(429, self::send('203.0.113.5', '/search/a/../../b')->status);
        self::assertSame('Hello world!', self::send('203.0.113.5', '/hello-world/')->body);
    }

    public function testCronRunsWithTheGuardBeforeIt(): void
    {
        self::assertSame('Blog', self::onCommandLine('require "wp-load.php"; echo get_option("blogname");'));
    }

    public function testTheGuidesRecipeLocksOutAndItsCommandFrees(): void
    {
        $site = Site::inFolder(realpath(self::UNPACKED) . '/usr/share/wordpress', self::$environment, 1, [
            'auto_prepend_file' => Manual::script('docs/guide/recipes.md#protect-a-wordpress-login php'),
        ]);
        $post = static fn(string $path, array $form) => Http::send($site->url($path), ['Host: localhost'], $form);
        $logIn = static fn(string $password) => $post('//wp-login.php', ['log' => 'ada', 'pwd' => $password]);

        $post('/wp-login.php?action=postpass', ['post_password' => 'open sesame']);
        $answers = array_map($logIn, [self::PASSWORD, ...array_fill(0, 5, 'guess'), self::PASSWORD]);
        self::assertSame([302, 200, 200, 200, 200, 200, 429], array_column($answers, 'status'));
        self::assertGreaterThan(800, $answers[6]->headers['retry-after']);
        $calls = array_map(static fn() => $post('/xmlrpc.php', []), range(1, 11));
        self::assertSame([200 => 10, 429 => 1], Http::tally($calls));

        $weir = [PHP_BINARY, Manual::ROOT . '/php/bin/weir'];
        Process::run([...$weir, 'reset', 'address 127.0.0.1', '--prefix', 'blog:', '--force']);
        self::assertSame(302, $logIn(self::PASSWORD)->status);
    }

    private static function startDatabase(string $unpacked, string $folder): Process
    {
        mkdir("{$folder}/data/blog", recursive: true);
        $database = new Process([
            "{$unpacked}/usr/sbin/mariadbd",
            '--no-defaults',
            '--user=' . posix_getpwuid(posix_geteuid())['name'],
            "--basedir={$unpacked}/usr",
            "--datadir={$folder}/data",
            "--socket={$folder}/mariadb.sock",
            '--skip-networking',
            '--skip-grant-tables',
            '--skip-innodb',
            '--default-storage-engine=MyISAM',
        ], ['LD_LIBRARY_PATH' => implode(':', glob("{$unpacked}/usr/lib/*-linux-*"))]);
        Scratch::waitUntil('MariaDB', static fn() => str_contains($database->output(), 'ready for connections'));

        return $database;
    }

    private static function onCommandLine(string $code): string
    {
        file_put_contents($script = Scratch::folder() . '/job.php', "<?php {$code}");
        $php = [PHP_BINARY, '-d', 'auto_prepend_file=' . realpath(self::GUARD)];

        return Process::run([...$php, $script], self::$environment, self::UNPACKED . '/usr/share/wordpress');
    }

    private static function logIn(string $client, string $password, string $path = '/wp-login.php'): Http
    {
        return self::send($client, $path, ['log' => 'ada', 'pwd' => $password]);
    }

    private static function send(string $client, string $path, array|string|null $form = null): Http
    {
        return Http::send(self::$site->url($path), ['Host: localhost', "X-Forwarded-For: {$client}"], $form);
    }
}
