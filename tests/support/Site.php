<?php

declare(strict_types=1);

namespace Weir\Tests\Support;

/** A PHP script served on loopback by several workers. */
final class Site
{
    /** What nginx tells PHP in a distribution's configuration. A location that sets any gets none of these. */
    private const USUAL_VARIABLES = '
        fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
        fastcgi_param SCRIPT_NAME $fastcgi_script_name;
        fastcgi_param PATH_INFO $fastcgi_path_info;
        fastcgi_param REQUEST_METHOD $request_method;
        fastcgi_param REQUEST_URI $request_uri;
        fastcgi_param REQUEST_SCHEME $scheme;
        fastcgi_param QUERY_STRING $query_string;
        fastcgi_param CONTENT_TYPE $content_type;
        fastcgi_param CONTENT_LENGTH $content_length;
        fastcgi_param DOCUMENT_URI $document_uri;
        fastcgi_param DOCUMENT_ROOT $document_root;
        fastcgi_param GATEWAY_INTERFACE CGI/1.1;
        fastcgi_param REDIRECT_STATUS 200;
        fastcgi_param REMOTE_ADDR $remote_addr;
        fastcgi_param REMOTE_PORT $remote_port;
        fastcgi_param SERVER_ADDR $server_addr;
        fastcgi_param SERVER_PORT $server_port;
        fastcgi_param SERVER_NAME $server_name;
        fastcgi_param SERVER_PROTOCOL $server_protocol;
        fastcgi_param SERVER_SOFTWARE nginx;';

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

    /** Every request goes to the one script. */
    public static function onFpm(string $script, array $environment, int $workers = 4, array $settings = []): self
    {
        $script = realpath($script);
        $server = "location / {
            fastcgi_pass fpm;
            fastcgi_param SCRIPT_FILENAME {$script};
            fastcgi_param REQUEST_METHOD \$request_method;
            fastcgi_param REQUEST_URI \$request_uri;
            fastcgi_param QUERY_STRING \$query_string;
            fastcgi_param CONTENT_TYPE \$content_type;
            fastcgi_param CONTENT_LENGTH \$content_length;
            fastcgi_param REMOTE_ADDR \$remote_addr;
        }";

        return self::onNginx($server, $environment, $workers, $settings);
    }

    /** A document root, as sites usually serve one: any script in it by its name, and else index.php. */
    public static function inFolder(string $root, array $environment, int $workers = 4, array $settings = []): self
    {
        $server = "root {$root}; location / { try_files \$uri /index.php\$is_args\$args; }
            location ~ \\.php(/|$) { fastcgi_split_path_info ^(.+?\\.php)(/.*)$; fastcgi_pass fpm; }";

        return self::onNginx($server, $environment, $workers, $settings);
    }

    /**
     * @param string $server The directives of nginx's server block, in which the upstream `fpm` is the pool.
     * @param string $http Any more directives for its http block.
     */
    public static function onNginx(
        string $server,
        array $environment,
        int $workers = 4,
        array $settings = [],
        string $http = '',
    ): self {
        [$folder, $port] = [Scratch::folder(), Scratch::port()];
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
        file_put_contents("{$folder}/nginx.conf", implode("\n", [
            "daemon off; master_process off; pid {$folder}/nginx.pid; events {}",
            "http { access_log off; {$http} upstream fpm { server unix:{$folder}/fpm.sock; }",
            ...$temporary,
            self::USUAL_VARIABLES,
            "server { listen 127.0.0.1:{$port}; {$server} } }",
        ]));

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

    /** @return list<int> The process ids of FPM's workers. */
    public function workerIds(): array
    {
        $master = $this->processes[0]->id;
        $children = file_get_contents("/proc/{$master}/task/{$master}/children");

        return array_map(intval(...), preg_split('/\s+/', $children, flags: PREG_SPLIT_NO_EMPTY));
    }

    public function nginxId(): int
    {
        return $this->processes[1]->id;
    }

    /** Stops every FPM worker for a while, wherever it is, as a paused machine or a container out of CPU time would. */
    public function pause(float $seconds): void
    {
        $workers = $this->workerIds();
        foreach ([SIGSTOP => $seconds, SIGCONT => 0] as $signal => $pause) {
            array_map(static fn(int $worker) => posix_kill($worker, $signal), $workers);
            usleep((int) ($pause * 1e6));
        }
    }

    /** What PHP and its workers have logged. */
    public function log(): string
    {
        return $this->processes[0]->output();
    }
}
