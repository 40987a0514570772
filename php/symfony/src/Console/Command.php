<?php

declare(strict_types=1);

namespace Weir\Symfony\Console;

use Closure;
use InvalidArgumentException;
use RuntimeException;
use Symfony\Component\Console\Command\Command as SymfonyCommand;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Input\InputOption;
use Symfony\Component\Console\Output\NullOutput;
use Symfony\Component\Console\Output\OutputInterface;
use Symfony\Component\Console\Style\SymfonyStyle;
use TypeError;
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

    /** @return array<string, mixed> What was found or done, for `--json`. */
    abstract protected function act(Store $store, InputInterface $input, SymfonyStyle $terminal): array;

    protected function execute(InputInterface $input, OutputInterface $output): int
    {
        $isJson = $input->getOption('json') === true;
        $terminal = new SymfonyStyle($input, $isJson ? new NullOutput() : $output);
        $report = [];
        $status = self::SUCCESS;
        try {
            $store = ($this->store)();
            $about = $store->describe();
            $report = ['store' => $about['url'], 'prefix' => $about['prefix'], 'unix_user' => self::unixUser($store)];
            self::say($terminal, "Store: {$about['url']}, prefix {$about['prefix']}, Unix user {$report['unix_user']}");
            $report += $this->act($store, $input, $terminal);
        } catch (RuntimeException|InvalidArgumentException|TypeError|ValueError $problem) {
            $status = $problem instanceof RuntimeException ? self::FAILURE : self::INVALID;
            $report['error'] = $problem->getMessage();
            self::say($terminal, "Error: {$report['error']}");
        }

        if ($isJson) {
            $flags = JSON_PRETTY_PRINT | JSON_UNESCAPED_SLASHES | JSON_INVALID_UTF8_SUBSTITUTE | JSON_THROW_ON_ERROR;
            $output->writeln(json_encode($report, $flags), OutputInterface::OUTPUT_RAW);
        }

        return $status;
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
                    'The Unix user %s has limited nothing in %s. Once a limiter has had a call, run this on the web host, as the user of its workers: sudo -u www-data php bin/console ...',
                    self::unixUser($store),
                    $about['url'],
                ),
            );
        }
    }

    /** @param list<array{label: string, name: ?string, deniedAt: float, lockedOut: bool, retryAfter: ?float}> $denials */
    protected static function showDenials(SymfonyStyle $terminal, array $denials): void
    {
        $width = max([5, ...array_map(strlen(...), array_filter(array_column($denials, 'name')))]);
        $format = "%-19s  %-24s  %-{$width}s  %s";
        self::say($terminal, sprintf($format, 'DENIED (UTC)', 'NOW', 'LIMIT', 'LABEL'));
        foreach ($denials as $denial) {
            $state = match (true) {
                $denial['retryAfter'] === null => 'cost exceeds the limit',
                $denial['lockedOut'] => 'locked out for ' . ceil($denial['retryAfter']) . ' s',
                $denial['retryAfter'] > 0 => 'must wait ' . ceil($denial['retryAfter']) . ' s',
                default => 'free',
            };
            $when = gmdate('Y-m-d H:i:s', (int) $denial['deniedAt']);
            // Neither would be typed back rightly: what looks like an escape, and a space at the end.
            $label = self::escaped('/\\\\(?=x[\da-f]{2})| $/D', $denial['label']);
            self::say($terminal, sprintf($format, $when, $state, $denial['name'] ?? '-', $label));
        }
    }

    /** A label is typed as it is shown. */
    protected static function typedLabel(string $shown): string
    {
        $unescape = /** @param array<string> $found */ static fn(array $found): string => stripcslashes($found[0]);

        return (string) preg_replace_callback('/\\\\x[\da-f]{2}/', $unescape, $shown);
    }

    /** Labels hold what clients typed, so whatever a terminal would obey or hide is written as \xNN. */
    protected static function say(SymfonyStyle $terminal, string $line): void
    {
        $unsafe = preg_match('//u', $line) === 1 ? '/[\p{C}\p{Zl}\p{Zp}]/u' : '/[^ -~]/';
        $terminal->writeln(self::escaped($unsafe, $line), OutputInterface::OUTPUT_RAW);
    }

    private static function escaped(string $pattern, string $text): string
    {
        $escape = /** @param array<string> $found */ static fn(array $found): string => '\x'
        . implode('\x', str_split(bin2hex($found[0]), 2));

        return (string) preg_replace_callback($pattern, $escape, $text);
    }

    private static function unixUser(Store $store): string
    {
        $id = $store->describe()['userId'];
        $account = function_exists('posix_getpwuid') ? posix_getpwuid($id) : false;

        return $account === false ? "uid {$id}" : $account['name'];
    }
}
