<?php

declare(strict_types=1);

namespace Weir\Tests\Symfony;

use Symfony\Component\Clock\Clock;
use Symfony\Component\Clock\MockClock;
use Weir\FixedWindowLimiter;
use Weir\Store;
use Weir\Tests\Support\Process;
use Weir\Tests\Support\Redis;

/** The end of the bundle's migrations. The fixtures' tests show that they carry each release's counts. */
final class MigrateTest extends SymfonyTestCase
{
    private const CAP = 'cap: {policy: token_bucket, limit: 10, rate: {interval: 100 seconds, amount: 10}}';
    private const ONE_LOGIN_AND_ONE_CALL = <<<'PHP'
        require $argv[1];
        Symfony\Component\Clock\Clock::set(new Symfony\Component\Clock\MockClock($argv[3]));
        $kernel = new Weir\Tests\Symfony\App\Kernel($argv[2]);
        $body = '{"username": "ada", "password": "guess"}';
        $kernel->handle(Symfony\Component\HttpFoundation\Request::create('/private', 'POST', server: ['CONTENT_TYPE' => 'application/json'], content: $body));
        $kernel->service(Weir\Tests\Symfony\App\Limiters::class)->create('cap', 'key')->consume();
        echo count(preg_grep('/^Weir.Symfony.Migrate/', get_declared_classes()));
        PHP;

    public function testPastItsWindowsAnApplicationMakesNoRoundTripAndLoadsNoClassForAMigration(): void
    {
        $redis = new Redis();
        $this->boot(self::CAP, 'clock: clock, timeout_seconds: 10', rest: self::security(), url: $redis->url());
        $autoload = dirname(__DIR__, 2) . '/autoload.php';
        $visit = function (string $day) use ($redis, $autoload): array {
            $before = $redis->scriptCalls();
            $classes = Process::run([
                PHP_BINARY,
                '-r',
                self::ONE_LOGIN_AND_ONE_CALL,
                $autoload,
                $this->kernel->folder,
                $day,
            ]);

            return ['classes' => (int) $classes, 'round trips' => $redis->scriptCalls() - $before];
        };
        $visit('2027-01-01');

        // Symfony looks at two counts and then charges both. The cap is the fifth.
        self::assertSame(['classes' => 1, 'round trips' => 5 + 3], $visit('2027-01-31'));
        self::assertSame(['classes' => 0, 'round trips' => 5], $visit('2027-02-02'));
    }

    public function testFormerGuessesAreAddedToNewOnesAndAGoodLoginClearsBoth(): void
    {
        $this->boot('', 'clock: clock', rest: self::security('max_attempts: 4, interval: 1 hour'));
        Clock::set($clock = new MockClock());
        $this->guess(1);
        $store = $this->kernel->service(Store::class);
        $former = new FixedWindowLimiter($store, 4, 3600, '_login_local_main', aligned: false);
        foreach (['ada', 'bob'] as $user) {
            $former->charge(substr(hash('sha256', hash_hmac('sha256', "203.0.113.7 {$user}", '')), 0, 32), 2);
        }
        $clock->sleep(1);

        self::assertSame(['wrong', 'throttled'], $this->guess(2));
        self::assertSame('welcome', $this->logIn('bob', 'right'));
        $clock->sleep(1);
        self::assertSame(['wrong', 'wrong', 'wrong', 'wrong', 'throttled'], $this->guess(5, 'bob'));
    }
}
