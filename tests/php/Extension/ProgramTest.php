<?php

declare(strict_types=1);

namespace Weir\Tests\Extension;

use DateTime;
use PHPUnit\Framework\Attributes\TestWith;
use Weir\CalendarLimiter;
use Weir\Period;
use Weir\SlidingWindowLimiter;
use Weir\Tests\Support\Cluster;
use Weir\Tests\Support\Host;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;
use Weir\Tests\Support\Scratch;
use Weir\Tests\Support\Sentinels;
use Weir\Tests\Support\TlsRedis;
use Weir\Tests\Support\Twemproxy;
use Weir\Tests\Support\WeirTestCase;

/** The program `weir`. */
final class ProgramTest extends WeirTestCase
{
    private const PROGRAM = __DIR__ . '/../../../php/bin/weir';

    /** Where the program runs. */
    private Host $host;
    private array $environment = ['WEIR_URL' => ' ', 'WEIR_PREFIX' => ' '];

    protected function setUp(): void
    {
        $this->host = new Host('2M');
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testItListsAndFreesAClient(string $kind): void
    {
        [$url, $prefix] = [$kind === 'local' ? 'local://' : Redis::shared()->url(), Scratch::name() . ':'];
        $this->environment = ['WEIR_URL' => " {$url} ", 'WEIR_PREFIX' => $prefix];
        $webHost = $kind === 'local' ? $this->host : new Host('2M');
        $store = $webHost->store($url, $prefix, timeoutSeconds: 10, denialCacheSeconds: 0);
        $login = new SlidingWindowLimiter($store, 1, 600, 'login', lockoutSeconds: 86_400);
        $api = new SlidingWindowLimiter($store, 1, 3600, 'api');
        foreach ([[$login, 'user 42'], [$api, 'user 42'], [$api, 'user 421']] as [$limiter, $label]) {
            $limiter->allow("secret {$label}");
            $limiter->attempt("secret {$label}")->report($label);
        }

        $table = $this->weir(0, ['denied']);
        self::assertMatchesRegularExpression('/^\d+ s ago +locked out for 24 h +login +user 42$/m', $table);
        self::assertMatchesRegularExpression('/^\d+ s ago +must wait (59|60) min +api +user 421$/m', $table);
        self::assertStringNotContainsString('secret', $table);
        self::assertSame(['user 421'], array_column($this->json(0, ['denied', '421'])['denied'], 'label'));
        self::assertSame([true], array_column($this->json(0, ['denied', '--name=login'])['denied'], 'lockedOut'));
        self::assertStringContainsString('the latest 2.', $this->weir(0, ['denied', '--count', '2']));
        self::assertStringContainsString('Nobody like that is listed', $this->weir(0, ['denied', 'bob']));

        self::assertStringContainsString("user 421\n", $this->weir(1, ['reset', 'user 4', '--force']));
        self::assertStringContainsString('Nothing was changed', $this->weir(2, ['unblock', 'user 42']));
        self::assertStringContainsString('Nothing was changed', $this->weir(1, ['reset', 'user 42'], answer: 'n'));
        self::assertStringContainsString('--force', $this->json(2, ['reset', 'user 42'])['error']);
        self::assertTrue($login->peek('secret user 42')->lockedOut);

        $unblocked = $this->weir(0, ['unblock', 'user 42'], answer: 'Y');
        self::assertMatchesRegularExpression(
            '/login +user 42\n.*\[y\/N\] Lock-outs lifted: 1\n.*weir reset/s',
            $unblocked,
        );
        self::assertFalse($login->peek('secret user 42')->lockedOut);
        self::assertSame(1, $this->json(0, ['reset', 'user 42', '--name', 'login', '--force'])['changed']);
        self::assertSame([true, false], [$login->allow('secret user 42'), $api->allow('secret user 42')]);

        $status = $this->json(0, ['status']);
        self::assertSame([$prefix, $kind === 'local' ? 4 : 0], [$status['prefix'], $status['stats']['admitted']]);
        self::assertSame($store->diagnose(), $status['warnings']);
        self::assertMatchesRegularExpression('/^Ping: [\d.]+ ms$/m', $this->weir(0, ['status']));
        if ($kind === 'redis') {
            self::assertSame([], glob("{$this->host->directory}/*"), 'it leaves no segment');
        }
    }

    #[TestWith(['local'])]
    #[TestWith(['redis'])]
    public function testAResetFreesACustomerAndLeavesTheirQuotaUnlessItIsNamed(string $kind): void
    {
        [$url, $prefix] = [$kind === 'local' ? 'local://' : Redis::shared()->url(), Scratch::name() . ':'];
        $this->environment = ['WEIR_URL' => $url, 'WEIR_PREFIX' => $prefix];
        $store = $this->host->store($url, $prefix, timeoutSeconds: 10, denialCacheSeconds: 0);
        $quota = new CalendarLimiter($store, 100, Period::Year, anchor: new DateTime('-1 day'), name: 'quota');
        $rate = new SlidingWindowLimiter($store, 1, 600, 'rate', lockoutSeconds: 900);
        $quota->charge('ada', 60);
        $quota->attempt('ada', 5000)->report('user 42');
        $rate->allow('ada');
        $rate->attempt('ada')->report('user 42');
        $rate->attempt('ada')->report('user 421');

        self::assertSame(1, $this->json(0, ['reset', 'user 42', '--force'])['changed']);
        self::assertSame([true, 60], [$rate->allow('ada'), $quota->peek('ada')->used()]);
        self::assertSame([['user 421'], ['user 421']], [
            array_column($store->denied(), 'label'),
            array_column($store->top(), 'label'),
        ]);

        $quota->charge('ada', 40);
        $quota->block('ada', 900);
        $quota->attempt('ada')->report('user 42');
        self::assertStringContainsString("with --name='quota'", $this->weir(0, ['reset', 'user 42', '--force']));
        self::assertSame([false, 100], [$quota->peek('ada')->lockedOut, $quota->peek('ada')->used()]);
        $asked = $this->weir(1, ['reset', 'user 42', '--name=quota'], answer: 'no');
        self::assertMatchesRegularExpression('/out of quota for 36\d days +quota +user 42\nThis is a quota/', $asked);
        self::assertSame(100, $quota->peek('ada')->used());
        $this->weir(0, ['reset', 'user 42', '--name=quota'], answer: 'yes');
        self::assertSame(0, $quota->peek('ada')->used());
    }

    public function testAQuotaWithoutANameIsNamedAsItIsListed(): void
    {
        $quota = new CalendarLimiter($this->host->store(), 1, Period::Year, anchor: new DateTime('-1 day'));
        $quota->allow('ada');
        $quota->attempt('ada')->report('ada');
        self::assertStringContainsString("--name='-'", $this->weir(0, ['reset', 'ada', '--force']));
        $this->weir(0, ['reset', 'ada', '--force', '--name=-']);
        self::assertTrue($quota->allow('ada'));
    }

    public function testStatusIsAHealthCheckOnANewHostAndOnASingleServer(): void
    {
        self::assertSame([], $this->json(0, ['status'])['warnings']);
        self::assertSame([], glob("{$this->host->directory}/*"), 'it made no segment');
        (new SlidingWindowLimiter($this->host->store(), 1, 60))->allow('key');
        self::assertDoesNotMatchRegularExpression('/Warning|limited nothing/', $this->weir(0, ['status']));
    }

    public function testStatusWarnsOfARedisThatSavesNothingIfRedisTells(): void
    {
        $redis = new Redis();
        $warnings = fn() => implode('', $this->json(0, ['status', "--url={$redis->url()}"])['warnings']);
        self::assertStringContainsString('saves nothing', $warnings());
        $redis->call('CONFIG', 'SET', 'save', '3600 1');
        self::assertSame('', $warnings());
        $redis->call('CONFIG', 'SET', 'save', '');
        $redis->call('ACL', 'SETUSER', 'default', '-config');
        self::assertSame('', $warnings());
    }

    public function testAMisspeltPrefixNamesThoseThatHaveAList(): void
    {
        $redis = new Redis();
        $this->environment['WEIR_URL'] = $redis->url();
        foreach (['shop:', '{blog}:'] as $prefix) {
            $store = $this->host->store($redis->url(), $prefix, timeoutSeconds: 10);
            (new SlidingWindowLimiter($store, 0, 60))
                ->attempt('ada')
                ->report('ada');
        }
        self::assertStringContainsString('prefixes: shop:  {blog}:', $this->weir(0, ['denied', '--prefix=shpo']));
        self::assertSame(['shop:', '{blog}:'], $this->json(1, ['reset', 'ada', '--force'])['other_prefixes']);
        self::assertStringNotContainsString('prefixes', $this->weir(0, ['denied', 'bob', '--prefix=shop:']));
        $redis->call('ACL', 'SETUSER', 'default', '-scan');
        self::assertStringEndsWith("Nobody is listed.\n", $this->weir(0, ['denied', '--prefix=shpo']));
    }

    public function testMetricsAreTheStoresOwn(): void
    {
        $store = $this->host->store(prefix: 'shop:');
        self::assertStringContainsString("\nweir_admitted_total 0\n", $store->metrics());
        array_map((new SlidingWindowLimiter($store, 1, 600, 'a "b" \\c'))->allow(...), [1, 1, 1]);
        self::assertSame($metrics = $store->metrics(), $this->weir(0, ['metrics', '--prefix=shop:']));
        foreach ([
            "# TYPE weir_denied_total counter\nweir_denied_total 2",
            "# TYPE weir_breaker_open gauge\nweir_breaker_open 0",
            'weir_limit_calls_total{limit="a \"b\" \\\\c",outcome="admitted"} 1',
        ] as $lines) {
            self::assertStringContainsString("\n{$lines}\n", $metrics);
        }
        self::assertStringNotContainsString('weir_', $this->weir(1, ['metrics']));
    }

    public function testItTellsItsVersion(): void
    {
        self::assertSame('weir ' . phpversion('weir') . "\n", $this->weir(0, ['--version']));
    }

    public function testALabelCannotPassForAnother(): void
    {
        $limiter = new SlidingWindowLimiter($store = $this->host->store(), 0, 60);
        $blanks = ["\u{3164}", "\u{fe0f}", "\u{34f}", "\u{a0}", "\u{2800}", "\u{2003}", "\u{e0100}", "\u{ad}"];
        foreach ([...$blanks, 'é', "e\u{301}", 'हिन्दी', '李'] as $ending) {
            $limiter->attempt('key')->report("ada{$ending}");
        }
        $table = $this->weir(0, ['denied']);
        self::assertSame(count($blanks), preg_match_all('/ ada(\\\\x\w\w)+$/m', $table), $table);
        self::assertSame(4, preg_match_all('/ ada[\pL\pM]+$/mu', $table), $table);
    }

    public function testItWorksOverTls(): void
    {
        $server = new TlsRedis(wantsClientCertificate: true);
        $files = ['cafile' => 'ca.crt', 'local_cert' => 'client.crt', 'local_pk' => 'client.key'];
        $tls = preg_filter('/^/', "{$server->folder}/", $files);
        $options = array_map(static fn($name) => "--tls={$name}={$tls[$name]}", array_keys($tls));
        $this->assertFrees($server->redis, ['url' => "rediss://127.0.0.1:{$server->port}", 'tls' => $tls], $options);
        self::assertStringContainsString('not trusted', $this->weir(1, ['denied']));
    }

    public function testItWorksThroughSentinelsThatHaveTheirOwnPassword(): void
    {
        $this->environment = [
            'WEIR_PASSWORD' => Sentinels::DATA_LOGIN,
            'WEIR_SENTINEL_USERNAME' => 'default',
            'WEIR_SENTINEL_PASSWORD' => Sentinels::SENTINEL_LOGIN,
        ];
        $this->assertFrees($servers = new Sentinels());

        $this->environment['WEIR_SENTINEL_PASSWORD'] = 'hunter2';
        self::assertStringContainsString('WRONGPASS', $said = $this->weir(1, ['status']));
        self::assertDoesNotMatchRegularExpression('/hunter2|' . $servers::DATA_LOGIN . '/', $said);
    }

    public function testItWorksOnASocketWithALogin(): void
    {
        $redis = new Redis(password: 'other');
        $redis->call('ACL', 'SETUSER', 'app', 'on', '>hunter2 ', '~*', '+@all');
        $this->environment = ['WEIR_USERNAME' => 'app', 'WEIR_PASSWORD' => 'hunter2 '];
        $this->assertFrees($redis, ['url' => "unix://{$redis->socket}", 'password' => 'other']);
    }

    public function testItWorksOnAClusterAndBehindAProxy(): void
    {
        $this->assertFrees(new Cluster());
        $this->assertFrees(new Twemproxy(), ['proxy' => true], ['--proxy']);
    }

    public function testAnAclWithoutTheListIsNamedAndGivesNoEmptyList(): void
    {
        $redis = new Redis();
        $redis->call('ACL', 'SETUSER', 'app', 'on', '>hunter2', '~*', '+@all', '-@hash');
        $this->environment['WEIR_URL'] = "redis://app:hunter2@127.0.0.1:{$redis->port}";
        foreach ([[0, ['status']], [1, ['denied']], [1, ['reset', 'ada', '--force']]] as [$status, $command]) {
            self::assertStringContainsString('+hscan', $said = $this->weir($status, $command));
            self::assertStringNotContainsString('hunter2', $said);
        }
    }

    public function testLabelsStayTextInATerminal(): void
    {
        $limiter = new SlidingWindowLimiter($this->host->store(), 0, 60);
        foreach (["a\e[2J\nb", "c\u{9b}\u{202e}é", "d\xff\x9b", '--force'] as $label) {
            $limiter->attempt('key')->report($label);
        }
        $table = $this->weir(0, ['denied']);
        foreach (['a\x1b[2J\x0ab', 'c\xc2\x9b\xe2\x80\xaeé', 'd\xff\x9b'] as $shown) {
            self::assertStringContainsString("  {$shown}\n", $table);
        }
        self::assertMatchesRegularExpression('/^[ -~\n]+$/D', $this->weir(0, ['denied', '--json']));
        self::assertStringContainsString('Limits reset: 1', $this->weir(0, ['reset', '--force', "a\e[2J\nb"]));
        self::assertStringContainsString('Nothing was changed', $this->weir(2, ['reset', '--', '--force']));
    }

    public function testEveryLabelIsFreedByTypingItAsItIsShown(): void
    {
        $limiter = new SlidingWindowLimiter($store = $this->host->store(), 0, 60);
        foreach (["a\0b", 'a\x00b', "ada\u{200b}", 'ada ', "é\xff", 'App\User 4'] as $label) {
            $limiter->attempt('key')->report($label);
        }
        self::assertSame(6, preg_match_all('/ - +(\S.*\S)$/m', $this->weir(0, ['denied']), $shown));
        foreach ($shown[1] as $label) {
            self::assertSame(1, $this->json(0, ['reset', $label, '--force'])['changed'], $label);
        }
        self::assertSame([], $store->denied());
    }

    public function testTheWrongUserOrPrefixIsAnErrorThatSaysWhoseSegmentThereIs(): void
    {
        touch("{$this->host->directory}/weir-54321-default");
        foreach ([['metrics'], ['denied'], ['unblock', 'ada', '--force'], ['reset', 'ada', '--force']] as $command) {
            self::assertMatchesRegularExpression("/limited nothing yet in local:.*sudo -u '#54321'/", $this->weir(
                1,
                $command,
            ));
        }
        self::assertCount(1, glob("{$this->host->directory}/*"), 'it made none');

        (new SlidingWindowLimiter($this->host->store(prefix: 'app:'), 1, 60))->allow('key');
        self::assertStringContainsString('limited nothing yet', $this->json(1, ['denied'])['error']);
        self::assertMatchesRegularExpression('~local://default, under the prefix app:, as the Unix user \S+\nNobody is listed~', $this->weir(0, [
            'denied',
            '--prefix=app:',
        ]));
    }

    public function testAStoreThatCannotBeUsedIsAnErrorWithoutThePassword(): void
    {
        $redis = new Redis(password: 'right');
        $this->environment['WEIR_URL'] = "redis://:hunter2@127.0.0.1:{$redis->port}";
        foreach (['login refused', 'cannot connect'] as $cause) {
            foreach ([['status'], ['denied'], ['reset', 'ada', '--force']] as $command) {
                self::assertStringContainsString($cause, $said = $this->weir(1, $command));
                self::assertStringNotContainsString('hunter2', $said);
            }
            self::assertArrayNotHasKey('denied', $this->json(1, ['denied']));
            $redis->kill();
        }
    }

    public function testBeingAskedWrongly(): void
    {
        $url = 'redis://:hunter2@127.0.0.1:' . Redis::shared()->port;
        foreach ([
            ['Give a command', []],
            ['Give a command', [$url]],
            ['one label', ['reset']],
            ['in quotes', ['reset', 'user', '42']],
            ['no argument', ['status', $url]],
            ['no option --ur.', ['denied', "--ur={$url}"]],
            ['no option -p.', ['denied', '-phunter2']],
            ['--url needs a value', ['denied', '--url']],
            ['--force takes no value', ['reset', 'ada', '--force=no']],
            ['--count', ['denied', '--count=0', "--url={$url}"]],
            ['NAME=VALUE', ['denied', '--tls', 'hunter2']],
            ['needs a rediss:// URL', ['denied', '--tls=verify_peer=false', "--url={$url}"]],
            ['$url', ['denied', '--url=mysql://:hunter2@127.0.0.1']],
            ['one process', ['denied', '--url=memory://']],
        ] as [$cause, $arguments]) {
            self::assertStringContainsString($cause, $said = $this->weir(2, $arguments));
            self::assertStringNotContainsString('hunter2', $said);
        }
    }

    public function testWithoutTheExtensionItStillHelps(): void
    {
        self::assertStringContainsString('weir reset LABEL', Process::run([PHP_BINARY, '-n', self::PROGRAM, '--help']));
        $process = new Process([PHP_BINARY, '-n', self::PROGRAM, 'denied']);
        self::assertSame(1, $process->wait());
        self::assertStringContainsString('does not load this version of Weir', $process->output());
    }

    private function assertFrees(object $servers, array $settings = [], array $options = []): void
    {
        $settings += ['timeoutSeconds' => 10, 'connectTimeoutSeconds' => 10, 'denialCacheSeconds' => 0];
        $login = new SlidingWindowLimiter($store = $servers->store(...$settings), 1, 60, lockoutSeconds: 900);
        foreach (['ada', 'bob'] as $user) {
            $login->allow($user);
            $login->attempt($user)->report("user {$user}");
        }
        ['url' => $this->environment['WEIR_URL'], 'prefix' => $this->environment['WEIR_PREFIX']] = $store->describe();

        $this->weir(0, ['status', ...$options]);
        self::assertSame([true, true], array_column($this->json(0, ['denied', ...$options])['denied'], 'lockedOut'));
        $this->weir(0, ['reset', 'user ada', '--force', ...$options]);
        self::assertSame([true, false], [$login->allow('ada'), $login->allow('bob')]);
    }

    private function weir(int $status, array $arguments, ?string $answer = null): string
    {
        $command = [PHP_BINARY, ...$this->host->options(), self::PROGRAM, ...$arguments];
        $typing = $answer === null ? [] : ['sh', '-c', 'echo "$0" | "$@"', $answer];
        $process = new Process([...$typing, ...$command], $this->environment);
        self::assertSame($status, $process->wait(), $process->output());

        return $process->output();
    }

    private function json(int $status, array $arguments): array
    {
        return json_decode(
            $this->weir($status, [...$arguments, '--json']),
            associative: true,
            flags: JSON_THROW_ON_ERROR,
        );
    }
}
