<?php

declare(strict_types=1);

namespace Weir\Tests\Threads;

use Weir\Tests\Support\Process;
use Weir\Tests\Support\Scratch;

/** One Apache process on loopback, whose 16 threads run pieces of PHP. */
final class Apache
{
    /** Its threads may write here, and keep their segments here. */
    public readonly string $folder;
    private readonly int $port;
    private readonly Process $process;

    /** @param ?string $atStart PHP that the parent process runs each time that it has loaded PHP. */
    public function __construct(?string $atStart = null)
    {
        [$this->folder, $this->port] = [Scratch::folder(), Scratch::port()];
        chmod($this->folder, 0o777);
        if ($atStart !== null) {
            file_put_contents("{$this->folder}/preload.php", "<?php namespace Weir; {$atStart}");
            file_put_contents("{$this->folder}/php.ini", implode("\n", [
                'zend_extension=' . PHP_PREFIX . '/lib/opcache.so',
                "opcache.preload={$this->folder}/preload.php",
                'opcache.preload_user=' . posix_getpwuid(posix_geteuid())['name'],
            ]));
        }
        $modules = trim(Process::run(['apxs', '-q', 'LIBEXECDIR']));
        file_put_contents("{$this->folder}/apache.conf", implode("\n", [
            "LoadModule mpm_event_module {$modules}/mod_mpm_event.so",
            "LoadModule authz_core_module {$modules}/mod_authz_core.so",
            'LoadModule php_module ' . PHP_PREFIX . '/lib/libphp.so',
            "PHPIniDir {$this->folder}",
            "ServerName localhost\nListen 127.0.0.1:{$this->port}\nUser nobody\nGroup nogroup",
            "PidFile apache.pid\nErrorLog error.log\nDocumentRoot .\nSetHandler application/x-httpd-php",
            "ServerLimit 1\nStartServers 1\nThreadsPerChild 16\nMaxRequestWorkers 16\nKeepAlive Off",
            "php_value weir.local_directory {$this->folder}\nphp_flag display_errors off\nphp_flag log_errors on",
        ]));
        $this->process = new Process(['apache2', '-DNO_DETACH', '-d', $this->folder, '-f', 'apache.conf']);
        Scratch::waitUntil('Apache', fn() => str_contains($this->log(), 'resuming normal operations'));
    }

    /** Apache unloads PHP and its extensions, and loads them anew. */
    public function reload(): void
    {
        $starts = fn() => substr_count($this->log(), 'resuming normal operations');
        $before = $starts();
        $this->process->signal(SIGHUP);
        Scratch::waitUntil('the reload', static fn() => $starts() > $before);
    }

    /** The URL of a page that runs this code. */
    public function page(string $code): string
    {
        $name = Scratch::name() . '.php';
        file_put_contents("{$this->folder}/{$name}", "<?php namespace Weir; {$code}");

        return "http://127.0.0.1:{$this->port}/{$name}";
    }

    public function log(): string
    {
        $file = "{$this->folder}/error.log";

        return $this->process->output() . (is_file($file) ? file_get_contents($file) : '');
    }
}
