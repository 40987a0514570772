<?php

declare(strict_types=1);

namespace Weir\Laravel\Console;

use Illuminate\Console\Command as LaravelCommand;
use InvalidArgumentException;
use RuntimeException;
use Symfony\Component\Console\Output\OutputInterface;
use Throwable;
use ValueError;
use Weir\Laravel\Store\Stores;
use Weir\Store;

/**
 * What Weir's commands share: they name their store, speak JSON on request, and exit with 0 if they did their
 * job, 1 if they could not, and 2 if they were asked wrongly.
 *
 * @internal
 */
abstract class Command extends LaravelCommand
{
    /** @return array<string, mixed> What was found or done, for `--json`. An `error` in it fails the command. */
    abstract protected function act(Store $store): array;

    public function handle(): int
    {
        $heading = [];
        try {
            $store = $this->store();
            $about = $store->describe();
            $heading = [
                'store' => $about['url'],
                'host_only' => $about['hostOnly'],
                'unix_user' => self::unixUser($store),
                'prefix' => $about['prefix'],
            ];
            $this->say('Store: ' . self::describe($store) . ", as the Unix user {$heading['unix_user']}");
            $heading += $this->introduce($store);
            $this->refuseUnusedSegment($store);
            $report = $this->act($store);
            $status = isset($report['error']) ? self::FAILURE : self::SUCCESS;
        } catch (Throwable $problem) {
            $report = ['error' => $problem->getMessage()];
            $status =
                $problem instanceof InvalidArgumentException || $problem instanceof ValueError
                    ? self::INVALID
                    : self::FAILURE;
        }

        if ($this->option('json')) {
            $flags = JSON_PRETTY_PRINT | JSON_UNESCAPED_SLASHES | JSON_INVALID_UTF8_SUBSTITUTE | JSON_THROW_ON_ERROR;
            $this->output->writeln(
                json_encode(array_merge_recursive($heading, $report), $flags),
                OutputInterface::OUTPUT_RAW,
            );
        } elseif (isset($report['error'])) {
            $this->say('Error: ' . (string) $report['error']);
        }

        return $status;
    }

    public static function describe(Store $store): string
    {
        $about = $store->describe();

        return $about['url'] . ($about['hostOnly'] ? ' (this host only)' : '');
    }

    protected function store(): Store
    {
        return Stores::current();
    }

    protected function count(): int
    {
        $count = filter_var($this->option('count'), FILTER_VALIDATE_INT, ['options' => ['min_range' => 1]]);

        return is_int($count) ? $count : throw new InvalidArgumentException('Give --count as a whole number above 0.');
    }

    /** @param list<array{label: string, name: ?string, deniedAt: float, lockedOut: bool, retryAfter: ?float}> $rows */
    protected function sayDenied(array $rows): void
    {
        foreach ($rows as $row) {
            $state = match (true) {
                $row['retryAfter'] === null => 'costs more than the limit',
                $row['retryAfter'] <= 0 => 'free',
                default => sprintf(
                    '%s for %d s',
                    $row['lockedOut'] ? 'locked out' : 'denied',
                    ceil($row['retryAfter']),
                ),
            };
            $when = date('Y-m-d H:i:s', (int) $row['deniedAt']);
            // Neither would be typed back rightly: what looks like an escape, and a space at the end.
            $label = (string) preg_replace_callback('/\\\\(?=x[\da-f]{2})| $/D', self::escaped(...), $row['label']);
            $this->say(sprintf('%s  %-26s  %-20s  %s', $when, $state, $row['name'] ?? '', $label));
        }
    }

    /** @return array<string, mixed> What is worth saying even of a store that has not been used. */
    protected function introduce(Store $store): array
    {
        return [];
    }

    /** Prints one line as plain text, unless the output is JSON. */
    protected function say(string $line): void
    {
        if (!$this->option('json')) {
            $this->output->writeln(self::plain($line), OutputInterface::OUTPUT_RAW);
        }
    }

    /** The label that `sayDenied` shows as this text. */
    protected static function unescaped(string $shown): string
    {
        $byte = /** @param array<string> $found */ static fn(array $found): string => stripcslashes($found[0]);

        return (string) preg_replace_callback('/\\\\x[\da-f]{2}/', $byte, $shown);
    }

    /** Writes as \xNN whatever a terminal would obey or hide, and every byte of a line that is not UTF-8. */
    private static function plain(string $line): string
    {
        $unsafe = preg_match('//u', $line) === 1 ? '/[\p{C}\p{Zl}\p{Zp}]/u' : '/[^ -~]/';

        return (string) preg_replace_callback($unsafe, self::escaped(...), $line);
    }

    /** @param array<string> $found */
    private static function escaped(array $found): string
    {
        return '\x' . implode('\x', str_split(bin2hex($found[0]), 2));
    }

    private static function unixUser(Store $store): string
    {
        $id = $store->describe()['userId'];
        $account = function_exists('posix_getpwuid') ? posix_getpwuid($id) : false;

        return $account === false ? "uid {$id}" : $account['name'];
    }

    /** Each Unix user has a segment of their own, so the wrong user would see no counts and unblock nobody. */
    protected function refuseUnusedSegment(Store $store): void
    {
        $about = $store->describe();
        if (!$about['hostOnly'] || $about['segment'] === null) {
            return;
        }
        if ($about['segmentProblem'] !== null) {
            throw new RuntimeException($about['segmentProblem']);
        }
        if ($about['segmentExists']) {
            $store->ping();
            $stats = $store->stats();
            if (($stats['admitted'] + $stats['denied']) > 0) {
                return;
            }
        }

        throw new RuntimeException(
            "This application has limited nothing in {$about['url']}, under the prefix {$about['prefix']}, as the Unix user "
            . self::unixUser($store)
            . '. Once it has served a limited request, run this on the web host, as the user of its workers: sudo -u www-data php artisan ...',
        );
    }
}
