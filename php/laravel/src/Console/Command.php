<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Console\Command as LaravelCommand;
use Symfony\Component\Console\Output\OutputInterface;
use Throwable;
use Weir\Console;
use Weir\Laravel\StandIn\MissingExtension;
use Weir\Laravel\Support\Settings;

/**
 * Weir's commands read their arguments and print, and `Weir\Console` does the rest.
 *
 * @internal
 */
abstract class Command extends LaravelCommand
{
    public function __construct(string $signature, string $description)
    {
        [$this->signature, $this->description] = ["{$signature} {--json : Print JSON}", $description];
        parent::__construct();
    }

    abstract protected function act(Console $console): void;

    public function handle(): int
    {
        $print = fn(string $line): mixed => $this->output->writeln($line, OutputInterface::OUTPUT_RAW);
        $isJson = $this->option('json') === true;
        if (!class_exists(Console::class)) {
            $error = MissingExtension::refusal()->getMessage();
            $print($isJson ? (string) json_encode(['error' => $error]) : "Error: {$error}");

            return self::INVALID;
        }
        $console = new Console(
            $print,
            function (string $question): ?bool {
                $answer = $this->confirm($question);

                return $this->input->isInteractive() ? $answer : null;
            },
            json: $isJson,
            force: $this->hasOption('force') && $this->option('force') === true,
            program: 'weir:',
            nameOption: '--only',
            secrets: [(string) config('app.key'), ...Settings::previousKeys()],
        );
        try {
            $this->act($console);
        } catch (Throwable $problem) {
            return $console->finish($problem);
        }

        return $console->finish();
    }

    /** An argument or an option. Null if it is missing or blank. */
    protected function text(string $name): ?string
    {
        $value = trim((string) filter_var($this->hasArgument($name) ? $this->argument($name) : $this->option($name)));

        return $value === '' ? null : $value;
    }
}
