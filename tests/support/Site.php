<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/** A PHP script served on loopback by several workers. */
final class Site
{
    /** @param list<Process> $processes */
    private function __construct(
        public readonly int $port,
        private readonly array $processes,
    ) {
        Scratch::waitUntil(
            'the web server',
            static fn() => Scratch::quietly(static fn() => stream_socket_client("tcp://127.0.0.1:{$port}")) !== false,
        );
    }

    public static function onFpm(string $script, array $environment, int $workers = 4, array $settings = []): self
    {
        [$folder, $port, $script] = [Scratch::folder(), Scratch::port(), realpath($script)];
        $user = posix_getpwuid(posix_geteuid())['name'];
        file_put_contents("{$folder}/fpm.conf", implode("\n", [
            "[global]\nerror_log = {$folder}/fpm.log\n[site]\nlisten = {$folder}/fpm.sock\nuser = {$user}",
            "pm = static\npm.max_children = {$workers}\nclear_env = no\ncatch_workers_output = yes",
            ...array_map(
                static fn($name, $value) => "php_admin_value[{$name}] = {$value}",
                array_keys($settings),
                $settings,
            ),
        ]));
        $temporary = array_map(static fn($kind) => "{$kind}_temp_path {$folder};", [
            'client_body',
            'fastcgi',
            'proxy',
            'scgi',
            'uwsgi',
        ]);
        file_put_contents("{$folder}/nginx.conf", "daemon off; master_process off; pid {$folder}/nginx.pid; events {}
            http { access_log off; "
        . implode(' ', $temporary)
        . "
                server { listen 127.0.0.1:{$port}; location / {
                    fastcgi_pass unix:{$folder}/fpm.sock;
                    fastcgi_param SCRIPT_FILENAME {$script};
                    fastcgi_param REQUEST_METHOD \$request_method;
                    fastcgi_param REQUEST_URI \$request_uri;
                    fastcgi_param QUERY_STRING \$query_string;
                    fastcgi_param CONTENT_TYPE \$content_type;
                    fastcgi_param CONTENT_LENGTH \$content_length;
                    fastcgi_param REMOTE_ADDR \$remote_addr;
            } } }");

        $program = 'php-fpm' . (is_file('/etc/debian_version') ? PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION : '');
        $fpm = new Process([
            $program,
            '--nodaemonize',
            '--force-stderr',
            '--allow-to-run-as-root',
            '-y',
            "{$folder}/fpm.conf",
        ], $environment);
        Scratch::waitUntil('PHP-FPM', static fn() => str_contains($fpm->output(), 'ready to handle'), 10);

        return new self($port, [$fpm, new Process(['nginx', '-e', 'stderr', '-c', "{$folder}/nginx.conf"])]);
    }

    /** For a PHP that has no FPM. Each worker has a port of its own, and requests go to them in turn. */
    public static function onBuiltInServers(string $script, array $environment, int $workers): array
    {
        return array_map(
            static function () use ($script, $environment): self {
                $port = Scratch::port();

                return new self($port, [new Process([PHP_BINARY, '-S', "127.0.0.1:{$port}", $script], $environment)]);
            },
            range(1, $workers),
        );
    }

    public function url(string $path = '/'): string
    {
        return "http://127.0.0.1:{$this->port}{$path}";
    }

    /** Stops every FPM worker for a while, wherever it is, as a paused machine or a container out of CPU time would. */
    public function pause(float $seconds): void
    {
        $master = $this->processes[0]->id;
        $workers = array_map(
            intval(...),
            explode(' ', trim(file_get_contents("/proc/{$master}/task/{$master}/children"))),
        );
        foreach ([SIGSTOP => $seconds, SIGCONT => 0] as $signal => $pause) {
            array_map(static fn(int $worker) => posix_kill($worker, $signal), array_filter($workers));
            usleep((int) ($pause * 1e6));
        }
    }

    /** What PHP and its workers have logged. */
    public function log(): string
    {
        return $this->processes[0]->output();
    }
}
