<?php

// Consumes five messages with Messenger's own command, in the application whose folder it is given.

declare(strict_types=1);

use Symfony\Bundle\FrameworkBundle\Console\Application;
use Symfony\Component\Console\Input\StringInput;
use Symfony\Component\Messenger\Event\WorkerRateLimitedEvent;
use Weir\Tests\Symfony\App\Kernel;

require dirname(__DIR__, 3) . '/autoload.php';

$kernel = new Kernel($argv[1]);
$kernel->boot();
foreach (range(1, 5) as $number) {
    $kernel->service('bus')->dispatch(new stdClass());
}
$kernel->service('event_dispatcher')->addListener(WorkerRateLimitedEvent::class, static fn() => print 'waiting ');
$console = new Application($kernel);
$console->setAutoExit(false);
$status = $console->run(new StringInput('messenger:consume jobs --no-reset --quiet'));
echo 'handled ', count($kernel->service('messenger.transport.jobs')->getAcknowledged());
exit($status);
