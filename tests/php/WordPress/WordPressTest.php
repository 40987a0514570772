<?php

declare(strict_types=1);

namespace Weir\Tests\WordPress;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use Weir\SlidingWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Http;
use Weir\Tests\Support\Manual;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Site;

/** examples/wordpress in WordPress, on MariaDB. Each case has its own client. */
final class WordPressTest extends TestCase
{
    private const RECIPE = 'docs/guide/recipes.md#protect-a-wordpress-login php';
    private const UNPACKED = __DIR__ . '/../../../build/wordpress';
    private const PASSWORD = 'correct-horse';

    private static ?Process $database;
    private static ?Site $site;
    private static array $environment;
    private static string $applicationPassword;

    public static function setUpBeforeClass(): void
    {
        [$folder, $unpacked] = [Scratch::folder(), realpath(self::UNPACKED)];
        self::$database = self::startDatabase($unpacked, $folder);

        $driver = $unpacked . PHP_EXTENSION_DIR;
        $missing = array_filter(['mysqlnd', 'mysqli'], static fn($name) => !extension_loaded($name));
        file_put_contents("{$folder}/site.ini", [
            ...array_map(static fn($name) => "extension={$driver}/{$name}.so\n", $missing),
            "auto_prepend_file={$folder}/firewall.php\n",
        ]);
        // It also stands in for the network, so that each client has an address of its own.
        file_put_contents(
            "{$folder}/firewall.php",
            '<?php header("X-Firewall: on");
            $_SERVER["REMOTE_ADDR"] = $_SERVER["HTTP_X_CLIENT"] ?? "";',
        );
        file_put_contents("{$folder}/weir.php", Manual::block(self::RECIPE));
        $constants = [
            'DB_HOST' => "localhost:{$folder}/mariadb.sock",
            'DB_NAME' => 'blog',
            'DB_USER' => 'blog',
            'DB_PASSWORD' => '',
            'WP_HOME' => 'http://localhost',
            'WP_SITEURL' => 'http://localhost',
            'WP_CONTENT_DIR' => $folder,
            'DISABLE_WP_CRON' => true,
            'WP_ENVIRONMENT_TYPE' => 'local',
        ];
        // The two filters keep WordPress from making any request, and from sending mail.
        file_put_contents("{$folder}/config.php", '<?php $table_prefix = "wp_";
            foreach ('
            . var_export($constants, return: true)
            . ' as $name => $value) define($name, $value);
            $GLOBALS["wp_filter"]["pre_http_request"][10][] = ["function" => fn () => new WP_Error("offline"), "accepted_args" => 0];
            $GLOBALS["wp_filter"]["pre_wp_mail"][10][] = ["function" => fn () => false, "accepted_args" => 0];'
            . Manual::block('docs/guide/recipes.md#protect-a-wordpress-login php 2'));
        mkdir("{$folder}/themes/titles", recursive: true);
        file_put_contents("{$folder}/themes/titles/style.css", '/* Theme Name: Titles */');
        file_put_contents(
            "{$folder}/themes/titles/index.php",
            '<?php echo is_search() ? "found: " : "", get_the_title();',
        );
        self::$environment = [
            'WORDPRESS_CONFIG' => "{$folder}/config.php",
            'PHP_INI_SCAN_DIR' => getenv('PHP_INI_SCAN_DIR') . ":{$folder}",
        ];

        self::$applicationPassword = self::onCommandLine(
            'define("WP_INSTALLING", true); require "wp-load.php"; require "wp-admin/includes/upgrade.php";
            wp_install("Blog", "ada", "ada@example.com", false, "", "'
            . self::PASSWORD
            . '");
            switch_theme("titles");
            $wp_rewrite->set_permalink_structure("/%postname%/");
            delete_option("rewrite_rules");
            echo WP_Application_Passwords::create_new_application_password(1, ["name" => "phone"])[0];',
        );
        self::$site = Site::inFolder("{$unpacked}/usr/share/wordpress", self::$environment, 8);
    }

    public static function tearDownAfterClass(): void
    {
        self::$database->stop(SIGKILL);
        self::$site = self::$database = null;
    }

    public function testTheGuideShowsTheExamplesFile(): void
    {
        self::assertSame(Manual::read('examples/wordpress/weir.php'), Manual::block(self::RECIPE));
    }

    public static function doors(): array
    {
        return [
            ['form',    '203.0.113.1'],
            ['XML-RPC', '203.0.113.2'],
            ['REST',    '203.0.113.3'],
        ];
    }

    #[DataProvider('doors')]
    public function testFiveWrongPasswordsLockEveryDoorAndRightOnesNeverCount(string $door, string $client): void
    {
        $mixed = [...array_fill(0, 6, true), ...array_merge(...array_fill(0, 4, [false, true])), false];
        foreach ($mixed as $isRight) {
            self::assertSame(
                $isRight ? 'in' : 'wrong',
                self::outcome(Http::send(...self::login($door, $client, $isRight))),
            );
        }
        foreach (self::doors() as [$next]) {
            $denied = Http::send(...self::login($next, $client, isRight: true));
            self::assertSame(429, $denied->status, $next);
            self::assertGreaterThan(800, $denied->headers['retry-after']);
        }
        self::assertSame('Hello world!', self::send($client, '/hello-world/')->body);
        self::assertSame('in', self::outcome(Http::send(...self::login($door, '198.51.100.1', isRight: true))));

        $commands = Manual::block('docs/guide/recipes.md#protect-a-wordpress-login sh');
        $weir = PHP_BINARY . ' ' . Manual::ROOT . '/php/bin/weir';
        [$list, $reset] = explode("\n", strtr($commands, ['sudo weir' => $weir, '203.0.113.7' => $client]));
        self::assertMatchesRegularExpression(
            "/locked out.* login +address {$client}/",
            Process::run(['sh', '-ec', $list]),
        );
        Process::run(['sh', '-ec', "{$reset} --force"]);
        self::assertSame('in', self::outcome(Http::send(...self::login($door, $client, isRight: true))));
    }

    public function testAGuesserWhoMixesInRightPasswordsInParallelGetsFiveGuesses(): void
    {
        $logins = array_map(
            static fn($n) => self::login(self::doors()[$n % 3][0], "2001:db8::{$n}", isRight: ($n % 2) === 0),
            range(1, 36),
        );
        $results = array_map(self::outcome(...), Http::inParallel($logins, 8));
        // Those that were turned away for attempts in progress may have left some room.
        for ($more = 0; $more < 6; $more++) {
            $last = Http::send(...self::login('form', '2001:db8::1', isRight: false));
            $results[] = self::outcome($last);
        }

        self::assertSame(5, array_count_values($results)['wrong']);
        self::assertGreaterThan(800, $last->headers['retry-after']);
    }

    public function testDevicesThatLogInAtOnceAreNeverLockedOut(): void
    {
        foreach (self::doors() as [$door]) {
            $responses = Http::inParallel(array_fill(0, 8, self::login($door, '203.0.113.4', isRight: true)), 8);
            self::assertGreaterThanOrEqual(5, array_count_values(array_map(self::outcome(...), $responses))['in']);
            self::assertSame('in', self::outcome(Http::send(...self::login($door, '203.0.113.4', isRight: true))));
        }
    }

    public function testTheAccountsPasswordMayBeSentToXmlRpcAnyNumberOfTimes(): void
    {
        $call = [self::$site->url('/xmlrpc.php'), ['X-Client: 203.0.113.5'], self::xmlRpc(self::PASSWORD)];

        self::assertSame(
            array_fill(0, 20, 'in'),
            array_map(self::outcome(...), Http::inParallel(array_fill(0, 20, $call), 4)),
        );
    }

    public function testRequestsThatCheckNoPasswordAreNotCounted(): void
    {
        foreach (range(1, 6) as $round) {
            $responses = [
                self::send('203.0.113.6', '/wp-login.php'),
                self::send('203.0.113.6', '/wp-login.php?action=lostpassword', ['user_login' => 'ada']),
                self::send('203.0.113.6', '/wp-login.php?action=postpass', ['post_password' => 'open sesame']),
                self::send('203.0.113.6', '/wp-json/wp/v2/posts'),
            ];
            self::assertNotContains(429, array_column($responses, 'status'), "round {$round}");
        }
        self::assertSame('in', self::outcome(Http::send(...self::login('form', '203.0.113.6', isRight: true))));
    }

    public function testAFloodIsStoppedAndTheSitesOwnPrependedFileStillRuns(): void
    {
        $flood = new SlidingWindowLimiter(new Store(prefix: 'blog:'), 600, 60, name: 'address');
        $flood->allow('203.0.113.8', 599);
        [$served, $denied] = [self::send('203.0.113.8', '/hello-world/'), self::send('203.0.113.8', '/hello-world/')];

        self::assertSame([200, 'on', 429], [$served->status, $served->headers['x-firewall'], $denied->status]);
    }

    public function testTheCommandLineIsNotLimited(): void
    {
        $guesses = 'for ($n = 0; $n < 7; $n++) { $last = wp_authenticate("ada", "guess"); }';
        self::assertSame(
            'incorrect_password',
            self::onCommandLine("require 'wp-load.php'; {$guesses} echo \$last->get_error_code();"),
        );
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

        return Process::run([PHP_BINARY, $script], self::$environment, self::UNPACKED . '/usr/share/wordpress');
    }

    /** @return array The arguments of `Http::send`. */
    private static function login(string $door, string $client, bool $isRight): array
    {
        $headers = ['Host: localhost', "X-Client: {$client}"];
        $key = $isRight ? self::$applicationPassword : 'guess';
        $form = ['log' => 'ada', 'pwd' => $isRight ? self::PASSWORD : 'guess'];

        return match ($door) {
            'form' => [self::$site->url('//wp-login.php'), $headers, $form],
            'XML-RPC' => [self::$site->url('/xmlrpc.php'), $headers, self::xmlRpc($key)],
            'REST' => [
                self::$site->url('/wp-json/wp/v2/users/me'),
                [...$headers, 'Authorization: Basic ' . base64_encode("ada:{$key}")],
            ],
        };
    }

    private static function xmlRpc(string $password): string
    {
        return "<?xml version=\"1.0\"?><methodCall><methodName>wp.getUsersBlogs</methodName><params>
            <param><value>ada</value></param><param><value>{$password}</value></param></params></methodCall>";
    }

    private static function outcome(Http $response): string
    {
        return match (true) {
            $response->status === 429 => 'denied',
            $response->status === 302, preg_match('/isAdmin|"slug":"ada"/', $response->body) === 1 => 'in',
            $response->status === 401,
            preg_match('/is incorrect|Incorrect username/', $response->body) === 1,
                => 'wrong',
        };
    }

    private static function send(string $client, string $path, ?array $form = null): Http
    {
        return Http::send(self::$site->url($path), ['Host: localhost', "X-Client: {$client}"], $form);
    }
}
