<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Closure;
use InvalidArgumentException;
use RuntimeException;
use Symfony\Component\Console\Command\Command as SymfonyCommand;
use Symfony\Component\Console\Formatter\OutputFormatter;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Input\InputOption;
use Symfony\Component\Console\Output\NullOutput;
use Symfony\Component\Console\Output\OutputInterface;
use Symfony\Component\Console\Style\SymfonyStyle;
use ValueError;
use Weir\Store;

/**
 * What Weir's commands share: they name their store, speak JSON on request, and exit with 0 if they did their
 * job, 1 if they could not, and 2 if they were asked wrongly.
 *
 * @internal
 */
abstract class Command extends SymfonyCommand
{
    /** @param Closure(): Store $store */
    public function __construct(
        private readonly Closure $store,
    ) {
        parent::__construct();
        $this->addOption('json', mode: InputOption::VALUE_NONE, description: 'Print JSON');
    }

    /** @return array<string, mixed> What was found or done, for `--json`. An `error` in it fails the command. */
    abstract protected function act(Store $store, InputInterface $input, SymfonyStyle $terminal): array;

    protected function execute(InputInterface $input, OutputInterface $output): int
    {
        $isJson = $input->getOption('json') === true;
        $terminal = new SymfonyStyle($input, $isJson ? new NullOutput() : $output);
        $report = [];
        $status = self::FAILURE;
        try {
            $store = ($this->store)();
            $about = $store->describe();
            $report = ['store' => $about['url'], 'prefix' => $about['prefix'], 'unix_user' => self::unixUser($store)];
            self::say($terminal, "Store: {$about['url']}, prefix {$about['prefix']}, Unix user {$report['unix_user']}");
            $report += $this->act($store, $input, $terminal);
        } catch (RuntimeException $problem) {
            $report['error'] = $problem->getMessage();
        } catch (InvalidArgumentException|ValueError $problem) {
            $report['error'] = $problem->getMessage();
            $status = self::INVALID;
        }

        if ($isJson) {
            $flags = JSON_PRETTY_PRINT | JSON_UNESCAPED_SLASHES | JSON_INVALID_UTF8_SUBSTITUTE | JSON_THROW_ON_ERROR;
            $output->writeln(json_encode($report, $flags), OutputInterface::OUTPUT_RAW);
        } elseif (isset($report['error'])) {
            self::say($terminal, 'Error: ' . (string) $report['error']);
        }

        return isset($report['error']) ? $status : self::SUCCESS;
    }

    /** Each Unix user has a segment of their own, so the wrong user would see nobody and free nobody. */
    protected static function refuseUnusedSegment(Store $store): void
    {
        $about = $store->describe();
        if (!$about['hostOnly'] || $about['segment'] === null) {
            return;
        }
        if (!$about['segmentExists'] || ($store->stats()['admitted'] + $store->stats()['denied']) === 0) {
            throw new RuntimeException(
                $about['segmentProblem'] ?? sprintf(
                    'The Unix user %s has limited nothing in %s. Run this on the web host, as the user of its workers: sudo -u www-data php bin/console ...',
                    self::unixUser($store),
                    $about['url'],
                ),
            );
        }
    }

    /** @param list<array{label: string, name: ?string, deniedAt: float, lockedOut: bool, retryAfter: ?float}> $denials */
    protected static function showDenials(SymfonyStyle $terminal, array $denials): void
    {
        $rows = [];
        foreach ($denials as $denial) {
            $rows[] = [
                OutputFormatter::escape(self::plain($denial['name'] ?? '')),
                gmdate('Y-m-d H:i:s', (int) $denial['deniedAt']),
                $denial['lockedOut'] ? 'yes' : 'no',
                $denial['retryAfter'] === null ? 'never fits' : ceil($denial['retryAfter']) . ' s',
                OutputFormatter::escape(self::plain($denial['label'])),
            ];
        }
        $terminal->table(['Limit', 'Denied at (UTC)', 'Locked out', 'Wait', 'Label'], $rows);
    }

    protected static function say(SymfonyStyle $terminal, string $line): void
    {
        $terminal->writeln(self::plain($line), OutputInterface::OUTPUT_RAW);
    }

    /** Labels hold what clients typed, so whatever a terminal would obey or hide is written as \xNN. */
    private static function plain(string $text): string
    {
        $unsafe = preg_match('//u', $text) === 1 ? '/[\p{C}\p{Zl}\p{Zp}]/u' : '/[^ -~]/';
        $escape = /** @param array<string> $found */ static fn(array $found): string => strtr(rawurlencode($found[0]), [
            '%' => '\x',
        ]);

        return (string) preg_replace_callback($unsafe, $escape, $text);
    }

    private static function unixUser(Store $store): string
    {
        $id = $store->describe()['userId'];
        $account = function_exists('posix_getpwuid') ? posix_getpwuid($id) : false;

        return $account === false ? "uid {$id}" : $account['name'];
    }
}
