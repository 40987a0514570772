<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Closure;
use SensitiveParameter;
use Symfony\Component\Console\Command\Command as SymfonyCommand;
use Symfony\Component\Console\Input\InputArgument;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Input\InputOption;
use Symfony\Component\Console\Output\OutputInterface;
use Symfony\Component\Console\Style\SymfonyStyle;
use Throwable;
use Weir\Console;
use Weir\Store;
use Weir\Symfony\Application;

/**
 * Any of Weir's commands. It reads the arguments and prints, and `Weir\Console` does the rest.
 *
 * @internal
 */
final class Command extends SymfonyCommand
{
    public const DESCRIPTIONS = [
        'weir:status' => "Check Weir's store, and show this host's counters and what may hurt",
        'weir:denied' => 'List who was denied lately, on any host',
        'weir:reset' => 'Free a client: lift its lock-outs, and clear the limits that denied it',
        'weir:unblock' => "Only lift a client's lock-outs",
    ];

    /**
     * Closures, so that a wrong setting fails the command that meets it, and not the list of commands.
     *
     * @param Closure(): Store $store
     * @param Closure(): Application $owner
     */
    public function __construct(
        string $name,
        private readonly Closure $store,
        private readonly Closure $owner,
    ) {
        parent::__construct($name);
        $this->addOption('json', mode: InputOption::VALUE_NONE, description: 'Print JSON');
        if ($name === 'weir:status') {
            return;
        }
        $this->addOption('name', mode: InputOption::VALUE_REQUIRED, description: 'Only the limit with this name');
        if ($name === 'weir:denied') {
            $this->addArgument('text', InputArgument::OPTIONAL, 'Only the labels that contain this');
            $this->addOption('count', mode: InputOption::VALUE_REQUIRED, description: 'How many to show', default: 100);
        } else {
            $this->addArgument('label', InputArgument::REQUIRED, 'The client, exactly as weir:denied shows it');
            $this->addOption('force', mode: InputOption::VALUE_NONE, description: 'Do not ask first');
        }
    }

    protected function execute(InputInterface $input, OutputInterface $output): int
    {
        $given = $input->getArguments() + $input->getOptions();
        $text = static fn(string $name): ?string => is_scalar($given[$name] ?? null) ? (string) $given[$name] : null;
        try {
            $console = self::console($input, $output, [($this->owner)()->secret()]);
            $store = ($this->store)();
            match ($this->getName()) {
                'weir:denied' => $console->denied($store, $text('text'), $text('name'), $text('count')),
                'weir:reset' => $console->reset($store, (string) $text('label'), $text('name')),
                'weir:unblock' => $console->unblock($store, (string) $text('label'), $text('name')),
                default => $console->status($store),
            };
        } catch (Throwable $problem) {
            return ($console ?? self::console($input, $output, []))->finish($problem);
        }

        return $console->finish();
    }

    /** @param list<string> $secrets */
    private static function console(
        InputInterface $input,
        OutputInterface $output,
        #[SensitiveParameter]
        array $secrets,
    ): Console {
        return new Console(
            static fn(string $line): mixed => $output->writeln($line, OutputInterface::OUTPUT_RAW),
            static function (string $question) use ($input, $output): ?bool {
                $answer = (new SymfonyStyle($input, $output))->confirm($question, default: false);

                return $input->isInteractive() ? $answer : null;
            },
            json: $input->getOption('json') === true,
            force: $input->hasOption('force') && $input->getOption('force') === true,
            program: 'weir:',
            nameOption: '--name',
            secrets: $secrets,
        );
    }
}
